"""TensorFlow Serving's REST API, and what KServe's first protocol adds to it."""

import base64
import json

import numpy as np
from support.daemon import DTYPES, HEADER_LENGTH, strict_json, wait_until
from support.onnx_writer import Graph
from support.repository import POLLING, RepositoryTest, put
from support.serving import ServingTest, one_node_model, scaling_model
from support.vision import colour_model, plain, scores_of, swatch


def pair_model():
    graph = Graph()
    a, b = graph.input("a", np.float32, ["N", 2]), graph.input("bé", np.int64, ["N"])
    graph.output(graph.node("Neg", a, outputs="minus"))
    graph.output(graph.node("Add", b, np.int64(1), outputs="next"))
    return graph.to_bytes()


def summary_model(keepdims):
    graph = Graph()
    x = graph.input("x", np.float32, ["N"])
    graph.output(graph.node("Neg", x, outputs="minus"))
    graph.output(graph.node("ReduceMax", x, outputs="top", keepdims=keepdims))
    return graph.to_bytes()


class PredictTest(ServingTest):
    def post(self, model, body, client=None):
        text = body if isinstance(body, bytes | str) else json.dumps(body)
        reply, headers = (client or self.client).send("POST", f"/v1/models/{model}:predict", text)
        self.assertEqual(headers["Content-Type"], "application/json")
        return reply

    def predict(self, model, body):
        return strict_json(self.post(model, body))


