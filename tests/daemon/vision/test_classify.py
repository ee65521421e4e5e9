"""classify gives probabilities, with labels that line up, and takes its image however it is sent."""

import zipfile

import numpy as np
from support.onnx_writer import Graph
from support.serving import ServingTest
from support.tflite_writer import Model, Tensor, flatbuffer
from support.vision import (
    PICTURE,
    SIDE,
    ask,
    canned_graph,
    canned_model,
    form,
    install,
    plain,
    png,
    tflite_mean_model,
    with_properties,
)

LOGITS = np.array([[0.5, 0.1, 0.9, 0.3]])  # they could pass for probabilities, so only the graph can tell
NAMES = ["chat", "собака", "鳥", 'سمكة "🐟"']


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def ending_in(*op_types):
    def finish(graph, value):
        for op_type in op_types:
            value = graph.node(op_type, value)
        return value

    return finish


class ClassifyTest(ServingTest):
    def by_index(self, key, image=None):
        found = ask(self.client, "m", "classify?top=100000", image)["predictions"]
        scores = [item["score"] for item in found]
        self.assertEqual(scores, sorted(scores, reverse=True))
        return [item[key] for item in sorted(found, key=lambda item: item["index"])]

    def check_scores(self, model, wanted, image=None, tolerance=1e-5, setting=None, files=None):
        install(self.daemon, "m", model, files, setting)
        np.testing.assert_allclose(self.by_index("score", image), np.ravel(wanted), atol=tolerance)


