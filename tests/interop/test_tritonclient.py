"""Triton's Python clients, unchanged."""

import asyncio
import os
import queue
import ssl
import uuid

import gevent.ssl
import grpc
import numpy as np
import tritonclient.grpc
import tritonclient.grpc.aio
import tritonclient.http
import tritonclient.http.aio
from google.protobuf.json_format import MessageToDict
from interop.server import LABELS, ServerTest, extremes
from numpy.testing import assert_array_equal
from support.certificates import make_pair
from support.daemon import DTYPES, PATIENCE_S
from support.serving import ENDLESS_INPUT
from support.vision import scores_of, swatch
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, shared_memory

A = np.arange(32, dtype=np.int32).reshape(2, 16)
B = np.full_like(A, 7)
X = np.array([[1, 4, 2, 3], [0.5, -1, 8, 0]], np.float32)
LARGE = np.random.default_rng(0).standard_normal((8, 3, 224, 224), np.float32)


class Helpers:
    def setUp(self):
        self.client = self.connect()
        self.addCleanup(self.client.close)

    def connect(self, **options):
        return self.api.InferenceServerClient(self.address, **self.client_options | options)

    def inputs(self, **arrays):
        return [
            self.api.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
            for name, array in arrays.items()
        ]

    def assert_refused(self, statuses, words, call, *arguments, **options):
        """`statuses` has HTTP's and gRPC's."""
        with self.assertRaises(InferenceServerException) as caught:
            call(*arguments, **options)
        self.assertIn(words, caught.exception.message())
        self.assertEqual(caught.exception.status(), self.status(*statuses))


class OverHttp(Helpers):
    api, aio = tritonclient.http, tritonclient.http.aio
    client_options = {"network_timeout": PATIENCE_S, "connection_timeout": PATIENCE_S}  # noqa: RUF012
    address = property(lambda self: self.http_address)

    def status(self, number, _name):
        return str(number)

    def ask(self, method, *arguments):
        return getattr(self.client, method)(*arguments)