class Predict(PredictTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.daemon.load("pair", pair_model())
        cls.daemon.load("same", one_node_model("Identity", shape=None))

    def test_one_input_and_output_need_no_names(self):
        rows, doubled = [[1, 2, 3, 4], [0.5, -1, 1e3, 0]], [[2, 4, 6, 8], [1, -2, 2e3, 0]]
        self.assertEqual(self.predict("double", {"instances": rows}), {"predictions": doubled})
        self.assertEqual(self.predict("double", {"instances": [{"x": row} for row in rows]}), {"predictions": doubled})
        self.assertEqual(self.predict("double", {"inputs": rows}), {"outputs": doubled})
        self.assertEqual(self.predict("double", {"inputs": {"x": rows}}), {"outputs": doubled})

    def test_several_go_by_name(self):
        big = 2**62 + 1
        reply = self.predict("pair", {"instances": [{"a": [1, 2], "bé": big}, {"bé": -8, "a": [3, 4]}]})
        self.assertEqual(
            reply, {"predictions": [{"minus": [-1, -2], "next": big + 1}, {"minus": [-3, -4], "next": -7}]}
        )
        reply = self.predict("pair", {"inputs": {"other": [{"a": "]"}], "bé": [big, -8], "a": [[1, 2], [3, 4]]}})
        self.assertEqual(reply, {"outputs": {"minus": [[-1, -2], [-3, -4]], "next": [big + 1, -7]}})

    def test_the_nesting_is_the_shape(self):
        for shape in [(), (1,), (0,), (2, 0), (3, 1, 2), (2,) * 8, (5, 300), (40, 50, 3), (300, 200)]:
            with self.subTest(shape):
                x = np.random.default_rng(0).integers(-999, 999, shape).tolist()
                self.assertEqual(self.predict("same", {"inputs": x, "after": [1]}), {"outputs": x})
                if shape and shape[0]:
                    self.assertEqual(self.predict("same", {"instances": [{"x": row} for row in x]}), {"predictions": x})

    def test_every_type_keeps_its_values(self):
        for dtype in DTYPES.values():
            with self.subTest(dtype):
                self.daemon.load(dtype, one_node_model("Identity", dtype=dtype, shape=("N",)))
                limits = np.finfo(dtype) if "float" in dtype else None if dtype == "bool" else np.iinfo(dtype)
                x = np.array([limits.min, limits.max, 0, 1] if limits else [True, False], dtype)
                y = self.predict(dtype, {"instances": x.tolist()})["predictions"]
                self.assertEqual(list(map(type, y)), list(map(type, x.tolist())))
                np.testing.assert_array_equal(np.array(y, dtype), x)

    def test_non_finite_numbers_are_bare_words(self):
        reply = self.post("double", '{"instances": [[NaN, Infinity, -Infinity, 1]]}')
        self.assertEqual(reply, b'{"predictions":[[NaN,Infinity,-Infinity,2.0]]}')

    def test_b64_values_are_images(self):
        self.daemon.load("colours", colour_model())
        colours = [(200, 10, 0), (3, 4, 250)]
        small, large = swatch(colours[0]), plain(2000, 1000, colours[1])
        photos = [{"b64": base64.urlsafe_b64encode(small).decode()}, {"b64": base64.encodebytes(large).decode()}]
        for body, n_rows in [
            ({"instances": photos}, 2),
            ({"instances": [{"pixels": photo} for photo in photos]}, 2),
            ({"inputs": {"pixels": photos}}, 2),
            ({"inputs": photos[0]}, 1),
        ]:
            (scores,) = self.predict("colours", body).values()
            np.testing.assert_allclose(scores, [scores_of(colour) for colour in colours[:n_rows]], rtol=1e-5)
        with self.refusal(415, "unsupported_media"):
            self.post("colours", {"instances": [{"b64": base64.b64encode(b"GIF89a" + bytes(30)).decode()}]})

    def test_what_writers_add_changes_nothing(self):
        for text in [
            b'\xef\xbb\xbf\r\n{\r\n\t"instances" : [ [ 1 , 2 , 3 , 4 ] ]\r\n}\r\n',
            '{"signature_name": "serving_default", "instances": [[1, 2, 3, 4]], "inputs": null}',
            '{"instances": [{"\\u0078": [1, 2, 3, 4]}], "signature_name": ""}',
            '{"parameters": {"instances": "}\\"\\\\"}, "id": 7, "instances": [[1, 2, 3, 4]]}\0',
        ]:
            with self.subTest(text):
                self.assertEqual(self.predict("double", text), {"predictions": [[2, 4, 6, 8]]})

    def test_a_fault_is_named(self):
        row = '{"a": [1, 2], "b\\u00e9": 1}'
        for model, text, words in [
            ("double", "", '"instances" or "inputs"'),
            ("double", "[[1, 2, 3, 4]]", '"instances" or "inputs"'),
            ("double", '{"instances": [[1, 2, 3, 4]], "inputs": [[1, 2, 3, 4]]}', "only once"),
            ("double", '{"instances": []}', "at least one row"),
            ("double", '{"instances": 1}', "at least one row"),
            ("double", '{"instances": [[1, 2, 3, 4], [1, 2, 3]]}', "instances[1]: the nesting is ragged"),
            ("double", '{"inputs": [[1, 2, "3", 4]]}', "inputs[0][2]: expected a number"),
            ("double", '{"instances": [[1, 2, 3]]}', "[1,3]"),
            ("double", '{"instances": [[1, 2, 3, 4]', "byte 14 does not end"),
            ("double", '{"instances": [[1, 2, 3, 4]]', "the body ends"),
            ("double", '{"instances": [[1, 2, 3, 4]], "signature_name": "other"}', "unknown signature 'other'"),
            ("double", '{"instances": [[1, 2, 3, 4]], "signature_name": 1}', "must be a string"),
            ("double", '{"inputs": {"y": [[1, 2, 3, 4]]}}', "input 'x' (FP32 [-1,4]) is missing"),
            ("double", '{"instances": [[1, 2, 3, 4]]}'.encode("utf-16"), "UTF-16"),
            ("double", '{"instances": [{"\\ud83d": 1}]}', "byte 16: expected a string of valid"),
            ("double", '{"instances": [{"\\ud83d\\ude00\\t": 1}]}', "unknown input '\U0001f600\t'"),
            ("double", '{"instances": [{"b64": "a*"}]}', "not base64"),
            ("double", '{"instances": [{"b64": "abcde"}]}', "cut short"),
            ("double", '{"instances": [{"b64": "data:image/png;base64,abcd"}]}', "prefix"),
            ("double", '{"instances": [{"b64": ""}, 1]}', "instances[1]: expected"),
            ("same", '{"inputs": [' + "1," * 100 + "1],[" + "1," * 100 + "1]}", "invalid JSON at byte 215"),
            ("same", '{"instances": [{"x": [[[[[[[[1]]]]]]]]}]}', "highest rank"),
            ("same", '{"inputs": [[[[[[[[[1]]]]]]]]]}', "highest rank"),
            ("pair", '{"instances": [[1, 2]]}', "by name: 'a', 'bé'"),
            ("pair", '{"inputs": [[1, 2]]}', "by name: 'a', 'bé'"),
            ("pair", f'{{"instances": [{row}, {{"a": [1, 2]}}]}}', "instances[1]: input 'bé' is missing"),
            ("pair", f'{{"instances": [{row}, {{"c": 1}}]}}', "instances[1]: unknown input 'c'"),
            ("pair", f'{{"instances": [{row}, [1]]}}', "instances[1]: invalid JSON at byte 44: expected an object"),
            ("pair", f'{{"instances": [{row}, {{"a": [1, 2], "a": [1, 2]}}]}}', "more than once"),
            ("pair", f'{{"instances": [{row}, {row.replace("2", "2, 3")}]}}', "[3], but in the first instance [2]"),
            ("pair", f'{{"instances": [{row.replace(": 1", ": 1.5")}]}}', "expected an integer"),
        ]:
            with self.subTest(text), self.refusal(400, "invalid", words):
                self.post(model, text)

    def test_rows_need_outputs_that_have_them(self):
        for keepdims, top, words in [(0, 2, "'top' is a scalar"), (1, [2], "'top' has 1 rows")]:
            self.daemon.load(f"summary{keepdims}", summary_model(keepdims))
            with self.refusal(400, "invalid", words, '"inputs"'):
                self.post(f"summary{keepdims}", {"instances": [1, 2]})
            reply = self.predict(f"summary{keepdims}", {"inputs": [1, 2]})
            self.assertEqual(reply, {"outputs": {"minus": [-1, -2], "top": top}})

    def test_requests_merge_with_those_of_the_other_protocol(self):
        before = self.client.stats("double")
        with self.workers_held():
            (other,) = self.queue_up("double", [{"x": np.ones((1, 4), np.float32)}])
            client = self.connect()
            client.begin("POST", "/v1/models/double:predict", '{"instances": [[1, 2, 3, 4]]}')
            self.await_scheduling("double", waiting=2)
        self.assertEqual(strict_json(client.finish()[0]), {"predictions": [[2, 4, 6, 8]]})
        np.testing.assert_array_equal(other.finish_infer()[1]["y"], [[2, 2, 2, 2]])
        self.assertEqual(self.client.stats("double")["inference_count"], before["inference_count"] + 2)

    def test_leaving_cancels(self):
        client = self.connect()
        client.begin("POST", "/v1/models/endless:predict", json.dumps({"instances": [[0]] * 1024}))
        self.await_scheduling("endless", running=1)
        client.close()
        self.await_scheduling("endless", running=0)

    def test_status_serves_both_kinds_of_client(self):
        self.daemon.add("many", scaling_model(1), 1)
        self.daemon.add("many", scaling_model(3), 3)
        (self.daemon.repository / "many" / "inferd.json").write_text(json.dumps({"versions": "all"}))
        self.client.load("many")

        def status(*versions):
            fine = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
            return {"name": "many", "ready": True, "model_version_status": [{"version": v, **fine} for v in versions]}

        self.assertEqual(self.client.get("/v1/models/many"), status("3", "1"))
        self.assertEqual(self.client.get("/V1/Models/many/Versions/1"), status("1"))
        self.assertEqual(self.predict("many", {"inputs": [[1, 1, 1, 1]]}), {"outputs": [[3, 3, 3, 3]]})
        self.assertEqual(self.predict("many/versions/1", {"inputs": [[1, 1, 1, 1]]}), {"outputs": [[1, 1, 1, 1]]})
        self.assertIn("many", self.client.get("/v1/models")["models"])
        self.assertEqual(self.client.get("/"), {"status": "alive"})
        for path in ["/v1/models/MANY", "/v1/models/many/versions/2"]:
            with self.refusal(404, "not_found") as caught:
                self.client.get(path)
            self.assertIs(caught.exception.reply["ready"], False)

    def test_metadata_is_a_signature(self):
        def port(name, dtype, *sizes, unknown_rank=False):
            shape = {"dim": [{"size": size, "name": ""} for size in sizes], "unknown_rank": unknown_rank}
            return {name: {"dtype": dtype, "tensor_shape": shape, "name": name}}

        signature = {
            "inputs": port("a", "DT_FLOAT", "-1", "2") | port("bé", "DT_INT64", "-1"),
            "outputs": port("minus", "DT_FLOAT", "-1", "2") | port("next", "DT_INT64", "-1"),
            "method_name": "tensorflow/serving/predict",
        }
        self.assertEqual(
            self.client.get("/v1/models/pair/versions/1/metadata"),
            {
                "model_spec": {"name": "pair", "signature_name": "", "version": "1"},
                "metadata": {"signature_def": {"signature_def": {"serving_default": signature}}},
            },
        )
        signatures = self.client.get("/v1/models/same/metadata")["metadata"]["signature_def"]["signature_def"]
        self.assertEqual(signatures["serving_default"]["inputs"], port("x", "DT_FLOAT", unknown_rank=True))

    def test_other_paths_are_refused(self):
        with self.refusal(404, "not_found", "nothing"):
            self.post("nothing", {"instances": [1]})
        with self.refusal(400, "invalid", "version labels"):
            self.post("double/labels/stable", {"instances": [1]})
        for verb in ("classify", "regress", "explain"):
            with self.refusal(400, "invalid", f":{verb}"):
                self.client.send("POST", f"/v1/models/double:{verb}", "{}")
        with self.refusal(400, "invalid", "JSON alone"):
            self.client.send("POST", "/v1/models/double:predict", bytes(16), {HEADER_LENGTH: "0"})
        with self.refusal(405, "invalid", "POST"):
            self.client.get("/v1/models/double:predict")


class Limits(PredictTest):
    arguments = ("--max-body-size", "64K", "--max-tensor-size", "1K", "--max-json-depth", 5)

    def test_the_limits_of_infer_hold(self):
        self.post("double", {"instances": [[1, 2, 3, 4]] * 64, "other": [[[[1]]]]})
        with self.counted("max_tensor_size"), self.refusal(413, "too_large", "1040 bytes", "--max-tensor-size"):
            self.post("double", {"instances": [[1, 2, 3, 4]] * 65})
        with self.refusal(400, "invalid", "--max-json-depth"):
            self.post("double", {"instances": [[1, 2, 3, 4]], "other": [0] * 200 + [[[[[1]]]]] + [0] * 200})
        with self.refusal(413, "too_large", "the name at byte 1"):
            self.post("double", {"\n" * 9000: 1})
        with self.refusal(413, "too_large", "--max-body-size"):
            self.post("double", " " * 70000)


class OnDemand(RepositoryTest):
    def test_predict_and_metadata_load_a_model(self):
        self.start(*POLLING, "--load-on-demand")
        for name in "ab":
            put(self.models / f"{name}.onnx", scaling_model(3))
        wait_until(lambda: self.client.get("/v1/models")["models"] == ["a", "b"], "the models to be seen")
        reply, _ = self.client.send("POST", "/v1/models/a:predict", '{"instances": [[1, 2, 3, 4]]}')
        self.assertEqual(strict_json(reply), {"predictions": [[3, 6, 9, 12]]})
        self.assertEqual(self.client.get("/v1/models/b/metadata")["model_spec"]["name"], "b")
