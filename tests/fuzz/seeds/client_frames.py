import struct

from support import frames
from support.frames import Tensor, field, frame


def result(call_id, n_rows, **fields):
    output = Tensor("y", "float32", (n_rows, 4), 0, 0, 16 * n_rows)
    return frame(frames.INFER, call_id, output.field(frames.OUTPUT), data=bytes(output.size), **fields)


def seeds():
    entry = field(frames.ENTRY, struct.pack("<Q", 1) + b"m\0READY\0\0")
    finding = field(frames.FINDING, struct.pack("<Q5f", 7, 0.5, 1, 2, 3, 4) + b"cat\0")
    port = Tensor("x", "int8", (-1, 3))
    for replies in [
        result(1, 2, model_version=1) + result(2, 2, rows=2, total_rows=2),
        result(2, 1, flags=frames.MORE, rows=1, total_rows=2) + result(2, 1, first_row=1, rows=1, total_rows=2),
        frame(frames.ERROR, 1, code=3, message="no such model") + frame(frames.ERROR, 0, code=5),
        frame(frames.DETECT, 3, finding, finding, width=9, height=5),
        frame(frames.LIST, 1, entry, entry),
        frame(frames.METADATA, 2, port.field(frames.INPUT), port.field(frames.OUTPUT), platform="onnx"),
    ]:
        yield frame(frames.HELLO, 2**63, protocol=1, max_frame_bytes=2**20, max_in_flight=8, software="a") + replies
