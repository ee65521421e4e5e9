"""ONNX files through the daemon: the oddities that load, and the faults that are named."""

import io
import unittest
import zipfile

import numpy as np
from support.daemon import Daemon, Refused
from support.onnx_writer import ELEMENT_TYPES, Graph, attribute, field, tensor, tensor_header

X = np.float32([[1, -2, 3]])
WEIGHTS = np.float32([10, 20, 30])


def graph_with_input(opset=17):
    graph = Graph(opset)
    graph.input("x", np.float32, ["batch", 3])
    return graph


def adding(initializer=None, opset=17):
    """y = x + w, where w is this TensorProto or else WEIGHTS."""
    graph = graph_with_input(opset)
    graph.initializers.append(initializer or tensor("w", WEIGHTS))
    graph.output(graph.node("Add", "x", "w", outputs="y"))
    return graph


def adding_external(shape=(3,), **entries):
    graph = graph_with_input()
    graph.output(graph.node("Add", "x", graph.external_constant("w", np.float32, shape, **entries), outputs="y"))
    return graph


def one_node(op_type, *inputs, **attributes):
    graph = graph_with_input()
    graph.output(graph.node(op_type, *inputs, outputs="y", **attributes))
    return graph


class FileTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.daemon = Daemon()
        cls.addClassCleanup(cls.daemon.stop)

    def load(self, model):
        self.daemon.load("m", model if isinstance(model, bytes) else model.to_bytes())

    def answer(self, model):
        self.load(model)
        return self.daemon.client.infer("m", {"x": X})

    def assert_adds(self, model):
        np.testing.assert_array_equal(self.answer(model)["y"], X + WEIGHTS)

    def assert_refused(self, model, *words):
        with self.assertRaises(Refused) as caught:
            self.load(model)
        for word in words:
            self.assertIn(word, str(caught.exception))
        return str(caught.exception)


class Oddities(FileTest):
    def test_every_type_raw_and_in_its_own_field(self):
        graph, want = adding(), {}
        for dtype in map(np.dtype, ELEMENT_TYPES):
            extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max] if dtype.kind in "iu" else [0, -1.5]
            for typed in (False, True):
                name = f"{dtype} {typed}"
                want[name] = np.array([extremes], dtype)
                graph.output(graph.constant(want[name], name, typed))
        got = self.answer(graph)
        for name, array in want.items():
            self.assertEqual((got[name].dtype, got[name].tolist()), (array.dtype, array.tolist()))

    def test_constant_nodes(self):
        graph = adding()
        forms = {"value": WEIGHTS, "value_int": 7, "value_ints": [1, 2], "value_float": 0.5, "value_floats": [1.5]}
        for name, value in forms.items():
            graph.output(graph.node("Constant", outputs=name, **{name: value}))
        got = self.answer(graph)
        for name, value in forms.items():
            self.assertEqual(got[name].tolist(), np.array(value).tolist())

    def test_initializer_listed_as_input(self):
        graph = adding(opset=7)
        graph.input("w", np.float32, [3])
        self.assert_adds(graph)
        self.assertEqual([port["name"] for port in self.daemon.client.get("/v2/models/m")["inputs"]], ["x"])

    def test_open_sizes_and_rank(self):
        for shape in ([-1, 3], [None, None], ["n", "n"], None):
            graph = adding()
            graph.inputs.clear()
            graph.input("x", np.float32, shape)
            self.assert_adds(graph)

    def test_appended_zip(self):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as file:
            file.writestr("labels.txt", "cat\ndog\n")
        self.assert_adds(adding().to_bytes() + archive.getvalue())

    def test_long_chain_in_reverse_order(self):
        graph, last = adding(), "y"
        for _ in range(30_000):
            last = graph.node("Identity", last)
        graph.output(graph.node("Neg", last, outputs="z"))
        graph.nodes.reverse()
        np.testing.assert_array_equal(self.answer(graph)["z"], -X - WEIGHTS)

    def test_what_goes_unused_does_no_harm(self):
        graph = adding()
        graph.opsets = {"ai.onnx": 17, "com.example": 9, "com.microsoft": 5}
        graph.initializers.append(tensor_header("labels", 8, [1]) + field(6, "cat"))
        self.assert_adds(graph.to_bytes() + field(99, "a field from the future"))

    def test_names_beyond_ascii(self):
        graph = graph_with_input()
        graph.output(graph.node("Neg", "x", outputs="é出力🐈"))
        np.testing.assert_array_equal(self.answer(graph)["é出力🐈"], -X)