class Probabilities(ClassifyTest):
    def test_the_reply_names_the_model_and_lists_the_best(self):
        install(
            self.daemon, "m", canned_model({"y": LOGITS}, finish=ending_in("Sigmoid")), {"labels.txt": "a\nb\nc\nd"}
        )
        predictions = [{"index": 2, "label": "c", "score": 0.71095}, {"index": 0, "label": "a", "score": 0.62246}]
        reply = ask(self.client, "m", "versions/1/classify?top=2")
        for item in reply["predictions"]:
            item["score"] = round(item["score"], 5)
        self.assertEqual(reply, {"model_name": "m", "model_version": "1", "predictions": predictions})
        self.assertEqual(self.client.get("/v2/models/m")["image"], {"task": "classify", "width": SIDE, "height": SIDE})

    def test_any_top_is_the_start_of_the_whole_order_and_ties_go_by_index(self):
        logits = np.random.default_rng(1).integers(0, 30, (1, 200))
        install(self.daemon, "m", canned_model({"y": logits}))
        order = np.argsort(-logits[0], kind="stable").tolist()
        for query, count in {"": 5, "?top=": 5, "?top=1": 1, "?top=32": 32, "?top=33": 33, "?top=999": 200}.items():
            found = ask(self.client, "m", f"classify{query}")["predictions"]
            self.assertEqual([(item["index"], item["label"]) for item in found], [(i, None) for i in order[:count]])

    def test_softmax_is_applied_only_where_the_graph_has_none(self):
        def spelled_out(graph, value):
            powers = graph.node("Exp", value)
            return graph.node("Div", powers, graph.node("ReduceSum", powers))

        def by_reciprocal(graph, value):
            powers = graph.node("Exp", value)
            return graph.node("Mul", powers, graph.node("Reciprocal", graph.node("ReduceSum", powers)))

        def by_logarithm(graph, value):
            return graph.node("Exp", graph.node("Sub", value, graph.node("ReduceLogSumExp", value)))

        def times_a_computed_one(graph, value):
            one = graph.node("DequantizeLinear", np.int8(2), np.float32(0.5))
            return graph.node("Mul", graph.node("Softmax", value), graph.node("Sqrt", one))

        def over_the_rows(graph, value):
            n_rows = graph.node("Gather", graph.node("Shape", "x"), np.int64(0))
            return graph.node("Div", graph.node("Softmax", value), graph.node("Cast", n_rows, to=1))

        def mean_of_two(graph, value):
            both = graph.node("Add", graph.node("Softmax", value), graph.node("Softmax", value))
            return graph.node("Mul", both, np.float32(0.5))

        def reshaped(graph, value):
            return graph.node("Reshape", graph.node("Softmax", value), np.int64([1, 4, 1, 1]))

        def halved(graph, value):
            return graph.node("Cast", graph.node("Softmax", value), to=10)

        def quantised(graph, value):
            return graph.node("QuantizeLinear", value, np.float32(0.1), np.int8(-3))

        endings = [None, ending_in("Softmax"), ending_in("LogSoftmax"), ending_in("Softmax", "Log"), ending_in("Relu")]
        endings += [ending_in("LogSoftmax", "Exp"), spelled_out, by_reciprocal, by_logarithm]
        for finish in [*endings, times_a_computed_one, over_the_rows, mean_of_two, reshaped, halved, quantised]:
            with self.subTest(finish):
                model = canned_model({"y": LOGITS}, ("N", SIDE, SIDE, 3), finish=finish)
                self.check_scores(model, softmax(LOGITS), tolerance=3e-4)

    def test_a_spelled_out_sigmoid_is_left_alone(self):
        def finish(graph, value):
            odds_against = graph.node("Exp", graph.node("Neg", value))
            return graph.node("Reciprocal", graph.node("Add", odds_against, np.float32(1)))

        self.check_scores(canned_model({"y": LOGITS}, finish=finish), sigmoid(LOGITS))

    def test_a_sigmoid_inside_an_activation_is_no_ending(self):
        model = canned_model({"y": LOGITS}, finish=lambda graph, x: graph.node("Mul", graph.node("Sigmoid", x), x))
        self.check_scores(model, softmax(LOGITS * sigmoid(LOGITS)))

    def test_independent_classes_get_a_sigmoid(self):
        self.check_scores(canned_model({"y": LOGITS}, finish=ending_in("Sigmoid")), sigmoid(LOGITS))
        config = {"config.json": {"problem_type": "multi_label_classification"}}
        self.check_scores(canned_model({"y": LOGITS}), sigmoid(LOGITS), files=config)
        self.check_scores(canned_model({"y": [[2]]}), [sigmoid(2)])

    def test_one_score_with_two_labels_is_the_seconds(self):
        self.check_scores(canned_model({"y": [[2]]}), [sigmoid(-2), sigmoid(2)], files={"labels.txt": "cat\ndog"})
        self.assertEqual(self.by_index("label"), ["cat", "dog"])

    def test_the_setting_overrides_the_graph(self):
        for activation, wanted in {"none": LOGITS, "sigmoid": sigmoid(LOGITS)}.items():
            self.check_scores(canned_model({"y": LOGITS}), wanted, setting={"activation": activation})
        model = canned_model({"y": LOGITS}, finish=ending_in("Sigmoid"))
        self.check_scores(model, softmax(sigmoid(LOGITS)), setting={"activation": "softmax"})

    def test_what_is_no_probability_is_never_given_as_one(self):
        for scores, setting in [([[3, 0]], {"activation": "none"}), ([[np.nan, 0]], None)]:
            install(self.daemon, "m", canned_model({"y": scores}), image=setting)
            with self.refusal(400, "invalid", "no probability", '"activation"'):
                ask(self.client, "m", "classify")

    def test_a_graph_that_ends_in_a_branch_needs_the_setting(self):
        def finish(graph, value):
            branch = Graph()
            branch.output(branch.node("Softmax", value, outputs="inner"))
            is_any = graph.node("Cast", graph.node("ReduceMax", value, keepdims=0), to=9)
            return graph.node("If", is_any, then_branch=branch, else_branch=branch)

        model = canned_model({"y": LOGITS}, finish=finish)
        install(self.daemon, "m", model)
        with self.refusal(400, "invalid", "does not tell whether", '"activation"'):
            ask(self.client, "m", "classify")
        self.check_scores(model, softmax(LOGITS), setting={"activation": "none"})

    def test_a_model_that_needs_more_than_one_image_is_for_infer(self):
        with_text = canned_graph({"y": LOGITS})
        with_text.output(with_text.node("Identity", with_text.input("text", np.int64, [1, 7]), outputs="z"))
        for model, words in [
            (with_text.to_bytes(), "other inputs"),
            (canned_model({"y": LOGITS}, (4, SIDE, SIDE, 3)), "batches of 4"),
        ]:
            install(self.daemon, "m", model)
            with self.refusal(400, "invalid", words, "call infer"):
                ask(self.client, "m", "classify")

    def test_quantised_tflite_outputs_are_dequantised(self):
        color = np.array([40, 200, 120])
        for dtype, zero_point in [(np.uint8, 128), (np.int8, 0)]:
            for ending, function in [(None, softmax), ("SOFTMAX", softmax), ("LOGISTIC", sigmoid)]:
                with self.subTest(dtype=dtype, ending=ending):
                    model = tflite_mean_model(dtype, ending, 1 / 128, zero_point)
                    self.check_scores(model, function((color - 128) / 128), plain(20, 9, color), 1 / 256)

    def test_config_pbtxt_may_call_the_output_by_its_signatures_name(self):
        color = np.array([1, 3, 2])
        model = Model()
        x = model.input(np.zeros((1, SIDE, SIDE, 3), np.uint8), name="x", scale=1.0)
        y = model.add("MEAN", [x, np.int32([1, 2])], Tensor(np.zeros((1, 3), np.uint8), 1.0, name="y"), keep_dims=False)
        tree = model.tree(y)
        tree[7] = [{1: [{0: b"scores", 1: ("I", model.index(y))}], 2: b"serving_default"}]
        files = {"config.pbtxt": 'output { name: "scores" }'}
        self.check_scores(flatbuffer(tree), softmax(color), plain(20, 9, color), files=files)

    def test_among_several_outputs_the_labels_or_the_setting_choose(self):
        model = canned_model({"features": np.zeros((1, 9)), "y": LOGITS})
        self.check_scores(model, softmax(LOGITS), setting={"output": "y"})
        self.check_scores(model, softmax(LOGITS), files={"labels.txt": "a\nb\nc\nd"})
        install(self.daemon, "m", model)
        self.assertIsNone(self.client.get("/v2/models/m")["image"]["task"])
        with self.refusal(400, "invalid", "'features' FP32 [1,9]", '"output"'):
            ask(self.client, "m", "classify")


