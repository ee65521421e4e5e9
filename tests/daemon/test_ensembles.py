"""Requests to ensembles: their answers, their steps' queues, their ends, and their memory."""

import json
import random

import numpy as np
from support.daemon import encode_request, wait_until
from support.ensembles import ROWS, chain, pair_model, ports, put_ensemble, step
from support.frames import Tensor
from support.observing import read_metrics
from support.onnx_writer import Graph
from support.repository import put
from support.serving import ENDLESS_INPUT, PATIENT, one_node_model, rows, scaling_model
from support.socket_serving import SocketTest
from support.vision import load_swatch_models, scores_of, swatch

COLUMN = ("FP32", [-1, 1])
ANY = {"x": ("FP32", [-1, -1])}, {"y": ("FP32", [-1, -1])}
FORK = [
    step("pair", {"a": "twice", "b": "thrice"}, {"sum": "y"}),
    step("double", "x", "twice"),
    step("triple", "x", "thrice"),
]


def take_model():
    """y = x[indices], and the places of x's elements that are not 0."""
    graph = Graph()
    x = graph.input("x", np.float32, ["N", 4])
    graph.output(graph.node("Gather", x, graph.input("indices", np.int64, ["K"]), outputs="y"))
    graph.output(graph.node("NonZero", x, outputs="places"))
    return graph.to_bytes()


def inverting_model():
    graph = Graph()
    x = graph.input("x", np.uint8, ["N", 8, 8, 3])
    graph.output(graph.node("Sub", np.uint8(255), x, outputs="y"))
    return graph.to_bytes()


