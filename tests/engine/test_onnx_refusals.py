"""ONNX files that are faulty, or ask for what we lack: each is refused in words that name the cause."""

import gzip

import numpy as np
from support.daemon import Refused
from support.node_case import NodeCase, floats
from support.onnx_writer import Graph, Reference, field, tensor


def ints(*numbers):
    return np.array(numbers, np.int64)


def zeros(dtype, *shape):
    return np.zeros(shape, dtype)


def body(inputs, outputs):
    """A subgraph that gives some of its inputs, or of the names around it."""
    graph = Graph()
    for name in inputs:
        graph.input(name, None, None)
    for index, name in enumerate(outputs):
        graph.output(graph.node("Identity", name, outputs=f"result{index}"))
    return graph


ONE, YES, BYTE = np.float32(1), np.bool_(True), np.uint8(0)
LINE, MATRIX, CUBE, IMAGE = floats(4), floats(4, 4), floats(1, 4, 4), floats(1, 2, 4, 4)
FILTER, BYTES, WEIGHTS = floats(2, 2, 1, 1), zeros(np.uint8, 4, 4), zeros(np.int8, 4, 4)
MICROSOFT = {"domain": "com.microsoft"}
STEP = {"body": body(["i", "go", "v"], ["go", "v"])}
SCAN = {"body": body(["row"], ["row"]), "num_scan_inputs": 1}

