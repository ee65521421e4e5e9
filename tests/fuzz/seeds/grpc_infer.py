import numpy as np
from support.grpc_client import infer_request, input_field, output_field, packed
from support.onnx_writer import field
from support.serving import rows


def seeds():
    yield infer_request("double", rows(1, 2), "1", "a", priority=np.uint64(1), timeout=5000000)
    yield infer_request("double", rows(*range(200))) + output_field("y", classification=2)
    yield infer_request("tokens", {name: np.ones((2, 3), np.int64) for name in ("input_ids", "attention_mask")})
    typed = [
        input_field("x", "FP32", [1, 4], field(6, bytes(12)) + field(6, 1.5)),
        input_field("b", "BOOL", [2], field(1, [0, 1])),
        input_field("i", "INT8", [2], field(2, packed([-128, 127]))),
        input_field("u", "UINT64", [1], field(5, packed([2**63]))),
        input_field("s", "BYTES", [2], field(8, [b"one", b""])),
        input_field("m", "FP16", [4], shared_memory_region="r", shared_memory_byte_size=8),
    ]
    for entry in typed:
        yield field(1, "double") + entry
    yield field(1, "double") + input_field("x", "BYTES", [1]) + field(7, b"\3\0\0\0abc")
