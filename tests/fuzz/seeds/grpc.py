import gzip
import struct

from support import http2
from support.grpc_client import HEALTH, SERVICE, call_headers, framed, infer_request, input_field, parameters_field
from support.http2 import encode_headers, frame
from support.onnx_writer import field
from support.serving import rows


def call(number, method, data, more=None, end=http2.END_STREAM):
    headers = frame(http2.HEADERS, http2.END_HEADERS, number, encode_headers(call_headers(method, more)))
    return headers + frame(http2.DATA, 0, number, data[:9]) + frame(http2.DATA, end, number, data[9:])


def seeds():
    request, model = infer_request("double", rows(1, 2), request_id="a"), field(1, "double") + field(2, "1")
    messages = {
        "ModelInfer": field(1, "found") + input_field("x", "FP32", [1, 4], field(6, bytes(16))),
        "ModelStreamInfer": request,
        "ServerMetadata": b"",
        "ModelMetadata": model,
        "ModelConfig": model,
        "ModelStatistics": model,
        "RepositoryIndex": field(2, 1),
        "RepositoryModelLoad": field(2, "double") + parameters_field(3, {"config": "{}"}),
        "SystemSharedMemoryRegister": field(1, "r") + field(2, "/k") + field(4, 8),
    }
    for method, message in messages.items():
        yield f"{SERVICE}{method}\n".encode() + message
    yield f"{HEALTH}Watch\n".encode()

    more = {"grpc-encoding": "gzip", "grpc-timeout": "100u", "authorization": "Bearer a", "x-request-id": "b"}
    yield call(1, "ModelInfer", framed(gzip.compress(request, mtime=0), True), more) + frame(http2.PING, 0, 0, bytes(8))
    narrow = frame(http2.SETTINGS, 0, 0, struct.pack(">HI", http2.INITIAL_WINDOW, 20))
    stream = call(1, "ModelStreamInfer", framed(request) * 3, {"triton_grpc_error": "true"}, end=0)
    yield narrow + stream + call(3, "ModelInfer", framed(request)) + frame(http2.WINDOW_UPDATE, 0, 1, b"\0\0\1\0")
    yield stream + frame(http2.RST_STREAM, 0, 1, b"\0\0\0\x08") + frame(http2.GOAWAY, 0, 0, bytes(8))
    yield call(1, "ModelStreamInfer", framed(b"") * 300)
