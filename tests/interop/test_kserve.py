"""The clients of KServe's SDK, unchanged."""

import asyncio
import base64

import grpc
import httpx
import numpy as np
from interop.server import ServerTest, extremes
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput
from numpy.testing import assert_array_equal
from support.daemon import DTYPES
from support.vision import scores_of, swatch

A = np.arange(32, dtype=np.int32).reshape(2, 16)
X = np.array([[1, 4, 2, 3], [0.5, -1, 8, 0]], np.float32)


def request(model, datatype, binary, outputs=None, **arrays):
    inputs = [InferInput(name, list(array.shape), datatype) for name, array in arrays.items()]
    for tensor, array in zip(inputs, arrays.values(), strict=True):
        tensor.set_data_from_numpy(array, binary_data=binary)
    return InferRequest(model, inputs, request_id="r-1", request_outputs=outputs)


def arrays_of(response):
    return {output.name: output.as_numpy() for output in response.outputs}


class Kserve(ServerTest):
    def rest(self, protocol, method, *arguments, **options):
        async def run():
            async with InferenceRESTClient(RESTConfig(protocol=protocol)) as client:
                return await getattr(client, method)(f"http://{self.http_address}", *arguments, **options)

        return asyncio.run(run())

    def grpc(self, method, *arguments):
        async def run():
            async with InferenceGRPCClient(self.grpc_address) as client:
                return await getattr(client, method)(*arguments)

        return asyncio.run(run())

    def infer_both_ways(self, model, *arguments, **arrays):
        yield self.rest("v2", "infer", request(model, *arguments, **arrays), model_name=model)
        yield self.grpc("infer", request(model, *arguments, **arrays))

    def test_v1_health(self):
        self.assertIs(self.rest("v1", "is_server_live"), True)
        self.assertIs(self.rest("v1", "is_model_ready", "double"), True)
        with self.assertRaisesRegex(httpx.HTTPStatusError, "model 'nothing'.*404"):
            self.rest("v1", "is_model_ready", "nothing")

    def test_v1_predict(self):
        reply = self.rest("v1", "infer", {"instances": X.tolist()}, model_name="double")
        self.assertEqual(reply, {"predictions": (2 * X).tolist()})
        reply = self.rest("v1", "infer", {"inputs": {"INPUT0": A.tolist(), "INPUT1": A.tolist()}}, model_name="simple")
        self.assertEqual(reply, {"outputs": {"OUTPUT0": (2 * A).tolist(), "OUTPUT1": (0 * A).tolist()}})
        reply = self.rest("v1", "infer", {"instances": X.tolist()}, model_name="pipeline")
        self.assertEqual(reply, {"predictions": (-2 * X).tolist()})

    def test_v1_photo(self):
        photo = {"b64": base64.b64encode(swatch([9, 99, 199])).decode()}
        reply = self.rest("v1", "infer", {"instances": [photo]}, model_name="colour")
        np.testing.assert_allclose(reply["predictions"], [scores_of([9, 99, 199])], rtol=1e-5)

    def test_v2_health(self):
        for method in ("is_server_live", "is_server_ready"):
            self.assertIs(self.rest("v2", method), True)
            self.assertIs(self.grpc(method), True)
        for model, is_ready in [("double", True), ("nothing", False)]:
            self.assertIs(self.rest("v2", "is_model_ready", model), is_ready)
            self.assertIs(self.grpc("is_model_ready", model), is_ready)

    def test_v2_every_type_as_a_list_and_raw(self):
        for datatype, dtype in DTYPES.items():
            x = extremes(dtype)
            for binary in (True,) if datatype == "FP16" else (True, False):
                outputs = [RequestedOutput("y", {"binary_data": binary})]
                with self.subTest(datatype=datatype, binary=binary):
                    for response in self.infer_both_ways(datatype, datatype, binary, outputs, x=x):
                        assert_array_equal(arrays_of(response)["y"], x, strict=True)

    def test_v2_several_tensors(self):
        for response in self.infer_both_ways("simple", "INT32", False, INPUT0=A, INPUT1=3 * A):
            self.assertEqual((response.id, response.model_name), ("r-1", "simple"))
            assert_array_equal(arrays_of(response)["OUTPUT0"], 4 * A)
            assert_array_equal(arrays_of(response)["OUTPUT1"], -2 * A)

    def test_v2_errors_reach_the_caller(self):
        with self.assertRaisesRegex(httpx.HTTPStatusError, "unknown input 'z'.*400"):
            self.rest("v2", "infer", request("double", "FP32", False, z=X), model_name="double")
        with self.assertRaises(grpc.RpcError) as caught:
            self.grpc("infer", request("double", "FP32", False, z=X))
        self.assertEqual(caught.exception.code(), grpc.StatusCode.INVALID_ARGUMENT)
        self.assertIn("unknown input 'z'", caught.exception.details())