class Labels(ClassifyTest):
    def labels_with(self, files, n_classes=4):
        install(self.daemon, "m", canned_model({"y": np.zeros((1, n_classes))}), files)
        return self.by_index("label")

    def test_a_file_reads_the_same_however_it_was_saved(self):
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
            for line_end, tail in [("\n", ""), ("\r\n", "\r\n"), ("\r", ""), (" \n", "\n\n \n")]:
                with self.subTest(encoding=encoding, line_end=line_end):
                    text = line_end.join(NAMES) + tail
                    self.assertEqual(self.labels_with({"labels.txt": text.encode(encoding)}), NAMES)

    def test_lines_keep_their_places(self):
        for text, wanted in {
            "a\n\nc\nd\n": ["a", None, "c", "d"],
            "0  a\n1  b b\n3  d\n": ["a", "b b", None, "d"],
            "0 stars\n1 star\n3 stars\n5 stars": ["0 stars", "1 star", "3 stars", "5 stars"],
            "background\na\nb\nc\nd": ["a", "b", "c", "d"],
            "background\nb\nc\nd": ["background", "b", "c", "d"],
        }.items():
            self.assertEqual(self.labels_with({"labels.txt": text}), wanted)

    def test_imagenets_thousand_follow_a_background_class(self):
        names = [f"class {i}" for i in range(1000)]
        self.assertEqual(self.labels_with({"labels.txt": "\n".join(names)}, 1001), ["background", *names])

    def test_labels_that_cannot_be_right_stop_classify_but_not_tensors(self):
        for files, words in [
            ({"labels.txt": "a\nb\nc"}, "labels.txt: 3 labels do not fit the 4 classes"),
            ({"labels.txt": "a\nb\ncafé\nd".encode("cp1252")}, "labels.txt: line 3 is not UTF-8"),
            ({"config.json": {"id2label": {"first": "a"}}}, 'config.json: "id2label"'),
            ({"config.json": "{\n,"}, "config.json:2:"),
        ]:
            with self.refusal(400, "invalid", words):
                self.labels_with(files)
            self.assertIn(words, self.client.get("/v2/models/m")["image"]["error"])
            self.assertEqual(self.client.infer("m", {"x": PICTURE[None]})["y"].shape, (1, 4))

    def test_id2label_goes_by_its_keys_and_yields_to_a_label_file(self):
        config = {"config.json": {"id2label": {str(i): NAMES[i] for i in (3, 0, 2, 1)}}}
        self.assertEqual(self.labels_with(config), NAMES)
        self.assertEqual(self.labels_with({**config, "labels.txt": "a\nb\nc\nd"}), list("abcd"))
        self.assertEqual(self.labels_with({"config.json": "broken", "labels.txt": "a\nb\nc\nd"}), list("abcd"))

    def test_a_tflite_file_brings_its_own(self):
        text = "\ufeff" + "\r\n".join(NAMES[:3])
        for packing in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            install(self.daemon, "t", tflite_mean_model(np.uint8, scale=0.1, labels=text, packing=packing))
            found = ask(self.client, "t", "classify", plain(8, 8, (3, 2, 1)))["predictions"]
            self.assertEqual([item["label"] for item in found], NAMES[:3])
        damaged = tflite_mean_model(np.uint8, scale=0.1, labels=text).replace(b"chat", b"chit")
        install(self.daemon, "t", damaged)
        with self.refusal(400, "invalid", "its embedded names.txt", "damaged"):
            ask(self.client, "t", "classify")

    def test_an_ultralytics_export_brings_its_own(self):
        names = [*NAMES[1:], 'it\'s "a\\b"']
        model = with_properties(canned_model({"y": LOGITS}), author="Ultralytics", names=dict(enumerate(names)))
        install(self.daemon, "m", model)
        self.assertEqual(self.by_index("label"), names)

    def test_tritons_classification_has_them_too(self):
        install(self.daemon, "m", canned_model({"y": LOGITS}), {"labels.txt": "a\nb\nc\nd"})
        outputs = [{"name": "y", "parameters": {"classification": 1}}]
        self.client.begin_infer("m", {"x": PICTURE[None]}, binary=False, outputs=outputs)
        self.assertIn(b':2:c"', self.client.finish()[0])


