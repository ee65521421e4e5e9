"""Triton's config.pbtxt: its syntax, what each setting does, and the configuration that clients read."""

import json
import tempfile
import unittest
from pathlib import Path

import numpy as np
from support.daemon import Daemon, wait_until
from support.onnx_writer import Graph
from support.repository import POLLING, RepositoryTest, factor_of, in_memory, put, reason, reload, run_inferd
from support.serving import PATIENT, ServingTest, one_node_model, rows, scaling_model
from support.workloads import batch_sizes

PLAIN = """\
name: "m"
platform: "onnxruntime_onnx"
max_batch_size: 4
input [
  {
    name: "x"
    data_type: TYPE_FP32
    dims: [ 4 ]
  }
]
output [
  {
    name: "y"
    data_type: TYPE_FP32
    dims: [ 4 ]
  }
]
"""
ONE_STEP = "ensemble_scheduling { step { model_name: 'double' } }\n"


def two_way_model():
    """Of a and b, each [N, 4]: their difference, and its sum in each row."""
    graph = Graph()
    a, b = (graph.input(name, np.float32, ["N", 4]) for name in "ab")
    graph.output(graph.node("Sub", a, b, outputs="difference"))
    graph.output(graph.node("ReduceSum", "difference", np.array([1]), keepdims=0, outputs="sum"))
    return graph.to_bytes()


def lookup_model():
    """Fails on any index but 0 and 1."""
    graph = Graph()
    graph.output(graph.node("Gather", np.float32([5, 6]), graph.input("x", np.int64, ["N", 2]), outputs="y"))
    return graph.to_bytes()


def tensors(metadata, side):
    return [(tensor["name"], tensor["shape"]) for tensor in metadata[side]]


class Configured(ServingTest):
    def load(self, config, model=None, name="m", **files):
        self.daemon.add(name, model or scaling_model(2))
        for path, content in {"config.pbtxt": config, **files}.items():
            put(self.daemon.repository / name / path, content)
        self.client.load(name)
        return self.client.get(f"/v2/models/{name}/config")

    def assert_mistake(self, config, line, *words, model=None):
        with self.subTest(config), self.refusal(400, "invalid", f"m/config.pbtxt:{line}: ", *words):
            self.load(config, model)


