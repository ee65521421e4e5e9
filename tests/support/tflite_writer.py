"""Write .tflite files, sound or not, with nothing but numpy.

model = Model()
x = model.input(array, name="x")
y = model.add("ADD", [x, other_array], Tensor(array + other_array, name="y"), activation=RELU)
model.serialize(y)
"""

import struct
from collections import deque
from dataclasses import dataclass, field

import numpy as np

SAME, VALID = range(2)
NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT = range(6)
CUSTOM, LAST_OLD_CODE = 32, 127

TYPES = {
    "float32": 0, "float16": 1, "int32": 2, "uint8": 3, "int64": 4, "bool": 6, "int16": 7, "complex64": 8, "int8": 9,
    "float64": 10,
}  # fmt: skip

# Each operator's code and, if it has options, their type and their fields in order, as name:struct-format.
WINDOW = "padding:b stride_w:i stride_h:i"
POOL = 5, f"{WINDOW} kernel_w:i kernel_h:i activation:b"
REDUCER = 27, "keep_dims:?"
CORNERS = "align_corners:? half_pixel_centers:?"
CONV_3D = 106, "padding:b stride_d:i stride_w:i stride_h:i activation:b dilation_d:i dilation_w:i dilation_h:i"
OPERATORS = {
    "ADD": (0, 11, "activation:b"),
    "AVERAGE_POOL_2D": (1, *POOL),
    "CONCATENATION": (2, 10, "axis:i activation:b"),
    "CONV_2D": (3, 1, f"{WINDOW} activation:b dilation_w:i dilation_h:i"),
    "DEPTHWISE_CONV_2D": (4, 2, f"{WINDOW} multiplier:i activation:b dilation_w:i dilation_h:i"),
    "FULLY_CONNECTED": (9, 8, "activation:b weights_format:b keep_num_dims:? asymmetric:? bias_type:b future:i"),
    "L2_NORMALIZATION": (11, 12, "activation:b"),
    "DEPTH_TO_SPACE": (5, 94, "block:i"),
    "L2_POOL_2D": (12, *POOL),
    "LOCAL_RESPONSE_NORMALIZATION": (13, 13, "radius:i bias:f alpha:f beta:f"),
    "RESIZE_BILINEAR": (23, 15, f"new_height:i new_width:i {CORNERS}"),
    "SPACE_TO_DEPTH": (26, 19, "block:i"),
    "TRANSPOSE_CONV": (67, 49, f"{WINDOW} activation:b"),
    "RESIZE_NEAREST_NEIGHBOR": (97, 74, CORNERS),
    "CONV_3D": (132, *CONV_3D),
    "CONV_3D_TRANSPOSE": (141, *CONV_3D),
    "MAX_POOL_2D": (17, *POOL),
    "MUL": (18, 21, "activation:b"),
    "RESHAPE": (22, 17, "new_shape:ints"),
    "SOFTMAX": (25, 9, "beta:f"),
    "GATHER": (36, 23, "axis:i batch_dims:i"),
    "MEAN": (40, *REDUCER),
    "SUB": (41, 28, "activation:b"),
    "DIV": (42, 29, "activation:b"),
    "SQUEEZE": (43, 30, "squeeze_dims:ints"),
    "STRIDED_SLICE": (45, 32, "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_mask:i offset:?"),
    "SPLIT": (49, 35, "count:i"),
    "SPARSE_TO_DENSE": (68, 50, "validate:?"),
    "ARG_MAX": (56, 40, "output_type:b"),
    "SUM": (74, *REDUCER),
    "SHAPE": (77, 55, "output_type:b"),
    "ARG_MIN": (79, 57, "output_type:b"),
    "REDUCE_PROD": (81, *REDUCER),
    "REDUCE_MAX": (82, *REDUCER),
    "PACK": (83, 59, "count:i axis:i"),
    "ONE_HOT": (85, 61, "axis:i"),
    "UNPACK": (88, 64, "count:i axis:i"),
    "REDUCE_MIN": (89, *REDUCER),
    "LEAKY_RELU": (98, 75, "alpha:f"),
    "MIRROR_PAD": (100, 77, "symmetric:b"),
    "SPLIT_V": (102, 79, "count:i"),
    "UNIQUE": (103, 80, "index_type:b"),
    "REVERSE_SEQUENCE": (112, 87, "time_axis:i batch_axis:i"),
    "BATCH_MATMUL": (126, 101, "adj_x:? adj_y:? asymmetric:?"),
    "LSTM": (16, 14, "activation:b cell_clip:f proj_clip:f kernel_type:b asymmetric:?"),
    "RNN": (24, 7, "activation:b asymmetric:?"),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (35, 31, "time_major:? activation:b asymmetric:?"),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (44, 71, "activation:b cell_clip:f proj_clip:f time_major:? asymmetric:?"),
    "BIDIRECTIONAL_SEQUENCE_RNN": (46, 70, "time_major:? activation:b merge:? asymmetric:?"),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (52, 69, "activation:b cell_clip:f proj_clip:f merge:? time_major:? asymmetric:?"),
    "REDUCE_ANY": (91, *REDUCER),
    "IF": (118, 92, "then:i otherwise:i"),
    "WHILE": (119, 93, "condition:i body:i"),
    "REDUCE_ALL": (140, *REDUCER),
    "CUMSUM": (128, 102, "exclusive:? reverse:?"),
    "BUCKETIZE": (147, 115, "boundaries:floats"),
    "GELU": (150, 116, "approximate:?"),
}
PLAIN_OPERATORS = {
    "EMBEDDING_LOOKUP": 7, "TOPK_V2": 48, "SELECT": 64, "TILE": 69, "RANGE": 96, "REVERSE_V2": 105, "GATHER_ND": 107,
    "WHERE": 109, "NON_MAX_SUPPRESSION_V4": 120, "NON_MAX_SUPPRESSION_V5": 121, "SCATTER_ND": 122,
    "DYNAMIC_UPDATE_SLICE": 151,
    "DEQUANTIZE": 6, "FLOOR": 8, "LOGISTIC": 14, "RELU": 19, "RELU_N1_TO_1": 20, "RELU6": 21,
    "BATCH_TO_SPACE_ND": 37, "TANH": 28, "PAD": 34, "TRANSPOSE": 39, "EXP": 47, "LOG_SOFTMAX": 50, "CAST": 53,
    "PRELU": 54, "MAXIMUM": 55, "MINIMUM": 57, "LESS": 58, "NEG": 59, "PADV2": 60, "GREATER": 61, "GREATER_EQUAL": 62,
    "LESS_EQUAL": 63, "SLICE": 65, "SIN": 66, "EXPAND_DIMS": 70, "EQUAL": 71, "NOT_EQUAL": 72, "LOG": 73, "SQRT": 75,
    "RSQRT": 76, "POW": 78, "LOGICAL_OR": 84, "LOGICAL_AND": 86, "LOGICAL_NOT": 87, "FLOOR_DIV": 90, "SQUARE": 92,
    "FILL": 94, "FLOOR_MOD": 95, "SQUARED_DIFFERENCE": 99, "ABS": 101, "CEIL": 104, "ADD_N": 106, "COS": 108,
    "ELU": 111, "QUANTIZE": 114, "ROUND": 116, "HARD_SWISH": 117, "SELECT_V2": 123, "BROADCAST_TO": 130,
    "SPACE_TO_BATCH_ND": 38, "SKIP_GRAM": 30, "RELU_0_TO_1": 152, "SIGN": 158,
    "SVDF": 27, "ZEROS_LIKE": 93, "RANK": 110, "DENSIFY": 124, "RFFT2D": 131, "IMAG": 133, "REAL": 134,
    "COMPLEX_ABS": 135, "BROADCAST_ARGS": 145, "ATAN2": 156, "BITWISE_XOR": 160, "RIGHT_SHIFT": 161,
    "STABLEHLO_COMPOSITE": 206,
}  # fmt: skip
OPERATORS.update({name: (code, 0, "") for name, code in PLAIN_OPERATORS.items()})