class ExternalData(FileTest):
    def setUp(self):
        self.folder = self.daemon.add("m", b"").parent
        (self.folder / "weights.bin").write_bytes(b"odd" + WEIGHTS.tobytes())

    def test_offset_and_length(self):
        self.assert_adds(adding_external(location="weights.bin", offset=3, length=12))
        self.assert_adds(adding_external(location="./weights.bin", offset=3))

    def test_links_may_lead_anywhere_in_the_repository(self):
        (self.daemon.repository / "common.bin").write_bytes(WEIGHTS.tobytes())
        (self.folder / "..linked").symlink_to("../../common.bin")
        self.assert_adds(adding_external(location="..linked"))

    def test_links_must_not_leave_the_repository(self):
        outside = self.daemon.home / "models-private"
        outside.mkdir()
        (outside / "blob").write_bytes(WEIGHTS.tobytes())
        (self.folder / "file").symlink_to("../../../models-private/blob")
        (self.folder / "folder").symlink_to(outside)
        for location in ("file", "folder/blob"):
            self.assert_refused(adding_external(location=location), location, "leads out of the repository")

    def test_path_must_stay_in_the_folder(self):
        for location in (self.folder / "weights.bin", "../1/weights.bin", "./../1/weights.bin", ""):
            self.assert_refused(adding_external(location=location, offset=3), "initializer w", "must be relative")

    def test_faults(self):
        self.assert_refused(adding_external(location="absent.bin"), "absent.bin", "cannot open")
        self.assert_refused(adding_external(location="."), "not a regular file")
        self.assert_refused(adding_external(location="weights.bin", length=8), "length is 8")
        self.assert_refused(adding_external([2**40], location="weights.bin"), "cut short")
        for offset in (4, 2**64 - 1):
            self.assert_refused(adding_external(location="weights.bin", offset=offset), "cut short")
        for offset in (-1, 2**64, "3x"):
            self.assert_refused(adding_external(location="weights.bin", offset=offset), "not a size")

    def test_one_file_cannot_be_multiplied(self):
        (self.folder / "large.bin").write_bytes(bytes(2**20))
        graph = adding()
        for index in range(20):
            graph.output(graph.external_constant(f"c{index}", np.uint8, [2**20], location="./" * index + "large.bin"))
        self.assert_refused(graph, "overlap")