class Syntax(Configured):
    def test_every_spelling_means_the_same(self):
        wanted = self.load(PLAIN)
        for config in (
            "max_batch_size:4 input{name:'x' dims:4 data_type:11}output<name:'y',dims:[4];>",
            'max_batch_size: 0x4; input: [{name: "\\x78" "" dims: [04,]}], output: {name: "\\171"} # no line end',
            'max_batch_size\u00a0: 4 input [ <name: "\\u0078" optional: f> ] output [] model_warmup: [] backend: ""',
            "# input { name: 'z' }\n\n\tmax_batch_size\n:\n# four\n4\nversion_policy: { latest: { num_versions: 1 }}",
            PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
            PLAIN.replace("\n", "\r").encode("utf-16"),
            b"# caf\xe9\n" + PLAIN.encode(),
        ):
            with self.subTest(config):
                self.assertEqual(self.load(config), wanted)

    def test_escapes_spell_any_name(self):
        graph = Graph()
        graph.output(graph.node("Neg", graph.input("é\t'\"\\😀😀#", np.float32, [1]), outputs="y"))
        config = self.load(r"""input { name: '\303\251\t\'"\\' "\U0001F600\ud83d\ude00#" }""", graph.to_bytes())
        self.assertEqual(config["input"][0]["name"], "é\t'\"\\😀😀#")

    def test_mistakes_get_file_line_and_remedy(self):
        for config, *expected in (
            ("\nmax_batch_sise: 4", 2, 'did you mean "max_batch_size"?'),
            ("input {\n name: 'x'\n data_type: TYPE_FLOAT32 }", 3, "TYPE_FP32"),
            ("input { data_type: 'TYPE_FP32' }", 1, "without quotes"),
            ("input { data_type: 99 }", 1, "the values are TYPE_INVALID, TYPE_BOOL"),
            ("name: m", 1, "a text in quotes"),
            ("name: “m”", 1, "straight quotes"),
            ('name: "m\n"', 1, 'add the "'),
            ('name: "a\\0"', 1, "escape"),
            ("name = 'm'", 1, "write name: value"),
            ("// four\nmax_batch_size: 4", 1, "a comment starts with #"),
            ("max_batch_size: ${size}", 1, "placeholder"),
            ("max_batch_size: 4.5", 1, "a whole number"),
            ("max_batch_size: 2147483648", 1, "not too large"),
            ("max_batch_size: -1", 1, "from 1 up"),
            ("max_batch_size: [4]", 1, "no list"),
            ("max_batch_size: 4\nmax_batch_size: 4", 2, "keep one"),
            ("dynamic_batching {}\nensemble_scheduling {}", 2, "rules out dynamic_batching"),
            ("\ninput {\n name: 'x'\n", 2, "input", "add the '}'"),
            ("input [ { name: 'x' }\n{ name: 'z' } ]", 2, "',' or ']'"),
            ("name: 'm' }", 1, "a field's name, not '}'"),
            ("optimization {" + "a {" * 100000, 1, "levels deep"),
            ("version_policy { latest {} }", 1, "picks no version"),
            ("\nversion_policy { specific { versions: [7, 8] } }", 2, "version 7 has no model file"),
            ("dynamic_batching { priority_levels: 2 }", 1, "add a default_priority_level"),
            ("dynamic_batching { priority_levels: 2\ndefault_priority_level: 3 }", 2, "from 1 to priority_levels"),
            ("platform: 'ensemble'", 1, "needs ensemble_scheduling"),
            ("ensemble_scheduling { step { model_version: 1 } }", 1, "add a model_name"),
            ("ensemble_scheduling { step { model_name: 'a' model_version: -2 } }", 1, "-1 for the highest"),
            ("ensemble_scheduling { step { model_name: 'a'\ninput_map { key: 'x' } } }", 2, "it needs a key"),
            (ONE_STEP + "input { name: 'x' data_type: TYPE_FP32 }", 2, "add dims"),
            (ONE_STEP + "input { name: 'x' dims: 4 }", 2, "add a data_type"),
            ("input { dims: 4 }", 1, "add a name"),
            ("name { }", 1, "not { ... }"),
            ("dynamic_batching: true", 1, "fields between { and }"),
            ("dynamic_batching { preferred_batch_size: [2, 0] }", 1, "from 1 up, not 0"),
            ("dynamic_batching { max_queue_delay_microseconds: -1 }", 1, "from 0 up"),
            ("default_model_filename: '../../double/1/model.onnx'", 1, "leads out"),
            ("output { name: 'y' label_filename: '/labels.txt' }", 1, "leads out"),
            ("output { name: 'y'\nlabel_filename: 'absent.txt' }", 2, "absent.txt: cannot open"),
        ):
            self.assert_mistake(config, *expected)

    def test_what_would_change_the_answers_is_refused_by_name(self):
        for config, name in (
            ("backend: 'python' its_own_field: 1", '"python"'),
            ("platform: 'tensorrt_plan'", '"tensorrt_plan"'),
            ("sequence_batching { }", "sequence_batching"),
            ("model_transaction_policy { decoupled: True }", "decoupled"),
            ("input { name: 'x' allow_ragged_batch: true }", "allow_ragged_batch"),
            ("batch_input [ { kind: BATCH_ELEMENT_COUNT } ]", "batch_input"),
            ("model_repository_agents { agents { name: 'checksum' } }", "agents"),
        ):
            with self.subTest(config), self.refusal(400, "unsupported", "config.pbtxt:1: ", name, "not supported"):
                self.load(config)

    def test_what_tunes_another_runtime_is_ignored_with_one_line(self):
        self.load(
            """model_transaction_policy { decoupled: false } response_cache { enable: false }
            instance_group [ { count: 2 kind: KIND_GPU gpus: [ 3 ] } ]
            optimization { graph { level: -1 } execution_accelerators { gpu_execution_accelerator: [ {
              name: "tensorrt" parameters { key: "precision_mode" value: "FP16" } } ] } }
            parameters { key: "intra_op_thread_count" value: { string_value: "0" } }
            parameters: { key: "execution_mode" value: { string_value: "1" } }""",
            name="tuned",
        )
        self.assertEqual(factor_of(self.client, "tuned"), 2)
        self.client.unload("tuned")
        wait_until(lambda: "model 'tuned' unloaded" in self.daemon.log(), "the log")
        (line,) = (line for line in self.daemon.log().splitlines() if "tuned/config.pbtxt" in line)
        self.assertTrue(line.endswith(": optimization, parameters, instance_group.count"), line)