class OverGrpc(Helpers):
    api, aio = tritonclient.grpc, tritonclient.grpc.aio
    client_options = {}  # noqa: RUF012
    address = property(lambda self: self.grpc_address)

    def status(self, _number, name):
        return f"StatusCode.{name}"

    def ask(self, method, *arguments):
        """The reply as HTTP has it: without protobuf's quotes around long integers, or a wrapper."""

        def plain(value, key=None):
            if isinstance(value, dict):
                return {name: plain(item, name) for name, item in value.items()}
            if isinstance(value, list):
                return [plain(item, key) for item in value]
            is_number = isinstance(value, str) and value.lstrip("-").isdigit() and key not in ("version", "versions")
            return int(value) if is_number else value

        message = getattr(self.client, method)(*arguments)
        reply = plain(
            MessageToDict(message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
        )
        if "regions" in reply:
            return list(reply["regions"].values())
        return reply.get("config", reply.get("models", reply))


class Common:
    """What both protocols do alike."""

    def test_health_and_metadata(self):
        self.assertTrue(self.client.is_server_live())
        self.assertTrue(self.client.is_server_ready())
        self.assertTrue(self.client.is_model_ready("double", "1"))
        self.assertFalse(self.client.is_model_ready("double", "3"))
        self.assertFalse(self.client.is_model_ready("nothing"))
        wanted = {"classification", "model_repository", "schedule_policy", "model_configuration"}
        wanted |= {"system_shared_memory", "binary_tensor_data", "statistics"}
        self.assertLessEqual(wanted, set(self.ask("get_server_metadata")["extensions"]))
        metadata = self.ask("get_model_metadata", "simple")
        self.assertEqual((metadata["platform"], metadata["versions"]), ("onnxruntime_onnx", ["1"]))
        self.assertEqual(metadata["inputs"][1], {"name": "INPUT1", "datatype": "INT32", "shape": [-1, 16]})
        self.assertEqual(sorted(self.ask("get_model_metadata", "double")["versions"]), ["1", "2"])

    def test_configuration(self):
        config = self.ask("get_model_config", "simple")
        self.assertEqual((config["name"], config["max_batch_size"]), ("simple", 8))
        wanted = {"name": "INPUT0", "data_type": "TYPE_INT32", "dims": [16], "format": "FORMAT_NONE"}
        self.assertEqual({key: config["input"][0][key] for key in wanted}, wanted)
        self.assertEqual(config["dynamic_batching"]["max_queue_delay_microseconds"], 100)
        self.assertNotIn("sequence_batching", config)
        steps = self.ask("get_model_config", "pipeline")["ensemble_scheduling"]["step"]
        self.assertEqual([step["model_version"] for step in steps], [-1, 1])
        self.assertEqual(steps[0]["input_map"], {"x": "RAW"})

    def test_inference(self):
        result = self.client.infer(
            "simple", self.inputs(INPUT0=A, INPUT1=B), request_id="a-1", priority=1, timeout=10**8
        )
        assert_array_equal(result.as_numpy("OUTPUT0"), A + B)
        assert_array_equal(result.as_numpy("OUTPUT1"), A - B)
        reply = result.get_response()
        self.assertEqual(reply["id"] if isinstance(reply, dict) else reply.id, "a-1")

    def test_chosen_outputs_and_versions(self):
        outputs = [self.api.InferRequestedOutput("OUTPUT1")]
        result = self.client.infer("simple", self.inputs(INPUT1=B, INPUT0=A), outputs=outputs, parameters={"own": 1})
        assert_array_equal(result.as_numpy("OUTPUT1"), A - B)
        self.assertIsNone(result.as_numpy("OUTPUT0"))
        assert_array_equal(self.client.infer("double", self.inputs(x=X)).as_numpy("y"), 2 * X)
        assert_array_equal(self.client.infer("double", self.inputs(x=X), model_version="1").as_numpy("y"), -X)

    def test_every_type(self):
        for name, dtype in DTYPES.items():
            with self.subTest(name):
                x = extremes(dtype)
                assert_array_equal(self.client.infer(name, self.inputs(x=x)).as_numpy("y"), x, strict=True)

    def test_large_tensors(self):
        assert_array_equal(self.client.infer("large", self.inputs(x=LARGE)).as_numpy("y"), -LARGE)

    def test_reshape(self):
        result = self.client.infer("total", self.inputs(x=X.reshape(2, 2, 2)))
        assert_array_equal(result.as_numpy("y"), X.sum(axis=1, keepdims=True), strict=True)

    def test_ensemble(self):
        assert_array_equal(self.client.infer("pipeline", self.inputs(RAW=X)).as_numpy("RESULT"), -2 * X)

    def test_classification(self):
        outputs = [self.api.InferRequestedOutput("y", class_count=2)]
        classes = self.client.infer("double", self.inputs(x=X), outputs=outputs).as_numpy("y")
        wanted = [[f"{2 * row[i]:f}:{i}:{LABELS[i]}".encode() for i in np.argsort(-row)[:2]] for row in X]
        self.assertEqual(classes.tolist(), wanted)

    def test_photos_as_bytes(self):
        colours = [[200, 10, 0], [3, 4, 250]]
        photos = np.array([swatch(colour) for colour in colours], object)
        scores = self.client.infer("colour", self.inputs(pixels=photos)).as_numpy("scores")
        np.testing.assert_allclose(scores, [scores_of(colour) for colour in colours], rtol=1e-5)

    def test_statistics(self):
        def counts():
            (entry,) = self.ask("get_inference_statistics", "double", "1")["model_stats"]
            return np.array([entry["inference_count"], entry["inference_stats"]["success"]["count"]])

        before = counts()
        self.client.infer("double", self.inputs(x=X), model_version="1")
        assert_array_equal(counts() - before, [2, 1])
        self.assertIn("simple", [entry["name"] for entry in self.ask("get_inference_statistics")["model_stats"]])

    def test_repository(self):
        def state():
            return next(item["state"] for item in self.ask("get_model_repository_index") if item["name"] == "spare")

        self.client.unload_model("spare")
        self.assertEqual((state(), self.client.is_model_ready("spare")), ("UNAVAILABLE", False))
        self.client.load_model("spare")
        self.assertEqual(state(), "READY")
        assert_array_equal(self.client.infer("spare", self.inputs(x=X)).as_numpy("y"), 5 * X)
        self.client.load_model("spare", config='{"backend": "onnxruntime", "max_batch_size": 3}')
        self.assertEqual(self.ask("get_model_config", "spare")["max_batch_size"], 3)

    def test_refusals(self):
        infer, invalid = self.client.infer, (400, "INVALID_ARGUMENT")
        self.assert_refused((404, "NOT_FOUND"), "nothing", infer, "nothing", self.inputs(x=X))
        self.assert_refused(invalid, "FP64", infer, "double", self.inputs(x=X.astype(np.float64)))
        self.assert_refused(invalid, "INPUT1", infer, "simple", self.inputs(INPUT0=A))
        many = np.zeros((9, 16), np.int32)
        self.assert_refused(invalid, "max_batch_size", infer, "simple", self.inputs(INPUT0=many, INPUT1=many))

    def test_a_sequence_is_ignored(self):
        result = self.client.infer("double", self.inputs(x=X), sequence_id=5, sequence_start=True)
        assert_array_equal(result.as_numpy("y"), 2 * X)

    def register_region(self, name, size):
        key = f"/inferd-interop-{uuid.uuid4()}"
        region = shared_memory.create_shared_memory_region(name, key, size)
        self.addCleanup(shared_memory.destroy_shared_memory_region, region)
        self.client.register_system_shared_memory(name, key, size)
        self.addCleanup(self.client.unregister_system_shared_memory, name)
        return region, key

    def test_shared_memory(self):
        source, key = self.register_region("in", 2 * A.nbytes)
        target, _ = self.register_region("out", 64 + A.nbytes)
        wanted = {"name": "in", "key": key, "offset": 0, "byte_size": 2 * A.nbytes}
        self.assertEqual(self.ask("get_system_shared_memory_status", "in"), [wanted])
        shared_memory.set_shared_memory_region(source, [A, B])
        inputs = [self.api.InferInput(f"INPUT{i}", A.shape, "INT32") for i in range(2)]
        for i, tensor in enumerate(inputs):
            tensor.set_shared_memory("in", A.nbytes, offset=i * A.nbytes)
        outputs = [self.api.InferRequestedOutput(f"OUTPUT{i}") for i in range(2)]
        outputs[0].set_shared_memory("out", A.nbytes, offset=64)

        result = self.client.infer("simple", inputs, outputs=outputs)
        assert_array_equal(shared_memory.get_contents_as_numpy(target, np.int32, A.shape, offset=64).copy(), A + B)
        assert_array_equal(result.as_numpy("OUTPUT1"), A - B)

        os.truncate(f"/dev/shm{key}", 0)
        self.assert_refused((400, "INVALID_ARGUMENT"), "INPUT0", self.client.infer, "simple", inputs)
        self.client.unregister_system_shared_memory()
        self.assertEqual(self.ask("get_system_shared_memory_status"), [])
        self.assert_refused((404, "NOT_FOUND"), "'in'", self.client.infer, "simple", inputs)

    def test_asyncio(self):
        async def run():
            async with self.aio.InferenceServerClient(self.address) as client:
                self.assertTrue(await client.is_model_ready("double"))
                return await asyncio.gather(*(client.infer("double", self.inputs(x=X + i)) for i in range(20)))

        for i, result in enumerate(asyncio.run(run())):
            assert_array_equal(result.as_numpy("y"), 2 * (X + i))


class Http(Common, OverHttp, ServerTest):
    def test_json_tensors(self):
        x = np.array([0.1, np.nan, -np.inf, 3e38], np.float32)
        inputs = [self.api.InferInput("x", x.shape, "FP32").set_data_from_numpy(x, binary_data=False)]
        outputs = [self.api.InferRequestedOutput("y", binary_data=False)]
        assert_array_equal(self.client.infer("FP32", inputs, outputs=outputs).as_numpy("y"), x)
        outputs = [self.api.InferRequestedOutput("y", binary_data=False, class_count=1)]
        classes = self.client.infer("double", self.inputs(x=X), outputs=outputs).as_numpy("y")
        self.assertEqual(classes.tolist(), [["8.000000:1:bee"], ["16.000000:2:crème brûlée"]])

    def test_async(self):
        with self.connect(concurrency=4) as client:
            calls = [client.async_infer("double", self.inputs(x=X + i)) for i in range(20)]
            for i, call in enumerate(calls):
                assert_array_equal(call.get_result().as_numpy("y"), 2 * (X + i))

    def test_compression(self):
        for there, back in [("gzip", "deflate"), ("deflate", "gzip")]:
            for model, x, y in [("double", X, 2 * X), ("large", LARGE[:1], -LARGE[:1])]:
                with self.subTest(there=there, model=model):
                    options = {"request_compression_algorithm": there, "response_compression_algorithm": back}
                    assert_array_equal(self.client.infer(model, self.inputs(x=x), **options).as_numpy("y"), y)


class Grpc(Common, OverGrpc, ServerTest):
    def setUp(self):
        super().setUp()
        self.results = queue.Queue()

    def collect(self, result, error):
        self.results.put(error or result)

    def collected(self, count):
        return [self.results.get(timeout=PATIENCE_S) for _ in range(count)]

    def assert_doubled(self, results):
        self.assertEqual(sorted(int(result.get_response().id) for result in results), list(range(len(results))))
        for result in results:
            assert_array_equal(result.as_numpy("y"), 2 * (X + int(result.get_response().id)))

    def test_async(self):
        for i in range(50):
            self.client.async_infer("double", self.inputs(x=X + i), self.collect, request_id=str(i))
        self.assert_doubled(self.collected(50))

    def test_compression(self):
        for method in ("gzip", "deflate"):
            with self.subTest(method):
                x = LARGE[:1].round()  # gRPC compresses only what gets smaller
                result = self.client.infer("large", self.inputs(x=x), compression_algorithm=method)
                assert_array_equal(result.as_numpy("y"), -x)

    def test_a_stream_outlives_a_failure(self):
        self.client.start_stream(self.collect)
        self.addCleanup(self.client.stop_stream)
        self.client.async_stream_infer("nothing", self.inputs(x=X))
        self.assertIn("nothing", self.collected(1)[0].message())
        for i in range(200):
            self.client.async_stream_infer("double", self.inputs(x=X + i), request_id=str(i))
        self.assert_doubled(self.collected(200))
        self.client.async_stream_infer("large", self.inputs(x=LARGE))
        assert_array_equal(self.collected(1)[0].as_numpy("y"), -LARGE)

    def test_asyncio_stream(self):
        async def requests():
            for i in range(20):
                yield {"model_name": "double", "inputs": self.inputs(x=X + i), "request_id": str(i)}

        async def run():
            async with self.aio.InferenceServerClient(self.address) as client:
                return [error or result async for result, error in client.stream_infer(requests())]

        results = asyncio.run(run())
        self.assertEqual(len(results), 20)
        self.assert_doubled(results)

    def test_a_deadline_ends_the_run(self):
        with self.assertRaises(InferenceServerException) as caught:
            self.client.infer("endless", self.inputs(**ENDLESS_INPUT), client_timeout=0.3)
        self.assertEqual(caught.exception.status(), "StatusCode.DEADLINE_EXCEEDED")
        self.await_running("endless", 0)

    def test_cancelling_ends_the_run(self):
        call = self.client.async_infer("endless", self.inputs(**ENDLESS_INPUT), self.collect)
        self.await_running("endless", 1)
        call.cancel()
        self.await_running("endless", 0)

    def test_the_standard_health_check(self):
        with grpc.insecure_channel(self.address) as channel:
            serving = b"\x08\x01"  # HealthCheckResponse {status: SERVING}
            self.assertEqual(channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE_S), serving)