def flatbuffer(root, misalign=0):
    """Lay out a tree. A table is a dict from field number to a (struct format, number) pair or a child.

    A child is a table, a list of tables, an array, or bytes. One that occurs twice at a depth is stored once.
    """
    out = bytearray(b"\0\0\0\0TFL3")
    waiting, placed = deque([(0, root)]), {}

    def align(modulus, remainder=0):
        out.extend(bytes((remainder - len(out)) % modulus))
        return len(out)

    def place_table(fields):
        # Every field gets eight bytes, which keeps all of them aligned.
        slots = [0] * (max(fields, default=-1) + 1)
        for position, number in enumerate(fields):
            slots[number] = 4 + 8 * position
        vtable = align(2)
        out.extend(struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), 4 + 8 * len(fields), *slots))
        start = align(8, 4)
        out.extend(struct.pack("<i", start - vtable))
        for value in fields.values():
            if isinstance(value, tuple):
                out.extend(struct.pack(f"<{value[0]}", value[1]).ljust(8, b"\0"))
            else:
                waiting.append((len(out), value))
                out.extend(bytes(8))
        return start

    def place_vector(items):
        start = align(16, 12 + misalign)
        out.extend(struct.pack("<I", len(items)))
        if isinstance(items, list):
            waiting.extend((start + 4 + 4 * i, item) for i, item in enumerate(items))
            out.extend(bytes(4 * len(items)))
        else:
            out.extend(bytes(items) + b"\0")
        return start

    while waiting:
        at, child = waiting.popleft()
        if placed.get(id(child), 0) <= at:
            placed[id(child)] = place_table(child) if isinstance(child, dict) else place_vector(child)
        struct.pack_into("<I", out, at, placed[id(child)] - at)
    return bytes(out)