class Sending(ServingTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        install(cls.daemon, "m", tflite_mean_model(np.uint8, scale=0.1, labels="red\ngreen\nblue"))
        cls.green = plain(30, 20, (0, 99, 0))

    def best(self, body, headers=None):
        return ask(self.client, "m", "classify", body, headers)["predictions"][0]["label"]

    def test_the_content_type_does_not_matter(self):
        for kind in ("image/jpeg", "application/json", "application/x-www-form-urlencoded", "multipart/form-data"):
            self.assertEqual(self.best(self.green, {"Content-Type": kind}), "green")
        self.assertEqual(self.best(iter([self.green[:9], self.green[9:]])), "green")

    def test_a_form_has_one_file_among_its_fields(self):
        file = ('name="any"; filename="a; name=top.png"', self.green)
        self.assertEqual(self.best(*form(('name="note"', b"--b0und"), file, ('name="f"; filename=""', b""))), "green")
        self.assertEqual(self.best(*form(('name="image"', self.green))), "green")
        body, headers = form(file)
        self.assertEqual(self.best(b"a preamble\r\n" + body, headers), "green")
        self.assertEqual(self.best(body, {"Content-Type": "multipart/form-data"}), "green")
        noise = np.random.default_rng(0).integers(0, [9, 9, 256], (500, 500, 3))  # too large for the loop
        self.assertEqual(self.best(*form(('name="f"; filename="n.png"', png(noise)))), "blue")

    def test_a_bad_form_is_explained(self):
        file = ('name="f"; filename="a.png"', self.green)
        body, headers = form(file)
        for sent, words in [
            (form(file, file), "2 files"),
            (form(('name="f"', b"a.png")), "0 files"),
            (form(file, ('name="top"', b"3")), "URL's query"),
            ((body[:-20], headers), "cut short"),
            ((body, {"Content-Type": "multipart/form-data; boundary=other"}), "lacks the boundary"),
        ]:
            with self.refusal(400, "invalid", words):
                self.best(*sent)

    def test_a_bad_image_or_question_is_explained(self):
        for model, route, body, refusal in [
            ("m", "classify", b"", (400, "invalid", "empty")),
            ("m", "classify", self.green[:50], (400, "invalid", "model 'm'")),
            ("m", "classify", b"GIF89a" + bytes(99), (415, "unsupported_media", "GIF")),
            ("m", "classify?top=0", None, (400, "invalid", "'top'")),
            ("m", "classify?top=3.5", None, (400, "invalid", "'3.5'")),
            ("m", "classify?topk=3", None, (400, "invalid", "'topk'", "only 'top'")),
            ("m", "detect", None, (400, "invalid", "call classify")),
            ("double", "classify", None, (400, "invalid", "takes no images")),
            ("absent", "classify", None, (404, "not_found")),
        ]:
            with self.subTest(route), self.connect() as client, self.refusal(*refusal):
                ask(client, model, route, body)
        self.assertNotIn("image", self.client.get("/v2/models/double"))