class Faults(FileTest):
    def test_junk(self):
        self.assert_refused(b"These are my notes, not a model.\n", "not an ONNX or TFLite model")
        self.assert_refused(b"\x08" + b"\xff" * 20, "damaged")

    def test_file_cut_anywhere(self):
        whole = adding().to_bytes()
        for size in range(1, len(whole)):
            self.assertRegex(self.assert_refused(whole[:size]), "cut short|no graph")

    def test_any_damaged_byte_gives_a_model_or_a_message(self):
        graph = graph_with_input()
        image = graph.node("Reshape", "x", np.int64([0, 1, 1, 3]))
        graph.output(graph.node("Conv", image, np.ones((1, 1, 1, 2), np.float32), pads=[0, 1, 0, 0]))
        whole = graph.to_bytes()
        for at in range(len(whole)):
            try:
                self.load(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
            except Refused as error:
                self.assertIn(error.code, ("invalid", "unsupported", "too_large"), error)
        self.assert_adds(adding())

    def test_tensor_must_fill_its_shape(self):
        self.assert_refused(adding(tensor_header("w", np.float32, [3]) + field(9, bytes(8))), "w", "12 bytes")
        self.assert_refused(adding(tensor_header("w", np.float32, [2**50]) + field(4, 1.0)), "holds 1")
        for shape in ([-3], [2**40, 2**40]):
            self.assert_refused(adding(tensor_header("w", np.float32, shape)), "negative or overflows")

    def test_names(self):
        self.assert_refused(one_node("Relu", "ghost"), "node y (Relu)", "ghost is not defined")
        self.assert_refused(one_node("Add", "x", "y", name="loop"), "node loop (Add)", "cycle")
        self.assert_refused(one_node("Relu", "x\0y"), "NUL")
        for name in (b"\xff", b"a\xc3", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"):
            self.assert_refused(one_node("Relu", name), "not UTF-8")
        for part in ("inputs", "initializers", "nodes", "outputs"):
            graph = adding()
            setattr(graph, part, getattr(graph, part) * 2)
            self.assert_refused(graph, "twice")

    def test_outputs(self):
        graph = adding()
        graph.outputs.clear()
        self.assert_refused(graph, "no outputs")
        graph.output("y", np.int64)
        self.assert_refused(graph, "output y", "i64", "f32")
        graph.outputs.clear()
        graph.output("ghost")
        self.assert_refused(graph, "output ghost is not defined")

    def test_operands_and_attributes(self):
        self.assert_refused(one_node("Relu", "x", "x"), "2 inputs are too many")
        self.assert_refused(one_node("Add", None, "x"), "input 0 is missing")
        self.assert_refused(one_node("Concat", "x"), "axis is missing")
        self.assert_refused(one_node("LeakyRelu", "x", alpha=1), "alpha is not a float")
        self.assert_refused(one_node("Squeeze", "x", np.int64([0]), axes=[0]), "both an attribute and an input")

    def test_small_file_cannot_ask_for_much_memory(self):
        graph = adding()
        for _ in range(9):
            graph.nodes.append(b"\x0a\x01x" * 60_000 + field(2, f"sum{len(graph.nodes)}") + field(4, "Sum"))
        self.assert_refused(graph, "over 500000 tensors")
        graph = adding()
        graph.nodes[0] += field(5, b"") * 2_000_000
        self.assert_refused(graph, "too many parts")


class Unsupported(FileTest):
    def test_everything_is_named_in_one_message(self):
        branch, inner = Graph(), Graph()
        inner.node("Multinomial", "x")
        branch.node("Loop", body=inner)
        graph = graph_with_input()
        graph.input("words", 8, [1])
        graph.input("deep", np.float32, [1] * 9)
        graph.node("Sigmoid", graph.input("count", np.int32, [1]))
        y = graph.node("Bernoulli", graph.node("Bernoulli", "x"))
        y = graph.node("Decode", y, domain="com.example")
        y = graph.node("If", y, then_branch=branch, else_branch=branch)
        y = graph.node("Pad", y, y, mode="mirror")
        y = graph.node("Celu", y, alpha=-1.0)
        y = graph.node("Cast", y, to=17)
        graph.output(graph.node("Relu", y, leak=0.1))
        message = self.assert_refused(
            graph,
            *("input words (element type string)", "input deep (rank 9", "Sigmoid (", "operator Bernoulli"),
            *("com.example.Decode", "operator Multinomial", "Pad (mode mirror)"),
            *("Celu (alpha -1)", "Cast (element type float8e4m3fn)", "Relu (attribute leak)"),
        )
        self.assertEqual(message.count("; "), 9, message)

    def test_supported_nodes_downstream_are_not_blamed(self):
        graph = graph_with_input()
        y = graph.node("Mystery", "x")
        y = graph.node("Conv", y, y, y, strides=[1, 1], pads=[0] * 4, group=2, auto_pad="NOTSET")
        y = graph.node("Gemm", y, y, transB=1, alpha=2.0)
        y = graph.node("Split", y, y, axis=1)
        y = graph.node("LayerNormalization", y, y, axis=1, epsilon=0.1)
        y = graph.node("QLinearConcat", *[y] * 5, axis=1, domain="com.microsoft")
        graph.output(graph.node("QLinearConv", *[y] * 9, kernel_shape=[1, 1]))
        self.assertRegex(self.assert_refused(graph), "unsupported: operator Mystery$")

    def test_opsets(self):
        self.assert_refused(adding(opset=6), "opset 6")
        self.assert_refused(adding(opset=1000), "opset 1000")

    def test_repeated_attribute(self):
        graph = one_node("LeakyRelu", "x", alpha=0.1)
        graph.nodes[0] += field(5, attribute("alpha", 0.2))
        self.assert_refused(graph, "attribute alpha")

    def test_optional_output_matters_only_when_used(self):
        graph = graph_with_input()
        graph.node("AveragePool", graph.node("Unsqueeze", "x", np.int64([1])), outputs=["y", "at"], kernel_shape=[2])
        graph.output("y")
        self.assertEqual(self.answer(graph)["y"].shape, (1, 1, 2))
        graph.output("at")
        self.assert_refused(graph, "AveragePool (optional outputs)")

    def test_subgraphs_nested_deeply(self):
        node = field(4, "Innermost")
        for _ in range(5000):
            node = field(4, "If") + field(5, field(6, field(1, node)))
        graph = adding()
        graph.nodes.append(field(4, "Outermost") + field(5, field(6, field(1, node))))
        self.assert_refused(graph, "operator Innermost")