class Ensembles(SocketTest):
    arguments = ("--max-request-memory", "16M", "--max-queue-length", 32)

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.daemon.load("triple", scaling_model(3))
        cls.daemon.load("pair", pair_model())
        cls.daemon.load("take", take_model())
        cls.daemon.load("negate", one_node_model("Neg", shape=["N", "M"]))
        cls.load("sixfold", chain("double", "triple"))
        cls.load("fork", FORK, outputs=["y", "twice", "thrice"])

    @classmethod
    def load(cls, name, *arguments, **options):
        put_ensemble(cls.daemon.repository, name, *arguments, **options)
        cls.client.load(name)

    def counts(self, *models, kind="success"):
        return np.array([self.client.stats(model)["inference_stats"][kind]["count"] for model in models])

    def test_random_graphs_give_what_numpy_does(self):
        chance, x = random.Random(1), rows(1, 2, 5)
        for _ in range(15):
            values, steps = dict(x), []
            for i in range(chance.randint(1, 12)):
                a, b = chance.choices(list(values), k=2)
                model, factor = chance.choice([("pair", 0), ("pair", 0), ("double", 2), ("sixfold", 6), ("fork", 5)])
                if factor:
                    values[f"p{i}"] = values[a] * factor
                    steps.append(step(model, a, f"p{i}"))
                else:
                    values[f"s{i}"], values[f"d{i}"] = values[a] + values[b], values[a] - values[b]
                    steps.append(step(model, {"a": a, "b": b}, {"sum": f"s{i}", "difference": f"d{i}"}))
            chance.shuffle(steps)
            offered = chance.sample(list(values), chance.randint(1, len(values)))
            self.load("random", steps, outputs=offered)
            for wanted in ([], chance.sample(offered, chance.randint(1, len(offered)))):
                outputs = self.client.infer("random", x, outputs=[{"name": name} for name in wanted])
                self.assertEqual(list(outputs), wanted or offered)
                for name, value in outputs.items():
                    np.testing.assert_array_equal(value, values[name], f"{name} of {steps}")

    def test_only_the_steps_that_the_wanted_outputs_need_run(self):
        before = self.counts("double", "triple", "pair")
        outputs = self.client.infer("fork", rows(1), outputs=[{"name": "thrice"}])
        np.testing.assert_array_equal(outputs["thrice"], rows(1)["x"] * 3)
        self.assertEqual(list(self.counts("double", "triple", "pair") - before), [0, 1, 0])

    def test_an_optional_input_may_be_left_out_where_no_step_needs_it(self):
        steps = [step("double", "x", "y"), step("triple", "extra", "z")]
        self.load("optional", steps, {"x": ROWS, "extra": (*ROWS, "optional: true")}, "yz")
        self.assertEqual(self.client.infer("optional", rows(1), outputs=[{"name": "y"}])["y"][0, 0], 2)
        with self.refusal(400, "invalid", "step 2: model 'triple': input 'x'", "is missing"):
            self.client.infer("optional", rows(1))

    def test_steps_wait_side_by_side_and_merge_with_other_requests(self):
        self.await_scheduling("triple", merges=True)
        runs = self.client.stats("triple")["execution_count"]
        with self.workers_held():
            clients = self.queue_up("triple", [rows(0)])
            for value in (1, 2):
                clients.append(self.connect())
                clients[-1].begin_infer("fork", rows(value))
            self.await_scheduling("double", waiting=2)
            self.await_scheduling("triple", waiting=3)
            self.await_scheduling("fork", running=2)
        for client, value, factor in zip(clients, (0, 1, 2), (3, 5, 5), strict=True):
            np.testing.assert_array_equal(client.finish_infer()[1]["y"], rows(value)["x"] * factor)
        self.assertLess(self.client.stats("triple")["execution_count"] - runs, 3)

    def test_metadata_statistics_and_metrics(self):
        batched = {"x": ("FP32", [4])}, {"y": ("FP32", [4])}
        self.load("counted", chain("double", "triple"), *batched, max_batch_size=3)
        metadata = self.client.get("/v2/models/counted")
        self.assertEqual((metadata["platform"], metadata["outputs"][0]["shape"]), ("ensemble", [-1, 4]))
        self.client.infer("counted", rows(1, 2, 3))
        with self.refusal(400, "invalid", "max_batch_size"):
            self.client.infer("counted", rows(1, 2, 3, 4))
        stats = self.client.stats("counted")
        self.assertEqual((stats["inference_count"], stats["execution_count"]), (3, 1))
        counts = {name: stats["inference_stats"][name]["count"] for name in ("success", "fail", "queue")}
        self.assertEqual(counts, {"success": 1, "fail": 1, "queue": 1})
        self.assertGreater(stats["inference_stats"]["compute_infer"]["ns"], 0)
        self.assertEqual(read_metrics(self.client).value("nv_inference_count", model="counted"), 3)

    def test_a_batch_of_one_is_added_and_dropped_between_models(self):
        self.daemon.load("vector", scaling_model(10, shape=[4]))
        batched = {"x": ("FP32", [4])}, {"y": ("FP32", [4])}
        self.load("mixed", chain("double", "vector", "triple"), *batched, max_batch_size=2)
        np.testing.assert_array_equal(self.client.infer("mixed", rows(1))["y"], rows(1)["x"] * 60)
        with self.refusal(400, "invalid", "model 'mixed': step 2: model 'vector'", "[2,4]"):
            self.client.infer("mixed", rows(1, 2))

    def test_reshapes_hold_for_the_ensemble_and_for_its_members(self):
        reshape = ("FP32", [2, 2], "reshape { shape: [4] }")
        folder = self.daemon.add("squares", scaling_model(7)).parents[1]
        put(
            folder / "config.pbtxt",
            "max_batch_size: 4\n" + ports("input", {"x": reshape}) + ports("output", {"y": ("FP32", [4])}),
        )
        flat = ("FP32", [4], "reshape { shape: [2, 2] }")
        self.load("reshaped", chain("squares", "double"), {"x": flat}, {"y": reshape}, max_batch_size=4)
        y = self.client.infer("reshaped", rows(1, 2))["y"]
        np.testing.assert_array_equal(y, rows(1, 2)["x"].reshape(2, 2, 2) * 14)

    def test_classes_take_the_labels_of_the_model_that_makes_the_output(self):
        folder = self.daemon.add("scores", scaling_model(1)).parents[1]
        labelled = ports("output", {"y": (*ROWS, 'label_filename: "classes.txt"')})
        put(folder / "config.pbtxt", ports("input", "x") + labelled)
        put(folder / "classes.txt", "ant\nbee\ncat\ndog\n")
        self.load("named", chain("double", "scores"))
        self.load("renamed", chain("triple", "named"))

        def best(model):
            body = encode_request(rows(1), False, outputs=[{"name": "y", "parameters": {"classification": 1}}])
            return json.loads(self.client.send("POST", f"/v2/models/{model}/infer", *body)[0])["outputs"][0]["data"]

        self.assertEqual((best("named"), best("renamed")), (["3.500000:3:dog"], ["10.500000:3:dog"]))
        put(self.daemon.repository / "own/colours.txt", "red\ngreen\nblue\ngrey\n")
        self.load("own", chain("scores"), outputs={"y": (*ROWS, 'label_filename: "colours.txt"')})
        put(folder / "classes.txt", "ant\nbee\ncat\nelk\n")
        self.client.load("scores")
        self.assertEqual((best("named"), best("renamed")), (["3.500000:3:elk"], ["10.500000:3:elk"]))
        self.assertEqual(best("own"), ["1.750000:3:grey"])

    def test_outputs_cannot_inherit_labels_without_end(self):
        folder = self.daemon.add("wordy", scaling_model(1)).parents[1]
        labelled = ports("output", {"y": (*ROWS, 'label_filename: "classes.txt"')})
        put(folder / "config.pbtxt", ports("input", "x") + labelled)
        put(folder / "classes.txt", ("long" * 256 + "\n") * 1000)
        names = [f"y{index}" for index in range(9)]
        steps = [step("wordy", "x", name) for name in names]
        self.load("eight", steps[:8], outputs=names[:8])
        with self.refusal(400, "too_large", "inherit together exceed 8 MiB"):
            self.load("nine", steps, outputs=names)

    def test_a_step_refuses_a_size_that_its_config_rules_out(self):
        folder = self.daemon.add("narrow", scaling_model(2, shape=["N", "M"])).parents[1]
        put(folder / "config.pbtxt", ports("input", "x") + ports("output", "y"))
        self.load("wide", chain("negate", "narrow"), *ANY)
        np.testing.assert_array_equal(self.client.infer("wide", rows(1))["y"], rows(1)["x"] * -2)
        with self.refusal(400, "invalid", "step 2: model 'narrow': input 'x' has shape [1,5]"):
            self.client.infer("wide", {"x": np.ones((1, 5), np.float32)})

    def test_an_image_file_is_classified_with_the_members_labels(self):
        load_swatch_models(self.daemon)
        self.daemon.load("invert", inverting_model())
        steps = [step("invert", "x", "t"), step("colours", {"pixels": "t"}, {"scores": "y"})]
        put(self.daemon.repository / "negative/inferd.json", {"image": {"fit": "stretch", "activation": "none"}})
        self.load("negative", steps, {"x": ("UINT8", [8, 8, 3])}, {"y": ("FP32", [3])}, max_batch_size=4)
        reply = json.loads(self.client.send("POST", "/v2/models/negative/classify", swatch((200, 0, 100)))[0])
        self.assertEqual(reply["predictions"][0]["label"], "grün")
        self.assertAlmostEqual(reply["predictions"][0]["score"], scores_of((55, 255, 155))[1], places=5)

    def test_sizes_that_only_the_run_can_tell_and_empty_tensors(self):
        steps = [
            step("take", {"x": "x", "indices": "indices"}, {"y": "t", "places": "places"}),
            step("double", "t", "y"),
        ]
        self.load("taker", steps, {"x": ROWS, "indices": ("INT64", [-1])}, {"y": ROWS, "places": ("INT64", [2, -1])})
        for x, indices in [(rows(0, 1)["x"], [1, 1, 0]), (np.zeros((1, 4), np.float32), [])]:
            outputs = self.client.infer("taker", {"x": x, "indices": np.array(indices, np.int64)})
            np.testing.assert_array_equal(outputs["y"], x[indices] * 2)
            np.testing.assert_array_equal(outputs["places"], np.nonzero(x))

    def test_the_socket_with_shared_memory_and_streams(self):
        x, connection = rows(1, 2)["x"], self.dial()
        memory = connection.share(1, 4096)
        memory[: x.nbytes] = x.tobytes()
        shared = {"x": Tensor("x", "float32", x.shape, 1, 0, x.nbytes)}
        reply = connection.infer("fork", shared, [Tensor("y", region=1, offset=64, size=32), Tensor("twice")])
        np.testing.assert_array_equal(reply.outputs["y"].within(memory), x * 5)
        np.testing.assert_array_equal(reply["twice"], x * 2)
        reply = connection.infer("fork", shared, [Tensor("y", region=1, offset=64, size=31)])
        self.assert_error(reply, "too_large", "needs 32 bytes")

        body = self.client.send("POST", "/v2/models/sixfold/infer_stream", *encode_request({"x": x}, False))[0]
        self.assertEqual(json.loads(body.splitlines()[0])["outputs"][0]["data"], list(x.ravel() * 6))

    def test_a_client_that_leaves_stops_every_step(self):
        self.load("spin", [step("endless", "x", "y")], {"x": COLUMN}, {"y": ("FP32", [1, 1])})
        outputs = dict.fromkeys("ab", ("FP32", [1, 1]))
        self.load("spin_twice", [step("spin", "x", "a"), step("endless", "x", "b")], {"x": COLUMN}, outputs)
        failures = self.counts("endless", "spin", "spin_twice", kind="fail")
        client = self.connect()
        client.begin_infer("spin_twice", ENDLESS_INPUT, parameters=PATIENT)
        self.await_scheduling("endless", running=1, waiting=1)
        client.close()
        wait_until(lambda: self.counts("spin_twice", kind="fail")[0], "the request to end")
        self.assertEqual(list(self.counts("endless", "spin", "spin_twice", kind="fail") - failures), [2, 1, 1])

    def test_a_step_that_fails_stops_the_others(self):
        steps = [step("endless", "x", "spun"), step("double", "other", "y")]
        self.load("doomed", steps, {"x": COLUMN, "other": ANY[0]["x"]}, {"spun": ("FP32", [1, 1]), "y": ROWS})
        with self.refusal(400, "invalid", "model 'doomed': step 2: model 'double'", "[1,3]"):
            self.client.infer("doomed", ENDLESS_INPUT | {"other": np.zeros((1, 3), np.float32)})

    def test_the_timeout_holds_for_the_steps(self):
        with self.workers_held(), self.refusal(504, "deadline", "model 'fork': step", "Request timeout expired"):
            self.client.infer("fork", rows(1), parameters={"timeout": 1000})

    def test_a_full_queue_further_on_refuses_before_any_work_but_lets_the_urgent_in(self):
        connection, failures = self.dial(), self.counts("triple", kind="fail")[0]
        with self.workers_held():
            waiting = self.queue_up("triple", [rows(1)] * 32)
            with self.refusal(503, "unavailable", "model 'sixfold': model 'triple': Exceeds maximum queue size"):
                self.client.infer("sixfold", rows(1))
            connection.begin_infer("fork", rows(1), [Tensor("thrice")], priority=1)
            self.await_scheduling("fork", running=1)
            wait_until(lambda: self.counts("triple", kind="fail")[0] > failures, "one to make way")
        self.assertEqual(connection.read()["thrice"][0, 0], 3)
        for client in waiting:
            client.close()

    def test_the_newest_of_a_feed_wins_apart_from_the_members_own_feed(self):
        connection = self.dial()
        self.client.infer("sixfold", rows(1))
        with self.workers_held():
            direct = connection.begin_infer("double", rows(1), feed=1)
            older = connection.begin_infer("sixfold", rows(2), feed=1)
            self.await_scheduling("double", waiting=2)
            newer = connection.begin_infer("sixfold", rows(3), feed=1)
            reply = connection.read()
            self.assertEqual((reply.id, reply.error), (older, "replaced"))
        answers = {reply.id: reply["y"][0, 0] for reply in (connection.read(), connection.read())}
        self.assertEqual(answers, {direct: 2, newer: 18})

    def test_a_tensor_is_freed_once_no_step_needs_it(self):
        self.load("long", chain(*["negate"] * 21), *ANY)
        x = np.arange(1 << 19, dtype=np.float32).reshape(-1, 4)  # 2 MiB, 21 times over, within 16 MiB
        np.testing.assert_array_equal(self.client.infer("long", {"x": x})["y"], -x)

        steps = [step("negate", "x", f"t{i}") for i in range(5)]
        self.load("wide", steps, ANY[0], {f"t{i}": ANY[1]["y"] for i in range(5)})
        with self.refusal(503, "unavailable", "--max-request-memory"):
            self.client.infer("wide", {"x": np.concatenate([x, x])})