class Tensors(Configured):
    A, B = rows(10, 20)["x"], rows(1, 2)["x"] * 2

    def test_max_batch_size_bounds_a_request(self):
        self.load(PLAIN)
        np.testing.assert_array_equal(self.client.infer("m", rows(1, 2, 3, 4))["y"], rows(1, 2, 3, 4)["x"] * 2)
        for inputs in (rows(1, 2, 3, 4, 5), rows()):
            with self.refusal(400, "invalid", "max_batch_size, 4"):
                self.client.infer("m", inputs)
        with self.refusal(400, "invalid", "[-1,4], whose first size is the batch"):
            self.client.infer("m", {"x": np.zeros(4, np.float32)})
        self.load("max_batch_size: 4", two_way_model())
        with self.refusal(400, "invalid", "'b' has a batch of 1, but input 'a' has 2"):
            self.client.infer("m", {"a": self.A, "b": self.B[:1]})

    def test_dims_narrow_what_the_model_leaves_open(self):
        self.load("input { name: 'x' dims: [2, 4] }")
        self.assertEqual(tensors(self.client.get("/v2/models/m"), "inputs"), [("x", [2, 4])])
        self.client.infer("m", rows(1, 2))
        with self.refusal(400, "invalid", "[1,4]", "[2,4]"):
            self.client.infer("m", rows(1))

    def test_order_reshapes_and_hidden_outputs(self):
        config = self.load(
            """max_batch_size: 8
            input [ { name: "b" dims: [2, 2] reshape { shape: [4] } }, { name: "a" dims: [4] },
                    { name: "a_weight" optional: true data_type: TYPE_FP32 dims: [1] } ]
            output [ { name: "sum" dims: [1] reshape: { shape: [ ] } } ]""",
            two_way_model(),
        )
        metadata = self.client.get("/v2/models/m")
        self.assertEqual(metadata["platform"], "onnxruntime_onnx")
        self.assertEqual(tensors(metadata, "inputs"), [("b", [-1, 2, 2]), ("a", [-1, 4])])
        self.assertEqual(tensors(metadata, "outputs"), [("sum", [-1, 1])])
        self.assertEqual((config["output"][0]["dims"], config["output"][0]["reshape"]), ([1], {"shape": []}))

        self.await_scheduling("m", merges=True)
        requests = [{"a": self.A[:count] * count, "b": self.B[:count].reshape(-1, 2, 2)} for count in (1, 2, 2)]
        with self.workers_held():
            clients = self.queue_up("m", requests, parameters=PATIENT)
        for client, inputs in zip(clients, requests, strict=True):
            outputs = client.finish_infer()[1]
            self.assertEqual(list(outputs), ["sum"])
            wanted = (inputs["a"] - inputs["b"].reshape(-1, 4)).sum(1, keepdims=True)
            self.assertEqual(outputs["sum"].tolist(), wanted.tolist())
        with self.refusal(400, "invalid", "unknown output 'difference'; the model has 'sum'"):
            self.client.infer("m", requests[0], outputs=[{"name": "difference"}])

    def test_a_reshape_carries_sizes_that_only_the_run_knows(self):
        self.load(
            "input { name: 'x' dims: [-1, 1] reshape { shape: [-1] } }"
            "output { name: 'y' dims: [-1] reshape { shape: [1, -1] } }",
            one_node_model("NonZero", shape=["N"]),
        )
        self.assertEqual(self.client.infer("m", {"x": np.float32([[0], [3], [0], [4]])})["y"].tolist(), [1, 3])

    def test_an_output_that_breaks_its_reshape_is_an_error(self):
        self.load("output { name: 'y' dims: [8] reshape { shape: [2, 4] } }")
        self.assertEqual(self.client.infer("m", rows(1, 2))["y"].shape, (8,))
        with self.refusal(400, "invalid", "'y' came out as [3,4]"):
            self.client.infer("m", rows(1, 2, 3))

    def test_a_scalar_is_listed_with_dims_of_1(self):
        self.load("input { name: 'x' dims: 1 } output { name: 'y' dims: 1 }", scaling_model(2, shape=[]))
        self.assertEqual(self.client.infer("m", {"x": np.float32([3])})["y"].tolist(), [6])

    def test_unlisted_tensors_get_the_shapes_that_triton_would_give(self):
        for config in ("", "max_batch_size: 8", "input [ { name: 'a' dims: 4 }, { name: 'b' dims: 4 } ]"):
            self.assertGreater(self.load(config, two_way_model())["max_batch_size"], 0)
            outputs = self.client.infer("m", {"a": self.A, "b": self.B})
            self.assertEqual(outputs["sum"].tolist(), (self.A - self.B).sum(1, keepdims=True).tolist())
        config = self.load("", scaling_model(2, shape=[1]))
        self.assertEqual(config["max_batch_size"], 0)
        self.assertEqual([config[side][0]["dims"] for side in ("input", "output")], [[1], [1]])
        self.assertEqual(self.client.infer("m", {"x": np.float32([3])})["y"].tolist(), [6])

    def test_contradictions_get_file_line_and_remedy(self):
        for config, *expected in (
            (PLAIN.replace("[ 4 ]", "[ -1, 4 ]"), 8, "[-1,-1,4] with its batch", "write dims: [4]"),
            (PLAIN.replace("max_batch_size: 4", ""), 8, "write dims: [-1,4]"),
            (PLAIN.replace("[ 4 ]", "[ 0 ]"), 8, "from 1 up, or -1"),
            (PLAIN.replace("[ 4 ]", "[ 4294967296, 4294967296 ]"), 8, "too large"),
            (PLAIN.replace("FP32", "FP16"), 7, "write TYPE_FP32"),
            (PLAIN.replace('"y"', '"yy"'), 13, 'did you mean "y"?'),
            (PLAIN + "output { name: 'y' }", 18, "listed twice"),
            ("input { name: 'x' dims: [-1, 5]\nreshape { shape: [-1, 4] } }", 2, "cannot become"),
            ("input { name: 'x' dims: [4, -1]\nreshape { shape: [-1, 4] } }", 2, "cannot become"),
        ):
            self.assert_mistake(config, *expected)
        self.assert_mistake("input { name: 'a' }", 1, 'also takes "b"', model=two_way_model())
        self.assert_mistake("\nmax_batch_size: 2", 2, "max_batch_size: 0", model=scaling_model(2, shape=[3, 4]))

    def test_labels_belong_to_the_output_that_names_them(self):
        config = "max_batch_size: 2 output [ {name: 'sum'}, {name: 'difference' label_filename: 'names.txt'} ]"
        self.load(config, two_way_model(), **{"names.txt": "n\r\ne\r\ns\r\nw\r\n"})
        inputs = [{"name": name, "datatype": "FP32", "shape": [1, 4], "data": data}
                  for name, data in (("a", [0, 0, 7, 0]), ("b", [0] * 4))]  # fmt: skip
        request = {"inputs": inputs, "outputs": [{"name": "difference", "parameters": {"classification": 1}}]}
        reply = json.loads(self.client.send("POST", "/v2/models/m/infer", json.dumps(request).encode())[0])
        self.assertEqual(reply["outputs"][0]["data"], ["7.000000:2:s"])

    def test_the_limit_on_labels_is_for_all_outputs_together(self):
        config = "output [ {name: 'sum' label_filename: 'long'}, {name: 'difference' label_filename: 'long'} ]"
        self.load(config, two_way_model(), long="x" * (4 << 20))
        with self.refusal(400, "too_large", "together exceed 8 MiB"):
            self.load(config, two_way_model(), long="x" * ((4 << 20) + 1))