# Words of the message, the operator, its operands, and its attributes or the options of run_node.
NODES = [
    ("qk_matmul_output_mode 4", "Attention", [IMAGE] * 3, {"qk_matmul_output_mode": 4}),
    ("both past keys and nonpad", "Attention", [*[IMAGE] * 3, None, IMAGE, IMAGE, ints(1)], {"version": 24}),
    ("qkv_hidden_sizes has 2 numbers", "Attention", [CUBE, floats(4, 12), floats(12)],
     {"num_heads": 1, "qkv_hidden_sizes": [4, 4], **MICROSOFT}),
    ("a past that shares its buffer", "MultiHeadAttention", [*[CUBE] * 3, *[None] * 5, np.int32([1])],
     {"num_heads": 1, **MICROSOFT}),
    ("rank 3 and num_heads", "RotaryEmbedding", [CUBE, CUBE, CUBE], {}),
    ("not given by batch and place", "RotaryEmbedding", [IMAGE, floats(4, 2), floats(4, 2)], {}),
    ("4 outputs are too many", "LSTM", [CUBE, floats(1, 4, 4), floats(1, 4, 1)], {"hidden_size": 1, "n_outputs": 4}),

    ("a subgraph has 2 outputs, not 1", "If", [YES],
     {"then_branch": body([], ["x0", "x0"]), "else_branch": body([], ["x0"])}),
    ("a subgraph has 2 outputs, not 1", "If", [YES],
     {"then_branch": body([], ["constant0"] * 2), "else_branch": body([], ["constant0"]), "fixed": [0]}),
    ("lacks outputs for its carried values", "Loop", [np.int64(1), YES, LINE, LINE], STEP),
    ("a carried value is missing", "Loop", [np.int64(1), YES, None], STEP),
    ("the batched form of opset 8", "Scan", [MATRIX], {**SCAN, "version": 8}),
    ("num_scan_inputs is 2, of 1 inputs", "Scan", [MATRIX], {**SCAN, "num_scan_inputs": 2}),
    ("scan_input_axes has 2 numbers, not 1", "Scan", [MATRIX], {**SCAN, "scan_input_axes": [0, 0]}),

    ("4 spatial axes", "Conv", [floats(1, 1, 2, 2, 2, 2), floats(1, 1, 1, 1, 1, 1)], {}),
    ("3 spatial axes", "ConvInteger", [zeros(np.uint8, 1, 1, 2, 2, 2), zeros(np.uint8, 1, 1, 1, 1, 1)], {}),
    ("stride, dilation or pad is out of range", "ConvTranspose", [IMAGE, FILTER], {"strides": [1, 2**30]}),
    ("stride.* out of range", "ConvTranspose", [IMAGE, FILTER], {"strides": [1, 0]}),
    ("output_shape on an image that varies", "ConvTranspose", [IMAGE, FILTER],
     {"output_shape": [4, 4], "dynamic": True, "fixed": [1]}),
    ("a filter whose shape is not fixed", "ConvTranspose", [IMAGE, FILTER], {"kernel_shape": [1, 1], "dynamic": True}),
    ("does not divide into 3 groups", "ConvTranspose", [IMAGE, FILTER], {"group": 3}),
    ("explicit pads", "DeformConv", [CUBE, floats(4, 4, 1), CUBE], {}),
    ("kernel_shape is missing", "MaxPool", [IMAGE], {}),
    ("ceil_mode 2", "MaxPool", [IMAGE], {"kernel_shape": [1, 1], "ceil_mode": 2}),
    ("p is 0, not 1 or more", "LpPool", [IMAGE], {"kernel_shape": [1, 1], "p": 0}),
    ("kernel_shape is not positive", "MaxUnpool", [IMAGE, zeros(np.int64, 1, 2, 4, 4)], {"kernel_shape": [0, 1]}),
    ("indices that no MaxPool made", "MaxUnpool", [IMAGE, zeros(np.int64, 1, 2, 4, 4), ints(1, 2, 9, 9)],
     {"kernel_shape": [2, 2], "strides": [2, 2]}),
    ("without two or three sizes", "Col2Im", [CUBE, ints(4), ints(1)], {}),
    ("the block size is 0", "SpaceToDepth", [IMAGE], {"blocksize": 0}),
    ("1 spatial axes", "GridSample", [CUBE, floats(1, 4, 1)], {}),
    ("4 or 5 numbers", "AffineGrid", [floats(1, 2, 3), ints(1, 1, 4)], {}),

    ("axis of the sequences is that of the batch", "TensorScatter", [CUBE, CUBE], {"axis": 0, "version": 24}),
    ("one must be 0 and the other 1", "ReverseSequence", [MATRIX, ints(1, 1, 1, 1)], {"batch_axis": 0}),
    (r"f32\[4\], is no matrix", "EyeLike", [LINE], {}),
    ("axis is out of range for rank 2", "OneHot", [ints(0), ints(2), floats(2)], {"axis": 2}),
    ("not one element", "ConstantOfShape", [ints(2)], {"value": LINE}),
    ("num_outputs is not 2", "Split", [LINE], {"num_outputs": 4, "n_outputs": 2}),
    ("not one i64 for each of 2 outputs", "Split", [LINE, ints(1, 1, 2)], {"n_outputs": 2}),
    ("a product of rank 10", "Einsum", [*[floats(*[2] * 5)] * 2, floats(*[2] * 4)],
     {"equation": "abcde,fghij,deij->abcfgh"}),
    ("input is i64", "Shrink", [ints(1)], {}),
    ("input is i64, not f32", "LRN", [ints(1)], {"size": 1}),

    ("block_size is negative", "QuantizeLinear", [LINE, ONE], {"block_size": -1}),
    ("precision", "QuantizeLinear", [LINE, ONE], {"precision": 10}),
    ("not the zero point's type", "QuantizeLinear", [LINE, ONE, BYTE], {"output_dtype": 3}),
    ("output_dtype", "DequantizeLinear", [BYTES, ONE], {"output_dtype": 10}),
    ("a part lacks its scale", "QLinearConcat", [ONE, BYTE, BYTES, ONE, BYTE, BYTES], {"axis": 0, **MICROSOFT}),
    ("a vector of scales for A", "MatMulIntegerToFloat", [BYTES, WEIGHTS, LINE, ONE], MICROSOFT),
    ("input 8 is missing", "DynamicQuantizeLSTM", [CUBE, WEIGHTS, WEIGHTS, *[None] * 6, BYTE, ONE, BYTE],
     {"hidden_size": 1, **MICROSOFT}),

    ("the indices are f32", "GatherElements", [LINE, LINE], {}),
    (r"f32\[4,4\]", "GatherElements", [MATRIX, ints(0)], {}),
    (r"f32\[4,4\]", "GatherND", [MATRIX, ints(0)], {"batch_dims": 1}),
    ("exactly one axis", "CumSum", [MATRIX, ints(0, 1)], {}),
    ("element type u8", "CumSum", [BYTES, ints(0)], {}),
    ("k is .*, not one number", "TopK", [LINE, ints(1, 1)], {"n_outputs": 2}),
    ("element type u8", "Range", [BYTE, BYTE, BYTE], {}),
    ("input 0 is .*, not one number", "Range", [LINE, ONE, ONE], {}),
    ("2 axes are too many for rank 1", "Slice", [LINE, ints(0, 0), ints(1, 1)], {}),
    ("the fill value is .*, not one element", "Pad", [LINE, ints(1, 1), LINE], {}),
    ("axis 0 is out of range for rank 0", "Squeeze", [ONE, ints(0)], {"dynamic": True}),
    ("input 3 is .*, not one number", "NonMaxSuppression", [CUBE, CUBE, ints(1), LINE], {}),
    ("is not one number", "DFT", [floats(1, 4, 1), ints(4, 4)], {}),
    ("the zero point is i8, but the input is u8", "DequantizeLinear", [BYTES, ONE, np.int8(0)], {}),
    ("dequantising i64", "DequantizeLinear", [ints(1), ONE], {}),
    ("scales by block", "DequantizeLinear", [BYTES, MATRIX], {}),
    ("the state has size 0", "RNN", [CUBE, floats(1, 0, 4), floats(1, 0, 0)], {}),
    ("not one bool", "If", [np.bool_([1, 0])], {"then_branch": body([], ["x0"]), "else_branch": body([], ["x0"])}),

    ("input is f64", "Conv", [IMAGE.astype(float), FILTER.astype(float)], {}),
    ("input is f64", "AffineGrid", [floats(1, 2, 3).astype(float), ints(1, 1, 2, 2)], {}),
    ("input is f64", "Attention", [IMAGE.astype(float)] * 3, {}),
    ("block size is 0", "DepthToSpace", [IMAGE], {"blocksize": 0}),
    ("an input of rank 3", "Col2Im", [MATRIX, ints(2, 2), ints(1, 1)], {}),
    ("image_shape is out of range", "Col2Im", [CUBE, ints(-2, 2), ints(1, 1)], {}),
    ("element type i64", "Resize", [ints(1, 2), None, np.float32([2])], {"mode": "linear"}),
    ("the grid, .*, does not suit the image", "GridSample", [IMAGE, IMAGE], {}),
    ("the image is empty", "GridSample", [floats(1, 1, 0, 4), floats(1, 1, 1, 2)], {}),
    ("sampling ratio is out of range", "RoiAlign", [IMAGE, MATRIX, ints(0, 0, 0, 0)], {"output_height": 0}),
    ("the boxes", "RoiAlign", [IMAGE, MATRIX, ints(0)], {}),
    ("at least one group of offsets", "DeformConv", [IMAGE, FILTER, IMAGE], {"offset_group": 0}),
    ("do not suit the kernel", "DeformConv", [IMAGE, FILTER, floats(1, 3, 4, 4)], {}),
    ("do not divide the channels", "DeformConv", [IMAGE, FILTER, floats(1, 6, 4, 4)], {"offset_group": 3}),

    ("a list of axes of unknown length", "ReduceSum", [MATRIX, ints(0)],
     {"dynamic": True, "keepdims": 0, "noop_with_empty_axes": 1}),
    ("the outputs of training", "BatchNormalization", [MATRIX, *[LINE] * 4], {"n_outputs": 3}),
    ("3 groups cannot share the channels", "GroupNormalization", [CUBE, LINE, LINE], {"num_groups": 3}),
    ("p is 3, not 1 or 2", "LpNormalization", [LINE], {"p": 3}),
    ("size 0 is not positive", "LRN", [IMAGE], {"size": 0}),
    ("rank 3", "LRN", [CUBE], {"size": 1}),
]  # fmt: skip