def flexbuffer(entries):
    """A map of strings, integers, floats and booleans, in fields of four bytes."""
    kinds = {int: 1, float: 3, str: 5, bool: 26}
    out, key_at, text_at = bytearray(), {}, {}

    def put(number):
        out.extend(struct.pack("<f" if isinstance(number, float) else "<i", number))

    for key, value in sorted(entries.items()):
        key_at[key] = len(out)
        out += key.encode() + b"\0"
        if isinstance(value, str):
            put(len(value))
            text_at[key] = len(out)
            out += value.encode() + b"\0"
    out += bytes(-len(out) % 4)
    put(len(entries))
    keys = len(out)
    for at in key_at.values():
        put(len(out) - at)
    for number in (len(out) - keys, 4, len(entries)):
        put(number)
    values = len(out)
    for key in key_at:
        put(len(out) - text_at[key] if key in text_at else entries[key])
    out += bytes(kinds[type(entries[key])] << 2 | 2 for key in key_at)
    return bytes(out + bytes([len(out) - values, 9 << 2 | 2, 1]))


def ints(numbers):
    return np.array(numbers, np.int32)


@dataclass(eq=False)
class Tensor:
    """`array` gives the type and shape, and the elements too if nothing writes the tensor."""

    array: np.ndarray
    scale: object = None  # a number, or one per channel
    zero_point: object = 0
    axis: int = 0
    name: object = None
    varying: tuple = ()  # axes that are -1 in the signature
    variable: bool = False
    stored: bytes = None  # in place of the array's own bytes
    fields: dict = field(default_factory=dict)  # go into the table as they are

    def real(self):
        """The numbers that the elements stand for."""
        if self.scale is None:
            return self.array
        along_axis = [-1 if axis == self.axis else 1 for axis in range(self.array.ndim)]
        scale = np.float32(self.scale).reshape(along_axis).astype(float)
        return (self.array.astype(float) - np.reshape(self.zero_point, along_axis)) * scale

    def table(self, buffer):
        sizes = [-1 if axis in self.varying else size for axis, size in enumerate(self.array.shape)]
        name = self.name.encode() if isinstance(self.name, str) else self.name
        table = {0: np.abs(ints(sizes)), 1: ("b", TYPES[self.array.dtype.name]), 2: ("I", buffer), 3: name}
        if self.scale is not None:
            scales = np.array(self.scale, np.float32, ndmin=1)
            table[4] = {2: scales, 3: np.zeros(len(scales), np.int64) + self.zero_point, 6: ("i", self.axis)}
        if self.variable:
            table[5] = ("?", True)
        if self.varying:
            table[7] = ints(sizes)
        return {**table, **self.fields}