class Files(Configured):
    def test_a_link_to_labels_stays_in_the_repository(self):
        folder = self.daemon.repository / "linked"
        folder.mkdir()
        (folder / "near").symlink_to(put(self.daemon.repository / "shared.txt", "a"))
        (folder / "far").symlink_to(put(self.daemon.home / "private/names.txt", "a"))
        (folder / "through").symlink_to(self.daemon.home / "private")
        self.load("output { name: 'y' label_filename: 'near' }", name="linked")
        for name in ("far", "through/names.txt"):
            with self.subTest(name), self.refusal(400, "unsupported", f"{name}: a link leads out of the repository"):
                self.load(f"output {{ name: 'y' label_filename: '{name}' }}", name="linked")

    def test_versions_are_the_folders_that_hold_the_named_file(self):
        files = {"2/net.onnx": scaling_model(3), "3/net.onnx/model.onnx": scaling_model(4), "4/other": ""}
        self.load("default_model_filename: 'net.onnx' version_policy { all {} }", name="named", **files)
        self.assertEqual(self.client.get("/v2/models/named")["versions"], ["3", "2"])
        self.assertEqual([factor_of(self.client, "named", version=number) for number in (2, 3)], [3, 4])

    def test_a_listed_version_may_lack_its_folder_but_not_just_its_file(self):
        self.load("version_policy { specific { versions: [1, 7] } }", name="listed")
        self.assertEqual(self.client.get("/v2/models/listed")["versions"], ["1"])
        words = "listed/config.pbtxt:1: version_policy: version 7 has no model file"
        wait_until(lambda: words in self.daemon.log(), "the warning")
        (self.daemon.repository / "listed/7").mkdir()
        with self.refusal(400, "invalid", words):
            self.client.load("listed")

    def test_the_keys_of_inferd_json_win(self):
        config = """max_batch_size: 4 version_policy { specific { versions: 1 } }
            dynamic_batching { max_queue_delay_microseconds: 7
              default_queue_policy { max_queue_size: 9 default_timeout_microseconds: 5 } }"""
        own = {"versions": {"latest": 1}, "max_queue_wait": "60s"}
        batching = self.load(config, name="both", **{"inferd.json": own, "2/model.onnx": scaling_model(3)})
        batching = batching["dynamic_batching"]
        policy = batching["default_queue_policy"]
        self.assertEqual((batching["max_queue_delay_microseconds"], policy["max_queue_size"]), (7, 9))
        self.assertEqual(policy["default_timeout_microseconds"], 60 * 10**6)
        self.assertEqual(factor_of(self.client, "both"), 3)

    def test_an_optional_input_that_the_model_lacks_is_dropped_from_the_warm_up_too(self):
        inputs = "input [ { name: 'x' }, { name: 'bias' optional: true } ]"
        samples = " ".join(
            f"inputs {{ key: '{name}' value {{ dims: [1, 4] zero_data: true }} }}" for name in ("x", "bias")
        )
        config = self.load(f"{inputs} model_warmup {{ {samples} }}")
        self.assertEqual([port["name"] for port in config["input"]], ["x"])
        with self.refusal(400, "invalid", "unknown input 'bias'"):
            self.client.infer("m", {**rows(1), "bias": rows(1)["x"]})

    def test_a_warm_up_runs_on_its_data_and_must_succeed(self):
        config = "max_batch_size: 4\nmodel_warmup { batch_size: 3 count: 2 inputs { key: 'x' value { dims: 2 %s } } }"
        from_file = config % "input_data_file: 'x.raw'"
        for source in ("zero_data: true", "random_data: true data_type: TYPE_INT64"):
            self.load(config % source, lookup_model())
        self.load(from_file, lookup_model(), **{"warmup/x.raw": np.int64([1, 0]).tobytes()})
        for data, word in ((np.int64([1, 77]), "77"), (np.int64([1]), "has 8 bytes")):
            with self.refusal(400, "invalid", "config.pbtxt:2: ", word):
                self.load(from_file, lookup_model(), **{"warmup/x.raw": data.tobytes()})
        for wrong, word in (
            (config % "", "add zero_data"),
            (config % "zero_data: true data_type: TYPE_FP32", "TYPE_INT64"),
            (config % "zero_data: true dims: 2", "the model takes [-1,2]"),
            (from_file.replace("key: 'x'", "key: 'xs'"), 'did you mean "x"?'),
            (from_file.replace("dims: 2", "dims: -1"), "in place of each -1"),
            (from_file.replace("size: 3", "size: 5"), "at most max_batch_size"),
            ("\nmodel_warmup { name: 'empty' }", '"x" is missing'),
        ):
            self.assert_mistake(wrong, 2, word, model=lookup_model())

    def test_a_warm_ups_file_may_decide_a_shape(self):
        graph = Graph()
        x, to = graph.input("x", np.float32, [6]), graph.input("to", np.int64, [2])
        graph.output(graph.node("Reshape", x, to, outputs="y"))
        config = """model_warmup {
            inputs { key: "x" value { dims: 6 zero_data: true } }
            inputs { key: "to" value { dims: 2 input_data_file: "to.raw" } } }"""
        self.load(config, graph.to_bytes(), **{"warmup/to.raw": np.int64([2, 3]).tobytes()})
        with self.refusal(400, "invalid", "config.pbtxt:1: "):
            self.load(config, graph.to_bytes(), **{"warmup/to.raw": np.int64([2, 4]).tobytes()})


