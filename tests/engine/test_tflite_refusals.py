"""TFLite operators that are faulty, or ask for what we lack: each is refused in words that name the cause."""

import numpy as np
from support.tflite_case import TfliteCase, one_operator
from support.tflite_writer import VALID, Model, Tensor, flexbuffer, ints


def floats(*shape):
    return np.zeros(shape, np.float32)


def steps(dtype, *shape, scale=0.5, **details):
    return Tensor(np.zeros(shape, dtype), scale, **details)


def complexes(*shape):
    return np.zeros(shape, np.complex64)


def detection(**changes):
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    options |= {f"{name}_scale": 1.0 for name in "yxhw"}
    return {"custom_options": flexbuffer(options | changes), "fed": (0, 1)}


LINE, MATRIX, CUBE, IMAGE = floats(4), floats(4, 4), floats(1, 4, 4), floats(1, 4, 4, 2)
FILTER, SIZES = floats(2, 1, 1, 2), ints([1, 4, 4, 2])
WINDOW = {"padding": VALID, "stride_w": 1, "stride_h": 1}
TRANSPOSED = {**WINDOW, "fed": (2,)}
WHOLE = [MATRIX, ints([0, 0]), ints([4, 4]), ints([1, 1])]
DETECT, DETECTIONS = "TFLite_Detection_PostProcess", [floats(1, 2, 4), floats(1, 2), floats(1, 2), floats(1)]


def rnn(x):
    return [x, MATRIX, MATRIX, LINE, Tensor(floats(1, 4), variable=True)]


def lstm(x):
    states = [Tensor(floats(1, 4), variable=True) for _ in range(2)]
    return [x, *[MATRIX] * 8, None, None, None, *[LINE] * 4, None, None, *states]


