"""What the tests of gRPC share."""

import contextlib

import numpy as np
from support.grpc_client import Channel, Failed, grpc_port, outputs_of, parse
from support.serving import ServingTest, rows


def streamed_outputs(message):
    assert not message[1], message[1]
    return outputs_of(parse(message[2][0]))


@contextlib.contextmanager
def failure(test, status, *words):
    with test.assertRaises(Failed) as caught:
        yield caught
    test.assertEqual(caught.exception.status, status, str(caught.exception))
    for word in words:
        test.assertIn(word, str(caught.exception))


class GrpcTest(ServingTest):
    failure = failure
    grpc_tls = None

    @classmethod
    def setUpClass(cls):
        cls.arguments = ("--grpc-port", 0, *cls.arguments)
        super().setUpClass()
        cls.port = grpc_port(cls.daemon)

    def dial(self, **options):
        channel = Channel(self.port, **{"key": self.key, "tls": self.grpc_tls, **options})
        self.addCleanup(channel.close)
        return channel

    def assert_serves(self, channel):
        np.testing.assert_array_equal(channel.infer("double", rows(3))["y"], [[6, 6.5, 7, 7.5]])

    def used_bytes(self):
        return self.client.get("/v2/models/stats")["devices"][0]["used_bytes"]