class Queue(Configured):
    def load_batching(self, batching):
        self.load(f"max_batch_size: 4 dynamic_batching {{ {batching} }}")
        self.await_scheduling("m", merges=True)

    def test_a_preferred_size_ends_the_delay(self):
        self.load_batching("preferred_batch_size: [4, 2] max_queue_delay_microseconds: 600000000")
        (first,) = self.queue_up("m", [rows(1)], parameters={"timeout": 1200 * 10**6})
        self.client.infer("m", rows(2), parameters={"timeout": 1200 * 10**6})
        first.finish_infer()
        self.assertEqual(batch_sizes(self.client, "m"), {2: 1})

    def test_a_full_queue_gives_way_by_level(self):
        self.load_batching("priority_levels: 3 default_priority_level: 2 default_queue_policy { max_queue_size: 1 }")
        with self.workers_held():
            (lowest,) = self.queue_up("m", [rows(1)], parameters={"priority": 3})
            beyond = self.connect()
            beyond.begin_infer("m", rows(2), parameters={"priority": 1000})  # which means the default
            with self.refusal(503, "unavailable", "Exceeds maximum queue size"):
                lowest.finish_infer()
        beyond.finish_infer()

    def test_a_request_may_only_shorten_the_timeout_and_only_if_allowed(self):
        self.load_batching(
            """priority_levels: 2 default_priority_level: 2
            default_queue_policy { default_timeout_microseconds: 2000 allow_timeout_override: true }
            priority_queue_policy { key: 1 value { default_timeout_microseconds: 3000 } }"""
        )
        with self.workers_held():
            for parameters, words in (
                ({}, "default_timeout_microseconds of 2000"),
                ({"timeout": 10**9}, "default_timeout_microseconds of 2000"),
                ({"timeout": 1000}, "timeout parameter of 1000"),
                ({"timeout": 1000, "priority": 1}, "default_timeout_microseconds of 3000"),
            ):
                with self.subTest(parameters), self.refusal(504, "deadline", words):
                    self.client.infer("m", rows(1), parameters=parameters)

    def test_the_late_may_be_delayed_rather_than_refused(self):
        self.load_batching("default_queue_policy { timeout_action: DELAY default_timeout_microseconds: 1 }")
        with self.workers_held():
            (late,) = self.queue_up("m", [rows(1)])
            with self.refusal(504, "deadline"):  # so the clock has gone past the other's timeout too
                self.client.infer("double", rows(1), parameters={"timeout": 1000})
        np.testing.assert_array_equal(late.finish_infer()[1]["y"], rows(1)["x"] * 2)