class Guarded:
    """With TLS and keys."""

    USER, ADMIN = "user-0123456789abcdef", "admin-0123456789abcdef"

    @classmethod
    def prepare(cls):
        cls.certificate, private_key = make_pair(cls.folder, "server", 2)
        keys = cls.folder / "keys"
        keys.write_text(f"{cls.USER}\n{cls.ADMIN} manage\n")
        keys.chmod(0o600)
        flags = ["--tls-cert", cls.certificate, "--tls-key", private_key, "--api-keys", keys]
        return flags, {"key": cls.ADMIN, "tls": ssl.create_default_context(cafile=cls.certificate)}

    def test_a_key_lets_in(self):
        user, admin = ({"authorization": f"Bearer {key}"} for key in (self.USER, self.ADMIN))
        self.assertTrue(self.client.is_server_ready())
        assert_array_equal(self.client.infer("large", self.inputs(x=LARGE), headers=user).as_numpy("y"), -LARGE)
        self.assert_refused((401, "UNAUTHENTICATED"), "key", self.client.infer, "double", self.inputs(x=X))
        self.assert_refused((403, "PERMISSION_DENIED"), "key", self.client.load_model, "spare", headers=user)
        self.client.load_model("spare", headers=admin)


class GuardedHttp(Guarded, OverHttp, ServerTest):
    def connect(self):
        return super().connect(
            ssl=True, ssl_context_factory=lambda *_, **__: gevent.ssl.create_default_context(cafile=self.certificate)
        )


class GuardedGrpc(Guarded, OverGrpc, ServerTest):
    def connect(self):
        return super().connect(ssl=True, root_certificates=str(self.certificate))