def negation():
    graph = Graph()
    graph.output(graph.node("Neg", graph.input("x", np.float32, [1]), outputs="y"))
    return graph


class Refusals(NodeCase):
    def refused_file(self, words, content):
        with self.subTest(words), self.assertRaisesRegex(Refused, words):
            self.daemon.load("m", content)

    def test_nodes(self):
        for words, op_type, operands, options in NODES:
            with self.subTest(op_type, words=words):
                self.refused(words, op_type, *operands, **options)

    def test_files_of_other_kinds_are_named(self):
        for words, content in [
            ("a web page", b"<!DOCTYPE html><html></html>"),
            ("a ZIP archive or a PyTorch checkpoint", b"PK\3\4" + bytes(26)),
            ("compressed with gzip", gzip.compress(negation().to_bytes())),
            ("a Keras HDF5 file", b"\x89HDF\r\n\x1a\n"),
            ("in GGUF format", b"GGUF\3\0\0\0"),
            ("more than one graph", negation().to_bytes() * 2),
        ]:
            self.refused_file(words, content)

    def test_sparse_initializers(self):
        graph = negation()
        dense = graph.graph_bytes()
        graph.graph_bytes = lambda: dense + field(15, field(1, tensor("w", LINE)))
        self.refused_file("unsupported: sparse initializers", graph.to_bytes())

    def test_a_long_list_of_unknown_operators_is_cut_short(self):
        graph = negation()
        for index in range(100):
            graph.output(graph.node(f"Unheard{index}", "x"))
        self.refused_file(r"Unheard0.*; and \d+ more", graph.to_bytes())

    def test_functions(self):
        def calling(*inputs, definitions=1, **attributes):
            graph, inner = negation(), Graph()
            inner.node(
                "If", inner.node("IsNaN", "a"), outputs="b", then_branch=Reference("f"), else_branch=Reference("f")
            )
            for _ in range(definitions):
                graph.function("F", inner, ["a"], ["b"])
            graph.output(graph.node("F", *inputs, domain="local", **attributes))
            return graph.to_bytes()

        self.refused_file("function F is defined twice", calling("x", definitions=2))
        self.refused_file("the function has only 1 inputs and 1 outputs", calling("x", "x"))
        self.refused_file("a subgraph as a function's attribute", calling("x", f=body([], ["a"])))