class Reported(Configured):
    def report(self, name, model):
        self.daemon.load(name, model)
        return self.client.get(f"/v2/models/{name}/versions/1/config")

    def load_with(self, config, name="m"):
        body = {"parameters": {"config": config if isinstance(config, str) else json.dumps(config)}}
        self.client.send("POST", f"/v2/repository/models/{name}/load", json.dumps(body).encode())
        return self.client.get(f"/v2/models/{name}/config")

    def test_a_model_without_a_config_reports_its_batch_and_format(self):
        config = self.report("first", scaling_model(2, shape=("N", 3, 8, 8)))
        self.assertEqual((config["name"], config["backend"], config["max_batch_size"]), ("first", "onnxruntime", 32))
        wanted = {"name": "x", "data_type": "TYPE_FP32", "format": "FORMAT_NCHW", "dims": [3, 8, 8]}
        self.assertLessEqual(wanted.items(), config["input"][0].items())
        self.assertIn("dynamic_batching", config)

        config = self.report("last", one_node_model("Softmax", shape=(1, 8, 8, 3), axis=0))
        self.assertEqual((config["max_batch_size"], config["input"][0]["format"]), (1, "FORMAT_NHWC"))
        self.assertEqual(self.report("flat", scaling_model(2, shape=["N"]))["input"][0]["dims"], [-1])
        config = self.report("whole", scaling_model(2, shape=(3, 4)))
        self.assertEqual((config["max_batch_size"], config["output"][0]["dims"]), (0, [3, 4]))
        self.assertFalse({"dynamic_batching", "sequence_batching", "ensemble_scheduling"} & set(config))

    def test_a_load_call_may_bring_the_reported_config_back_changed(self):
        config = self.load(PLAIN)
        self.assertEqual(self.load_with(config), config)
        self.assertEqual(self.load_with({**config, "max_batch_size": 6})["max_batch_size"], 6)
        self.client.infer("m", rows(*range(6)))
        with self.refusal(400, "invalid", "the config parameter: dims: ", "write dims: [-1,4]"):
            self.load_with({"input": [{"name": "x", "dims": [3, 3]}]})
        reload(self.daemon)
        self.assertEqual(self.client.get("/v2/models/m/config")["max_batch_size"], 6)
        self.client.load("m")
        self.assertEqual(self.client.get("/v2/models/m/config"), config)

    def test_a_config_that_fails_for_one_version_changes_none(self):
        self.load("max_batch_size: 4 version_policy { all { } }", name="both")
        self.daemon.add("both", scaling_model(2, shape=(3, 4)), 2)
        with self.refusal(400, "invalid", "version 2"):
            self.load_with({"max_batch_size": 6, "version_policy": {"all": {}}}, "both")
        self.assertEqual(self.client.get("/v2/models/both/versions/1/config")["max_batch_size"], 4)

    def test_protobufs_own_json_is_read_too(self):
        self.daemon.add("bare", scaling_model(2))
        sample = {"batchSize": 1, "inputs": {"x": {"dims": ["2", 2.0], "zeroData": True}}}
        x = {"name": "x", "dataType": "TYPE_FP32", "dims": ["2", "2"], "reshape": {"shape": ["4"]}}
        config = {"maxBatchSize": "010", "input": [x], "modelWarmup": [sample], "parameters": {}, "optimization": None}
        config = self.load_with(config, "bare")
        self.assertEqual((config["max_batch_size"], config["input"][0]["dims"]), (10, [2, 2]))
        for wrong, word in (("{", "JSON object"), ({"max_batch": 1}, "did you mean"), ({"name": [1]}, "a list")):
            with self.subTest(wrong), self.refusal(400, "invalid", word):
                self.load_with(wrong, "bare")
        with self.refusal(400, "unsupported", "sequence_batching"):
            self.load_with({"sequence_batching": {}}, "bare")
        put(self.daemon.repository / "plain.onnx", scaling_model(2))
        with self.refusal(400, "invalid", "needs a model that has a folder"):
            self.load_with({}, "plain")