# Words of the message, the operator, its inputs and outputs, and its options.
OPERATORS = [
    ("fused activation number 9", "ADD", [LINE, LINE], LINE, {"activation": 9}),
    ("it shifts integers, not f32", "RIGHT_SHIFT", [LINE, LINE], LINE, {}),
    ("input 1 has rank 1, below 2", "BATCH_MATMUL", [MATRIX, LINE], LINE, {}),
    ("it takes exactly one axis", "EXPAND_DIMS", [LINE, ints([0, 1])], LINE, {}),
    ("input 1 is f32, not i32 or i64", "EXPAND_DIMS", [LINE, floats(1)], LINE, {}),
    ("the length of input 1 varies", "EXPAND_DIMS", [LINE, Tensor(ints([0]), varying=[0])], LINE, {"fed": (0, 1)}),
    ("values_count is 3, but it has 2 inputs", "PACK", [LINE, LINE], MATRIX, {"count": 3}),
    ("mode number 2", "MIRROR_PAD", [LINE, ints([[1, 1]])], LINE, {"symmetric": 2}),

    ("an element for each of 2 axes", "SLICE", [MATRIX, ints([0]), ints([1])], MATRIX, {}),
    ("input 3 is not constant", "STRIDED_SLICE", WHOLE, MATRIX, {"fed": (0, 3)}),
    ("shrinks has a negative stride", "STRIDED_SLICE", [*WHOLE[:3], ints([-1, 1])], LINE, {"shrink_mask": 1}),
    ("more subscripts than the input has axes", "STRIDED_SLICE", [LINE, *WHOLE[1:]], LINE, {}),
    ("more than one ellipsis", "STRIDED_SLICE", WHOLE, MATRIX, {"ellipsis_mask": 3}),
    ("it has 2 outputs, but its options say 4", "UNPACK", [MATRIX], [LINE, LINE], {"count": 4}),
    ("axis 2 is outside rank 2", "UNPACK", [MATRIX], [LINE] * 4, {"count": 4, "axis": 2}),
    ("it takes exactly one axis", "SPLIT", [ints([0, 1]), MATRIX], [LINE] * 2, {"count": 2, "fed": (1,)}),
    ("not one for each output", "SPLIT_V", [LINE, ints([4]), ints(0)], [LINE] * 2, {"count": 2}),
    ("do not add up", "SPLIT_V", [LINE, ints([6, -2]), ints(0)], [LINE] * 2, {"count": 2}),
    ("must have 2 axes", "DYNAMIC_UPDATE_SLICE", [MATRIX, LINE, ints([0, 0])], MATRIX, {}),
    ("axis 2 is outside rank 2", "ONE_HOT", [ints([0]), ints(4), floats(), floats()], MATRIX, {"axis": 2}),
    ("scales for whole rows", "EMBEDDING_LOOKUP", [ints([0]), steps(np.int8, 4, 2, scale=[1, 2], axis=1)], MATRIX, {}),

    ("a uint8 filter has one scale", "CONV_2D",
     [steps(np.uint8, *IMAGE.shape), steps(np.uint8, *FILTER.shape, scale=[1, 2]), steps(np.int32, 2)],
     steps(np.uint8, *IMAGE.shape), WINDOW),
    ("input 0 has rank 3, not 4", "RESIZE_BILINEAR", [CUBE, ints([2, 2])], CUBE, {}),
    ("both align_corners and half_pixel_centers", "RESIZE_BILINEAR", [IMAGE, ints([2, 2])], IMAGE,
     {"align_corners": True, "half_pixel_centers": True}),
    ("padding number 2", "TRANSPOSE_CONV", [SIZES, FILTER, IMAGE], IMAGE, {**TRANSPOSED, "padding": 2}),
    ("stride or dilation is out of range", "TRANSPOSE_CONV", [SIZES, FILTER, IMAGE], IMAGE,
     {**TRANSPOSED, "stride_w": 0}),
    ("an output size that varies freely", "TRANSPOSE_CONV", [SIZES, FILTER, IMAGE], IMAGE, {**WINDOW, "fed": (0, 2)}),
    ("f32 input and i16 weights", "TRANSPOSE_CONV", [SIZES, steps(np.int16, *FILTER.shape), IMAGE], IMAGE, TRANSPOSED),
    ("does not have rank 4", "TRANSPOSE_CONV", [SIZES, FILTER, CUBE], IMAGE, TRANSPOSED),
    ("not one per output channel", "TRANSPOSE_CONV",
     [SIZES, steps(np.int8, *FILTER.shape, scale=[1, 2], axis=3), steps(np.int8, *IMAGE.shape)],
     steps(np.int8, *IMAGE.shape), TRANSPOSED),
    ("zero point must be 0", "TRANSPOSE_CONV",
     [SIZES, steps(np.int8, *FILTER.shape, zero_point=1), steps(np.int8, *IMAGE.shape)],
     steps(np.int8, *IMAGE.shape), TRANSPOSED),
    ("custom options are too short", "Convolution2DTransposeBias", [IMAGE, FILTER, floats(2)], IMAGE,
     {"custom_options": bytes(4)}),
    ("a block of 3 axes", "SPACE_TO_BATCH_ND", [IMAGE, ints([1, 1, 1]), ints([[0, 0]] * 3)], IMAGE, {}),
    ("two numbers for each axis", "SPACE_TO_BATCH_ND", [IMAGE, ints([1, 1]), ints([[0, 0]])], IMAGE, {}),

    ("of matrices and two lengths", "RFFT2D", [LINE, ints([1, 4])], complexes(3), {}),
    ("lengths that vary", "RFFT2D", [MATRIX, ints([4, 4])], complexes(4, 3), {"fed": (0, 1)}),
    ("it makes real numbers of complex ones", "REAL", [LINE], LINE, {}),

    ("i8 input", "RNN", rnn(steps(np.int8, 1, 4)), floats(1, 4), {}),
    ("the basic kernel", "LSTM", lstm(floats(1, 4)), floats(1, 4), {"kernel_type": 1}),
    ("it cannot have 1 outputs", "BIDIRECTIONAL_SEQUENCE_RNN", [*rnn(CUBE), *rnn(CUBE)[1:], None, None, None], CUBE,
     {"merge": False}),
    ("has no decomposition", "STABLEHLO_COMPOSITE", [LINE], LINE, {}),

    ("max_detections must be a positive count", DETECT, [CUBE, floats(1, 4, 2), MATRIX], DETECTIONS,
     detection(max_detections=0)),
    ("ranks 3, 3 and 2", DETECT, [CUBE, floats(4, 2), MATRIX], DETECTIONS, detection()),
    ("boxes or classes that varies", DETECT, [CUBE, Tensor(floats(1, 4, 2), varying=[2]), MATRIX], DETECTIONS,
     detection()),
]  # fmt: skip


class Refusals(TfliteCase):
    def test_operators(self):
        for words, kind, inputs, outputs, options in OPERATORS:
            self.check_refusal(words, kind, inputs, outputs, **options)

    def test_a_tensor_is_written_once(self):
        model, y = one_operator("NEG", [LINE], LINE)
        model.add("ABS", model.inputs, y)
        self.assert_refused(model.serialize(y), f"tensor {y.name} is written twice")

    def test_loops_and_their_bodies_agree(self):
        for words, n_results, is_written in [("numbers of variables", 2, True), ("before anything writes", 1, False)]:
            model = Model()
            condition, body = Model(model), Model(model)
            condition.input(LINE)
            result = body.add("NEG", [body.input(LINE)], Tensor(LINE))
            if not is_written:
                body.operators.clear()
            graphs = {"condition": condition.finish(np.bool_(False)), "body": body.finish(*[result] * n_results)}
            y = model.add("WHILE", [model.input(LINE)], Tensor(LINE), **graphs)
            self.assert_refused(model.serialize(y), words)
