"""Talk gRPC to inferd, with messages written from the protocols' field numbers.

with Channel(grpc_port(daemon)) as channel:
    outputs = channel.infer("m", {"x": array})  # raises Failed for any status but OK
"""

import re
import struct
from collections import defaultdict
from urllib.parse import unquote

import numpy as np
from support.daemon import DTYPES, WIRE_NAMES, wait_until
from support.http2 import Connection, Stream
from support.onnx_writer import field, varint

SERVICE, HEALTH = "/inference.GRPCInferenceService/", "/grpc.health.v1.Health/"
OK, CANCELLED, INVALID_ARGUMENT, DEADLINE_EXCEEDED, NOT_FOUND, ALREADY_EXISTS, PERMISSION_DENIED = 0, 1, 3, 4, 5, 6, 7
RESOURCE_EXHAUSTED, UNIMPLEMENTED, UNAVAILABLE, UNAUTHENTICATED = 8, 12, 14, 16


def grpc_port(daemon):
    return int(wait_until(lambda: re.search(r"listening on grpcs?://\S+:(\d+)[\s\"]", daemon.log()), "gRPC's port")[1])


def _take_varint(data, at):
    number = shift = 0
    while True:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return number, at


def parse(data):
    """A message's fields by number, each a list of integers or of bytes."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        tag, at = _take_varint(data, at)
        value, at = _take_varint(data, at)
        assert tag & 7 in (0, 2)
        if tag & 7 == 2:
            value, at = bytes(data[at : at + value]), at + value
        fields[tag >> 3].append(value)
    assert at == len(data)
    return fields


def parse_shape(packed):
    data, sizes, at = b"".join(packed), [], 0
    while at < len(data):
        size, at = _take_varint(data, at)
        sizes.append(size - (size >> 63 << 64))
    return sizes


def packed(numbers):
    return b"".join(varint(int(number)) for number in numbers)


def parameters_field(number, parameters):
    kinds = {bool: 1, int: 2, str: 3, np.uint64: 5}
    entries = [field(1, key) + field(2, field(kinds[type(value)], value)) for key, value in parameters.items()]
    return field(number, entries)


def input_field(name, datatype, shape, contents=None, **parameters):
    head = field(1, name) + field(2, datatype) + field(3, packed(shape))
    return field(5, head + parameters_field(4, parameters) + field(5, contents))


def output_field(name, **parameters):
    return field(6, field(1, name) + parameters_field(2, parameters))


def infer_request(model, inputs, version=None, request_id=None, **parameters):
    """With raw tensors. Further fields may be appended."""
    entries = [input_field(name, WIRE_NAMES[array.dtype.name], array.shape) for name, array in inputs.items()]
    head = field(1, model) + field(2, version) + field(3, request_id) + parameters_field(4, parameters)
    return b"".join([head, *entries, field(7, [array.tobytes() for array in inputs.values()])])


def outputs_of(response):
    """The tensors of a parsed ModelInferResponse, by name. BYTES stay raw."""
    outputs = {}
    for entry, raw in zip(map(parse, response[5]), response[6], strict=True):
        dtype = DTYPES.get(entry[2][0].decode())
        outputs[entry[1][0].decode()] = np.frombuffer(raw, dtype).reshape(parse_shape(entry[3])) if dtype else raw
    return outputs


def framed(message, compressed=False):
    return struct.pack(">BI", compressed, len(message)) + message


def call_headers(method, more=None):
    path = method if method.startswith("/") else SERVICE + method
    first = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
    return {**first, "content-type": "application/grpc", "te": "trailers", **(more or {})}


class Failed(Exception):
    """A call ended with a status other than OK, which is None if it was only reset. str() gives its message."""

    def __init__(self, headers):
        super().__init__(unquote(headers.get("grpc-message", ""), errors="strict"))
        self.headers, self.status = headers, int(headers["grpc-status"]) if "grpc-status" in headers else None


class Call(Stream):
    def send(self, message, end=False):
        self.write(framed(message), end)
        return self

    def _has_message(self):
        return len(self.data) >= 5 + int.from_bytes(self.data[1:5], "big")

    def receive(self):
        """The next message, parsed; or None once the call has ended well."""
        self.connection.read_until(lambda: self._has_message() or self.has_ended)
        if self._has_message():
            assert self.data[0] == 0
            end = 5 + int.from_bytes(self.data[1:5], "big")
            message, self.data[:end] = parse(self.data[5:end]), b""
            return message
        self.connection.streams.pop(self.id, None)
        if self.headers.get("grpc-status") != "0":
            raise Failed(self.headers)
        assert (self.headers[":status"], self.headers["content-type"], self.data) == ("200", "application/grpc", b"")
        return None

    def finish(self):
        """The one reply of a unary call."""
        (reply,) = iter(self.receive, None)
        return reply


class Channel(Connection):
    stream_type = Call

    def __init__(self, port, key=None, **options):
        super().__init__(port, **options)
        self.metadata = {"authorization": f"Bearer {key}"} if key else {}

    def begin(self, method, headers=None):
        return self.open(call_headers(method, {**self.metadata, **(headers or {})}))

    def call(self, method, message=b"", headers=None):
        return self.begin(method, headers).send(message, end=True).finish()

    def begin_infer(self, model, inputs, headers=None, **members):
        return self.begin("ModelInfer", headers).send(infer_request(model, inputs, **members), end=True)

    def infer(self, *arguments, **members):
        return outputs_of(self.begin_infer(*arguments, **members).finish())