class Changes(RepositoryTest):
    def config_of(self, name):
        return self.client.get(f"/v2/models/{name}/config")

    def test_polls_follow_the_config_and_the_files_that_it_names(self):
        self.start(*POLLING, "--model-config-name", "large")
        config = "default_model_filename: 'net.onnx' output { name: 'y' label_filename: 'l.txt' } max_batch_size: "
        put(self.models / "m/config.pbtxt", config + "2")
        self.await_reason("m", "has a net.onnx")
        put(self.models / "m/1/net.onnx", scaling_model(2))
        self.await_reason("m", "l.txt: cannot open")
        put(self.models / "m/l.txt", "a\nb\nc\nd\n")
        self.await_answer(factor_of, "m", 2)
        (self.models / "m/2").mkdir()
        self.await_polls()
        put(self.models / "m/2/net.onnx", scaling_model(3))
        self.await_answer(factor_of, "m", 3)

        put(self.models / "m/config.pbtxt", config + "many")
        self.await_reason("m", "config.pbtxt:1: max_batch_size")
        self.assertEqual(self.config_of("m")["max_batch_size"], 2)
        put(self.models / "m/config.pbtxt", config + "3")
        wait_until(lambda: self.config_of("m")["max_batch_size"] == 3, "the new config")
        put(self.models / "m/configs/large.pbtxt", config + "64")
        wait_until(lambda: self.config_of("m")["max_batch_size"] == 64, "the named config")
        (self.models / "m/configs/large.pbtxt").unlink()
        wait_until(lambda: self.config_of("m")["max_batch_size"] == 3, "the usual config")

    def test_a_mistake_stops_the_start_and_a_reload_but_another_backend_stops_neither(self):
        with tempfile.TemporaryDirectory() as folder:
            models = Path(folder)
            put(models / "m/1/model.onnx", scaling_model(2))
            put(models / "m/config.pbtxt", PLAIN)
            self.assertEqual(run_inferd("--model-repository", models, "--check").returncode, 0)
            put(models / "script/1/model.py", "")
            put(models / "script/config.pbtxt", "backend: 'python'")
            with Daemon("--model-repository", models, "--model-control-mode", "none", repository=False) as daemon:
                self.assertEqual(in_memory(daemon), {"m"})
                self.assertIn('backend: "python" is not supported', reason(daemon, "script"))
                self.assertEqual(reload(daemon)["failed"], 0)
                put(models / "m/config.pbtxt", PLAIN.replace("[ 4 ]", "[ 5 ]"))
                self.assertEqual(reload(daemon)["failed"], 1)
                self.assertEqual(factor_of(daemon.client, "m"), 2)
            for flags in ((), ("--check",)):
                result = run_inferd("--model-repository", models, *flags)
                self.assertNotEqual(result.returncode, 0)
                self.assertIn("m/config.pbtxt:8: dims: ", result.stderr)


if __name__ == "__main__":
    unittest.main()