class Model:
    """The lists hold tables as flatbuffer() takes them, for a test to damage."""

    def __init__(self, parent=None):
        """With a parent, it is one more subgraph of that model's file."""
        self.inputs, self.tensors, self.operators = [], [], []
        self.codes, self.buffers, self.callees = (
            (parent.codes, parent.buffers, parent.callees) if parent else ([], [{}], [])
        )
        self._indices = {}

    def index(self, tensor, constant=True):
        """Add the tensor if it is new. A bare array is a constant, and None an absent input."""
        if tensor is None:
            return -1
        if not isinstance(tensor, Tensor):
            tensor = Tensor(np.asarray(tensor))
        if tensor not in self._indices:
            constant = constant and not tensor.variable
            self._indices[tensor] = len(self.tensors)
            if tensor.name is None:
                tensor.name = f"t{len(self.tensors)}"
            self.tensors.append(tensor.table(len(self.buffers) if constant else 0))
            if constant:
                self.buffers.append({0: tensor.stored or tensor.array.tobytes()})
        return self._indices[tensor]

    def input(self, tensor, **details):
        if not isinstance(tensor, Tensor):
            tensor = Tensor(np.asarray(tensor), **details)
        self.index(tensor, constant=False)
        self.inputs.append(tensor)
        return tensor

    def feeds(self):
        return {tensor.name: tensor.array for tensor in self.inputs}

    def add(self, kind, inputs, outputs, custom_options=None, intermediates=(), **options):
        """Add an operator, a custom one if `kind` is unknown. Return `outputs`, a Tensor or a list."""
        code, options_type, layout = OPERATORS.get(kind, (CUSTOM, 0, ""))
        self.codes.append({0: ("b", min(code, LAST_OLD_CODE)), 3: ("i", code)})
        if code == CUSTOM:
            self.codes[-1][1] = kind.encode()
        operator = {0: ("I", len(self.codes) - 1), 1: ints([self.index(tensor) for tensor in inputs])}
        operator[2] = ints([self.index(y, False) for y in (outputs if isinstance(outputs, list) else [outputs])])
        if options:
            operator[3], operator[4] = ("B", options_type), {}
        for number, (name, form) in enumerate(item.split(":") for item in layout.split()):
            if name in options:
                value, make_list = options.pop(name), {"ints": ints, "floats": np.float32}.get(form)
                operator[4][number] = make_list(value) if make_list else (form, value)
        assert not options, f"{kind} has no options {options}"
        if custom_options is not None:
            operator[5] = custom_options
        if intermediates:
            operator[8] = ints([self.index(tensor, False) for tensor in intermediates])
        self.operators.append(operator)
        return outputs

    def subgraph(self, outputs):
        ports = [ints([self.index(tensor) for tensor in side]) for side in (self.inputs, outputs)]
        return {0: self.tensors, 1: ports[0], 2: ports[1], 3: self.operators}

    def finish(self, *outputs):
        """Add this subgraph to its parent's file, and return its index."""
        self.callees.append(self.subgraph(outputs))
        return len(self.callees)

    def tree(self, *outputs):
        return {0: ("I", 3), 1: self.codes, 2: [self.subgraph(outputs), *self.callees], 4: self.buffers}

    def serialize(self, *outputs):
        return flatbuffer(self.tree(*outputs))
