"""A client of the socket protocol, written from the manual and sharing no code with the daemon."""

import fcntl
import itertools
import mmap
import os
import socket
import struct
from dataclasses import dataclass

import numpy as np
from support.daemon import PATIENCE_S

HELLO, ERROR, INFER, CANCEL, ADD_REGION, DROP_REGION, LIST, METADATA, STATUS, LOAD, UNLOAD = range(1, 12)
CLASSIFY, DETECT = 12, 13
STREAM, MORE = 1, 2
NUMBERS = "protocol max_frame_bytes max_in_flight code model_version timeout_us priority feed first_row rows"
NUMBERS += " total_rows region ready top threshold_ppm width height"
NUMBERS = dict(zip(NUMBERS.split(), itertools.count(1)))
TEXTS = dict(zip(["software", "message", "model", "platform", "json", "key"], itertools.count(256)))
NAMES = {tag: name for name, tag in {**NUMBERS, **TEXTS}.items()}
INPUT, OUTPUT, ENTRY, IMAGE, FINDING = range(512, 517)
DTYPES = [None, "bool", *(f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64))]
DTYPES += ["float16", "float32", "float64"]
CODES = "ok invalid unsupported not_found too_large unavailable no_memory deadline cancelled io internal replaced"
CODES += " unauthenticated forbidden unsupported_media"
HEADER, TENSOR = struct.Struct("<QIHHQ"), struct.Struct("<BBHIQQ")


def padded(data, multiple):
    return data + bytes(-len(data) % multiple)


def field(tag, value, required=False):
    return padded(struct.pack("<HHI", tag, required, len(value)) + value, 8)


@dataclass
class Tensor:
    name: str
    dtype: str = None
    shape: tuple = ()
    region: int = 0
    offset: int = 0
    size: int = 0

    def field(self, tag):
        fixed = TENSOR.pack(DTYPES.index(self.dtype), len(self.shape), 0, self.region, self.offset, self.size)
        return field(tag, fixed + struct.pack(f"<{len(self.shape)}q", *self.shape) + self.name.encode() + b"\0")

    @classmethod
    def parse(cls, value):
        dtype, rank, _, region, offset, size = TENSOR.unpack_from(value)
        shape = None if rank == 255 else struct.unpack_from(f"<{rank}q", value, TENSOR.size)
        name = value[TENSOR.size + 8 * len(shape or ()) :].split(b"\0")[0].decode()
        return cls(name, DTYPES[dtype], shape, region, offset, size)

    def within(self, memory):
        return np.frombuffer(bytes(memory[self.offset : self.offset + self.size]), self.dtype).reshape(self.shape)


def frame(kind, call_id, *records, flags=0, data=b"", **fields):
    """`records` are fields that are already encoded."""
    for name, value in fields.items():
        is_number = name in NUMBERS
        records += (
            field(NUMBERS[name], struct.pack("<Q", value)) if is_number else field(TEXTS[name], value.encode() + b"\0"),
        )
    head = padded(bytes(HEADER.size) + b"".join(records), 64)
    data = padded(data, 64)
    return HEADER.pack(len(head) + len(data), len(head), kind, flags, call_id) + head[HEADER.size :] + data


def infer_frame(call_id, model, inputs, outputs=(), **fields):
    """An input is an array, or a Tensor that says where it is."""
    records, data = [], b""
    for name, tensor in inputs.items():
        if not isinstance(tensor, Tensor):
            array, tensor = tensor, Tensor(name, tensor.dtype.name, tensor.shape, 0, len(data), tensor.nbytes)
            data += padded(array.tobytes(), 64)
        records.append(tensor.field(INPUT))
    return frame(
        INFER, call_id, *records, *(output.field(OUTPUT) for output in outputs), data=data, model=model, **fields
    )


def image_frame(kind, call_id, model, file, *records, name="", **fields):
    image = Tensor(name, "uint8", (len(file),), size=len(file))
    return frame(kind, call_id, image.field(IMAGE), *records, data=file, model=model, **fields)


class Reply:
    """A frame, with its numbers and texts as attributes."""

    def __init__(self, whole):
        _, head_size, self.type, self.flags, self.id = HEADER.unpack_from(whole)
        vars(self).update(dict.fromkeys(NUMBERS, 0))
        self.inputs, self.outputs, self.entries, self.data = {}, {}, [], whole[head_size:]
        self.findings = []
        at = HEADER.size
        while at < head_size:
            tag, _, length = struct.unpack_from("<HHI", whole, at)
            if tag == 0:
                break
            self.keep(tag, whole[at + 8 : at + 8 + length])
            at += 8 + length + -length % 8
        self.error = CODES.split()[self.code] if self.type == ERROR else None

    def keep(self, tag, value):
        if tag in NAMES:
            setattr(self, NAMES[tag], struct.unpack_from("<Q", value)[0] if tag < 256 else value[:-1].decode())
        elif tag in (INPUT, OUTPUT):
            tensor = Tensor.parse(value)
            (self.inputs if tag == INPUT else self.outputs)[tensor.name] = tensor
        elif tag == FINDING:
            index, score, *box = struct.unpack_from("<Q5f", value)
            self.findings.append((index, value[28:].split(b"\0")[0].decode(), score, box))
        elif tag == ENTRY:
            name, state, reason = value[8:].decode().split("\0")[:3]
            self.entries.append((name, struct.unpack_from("<Q", value)[0], state, reason))

    def __getitem__(self, name):
        assert not self.error, self.message
        assert self.outputs[name].region == 0 and self.outputs[name].offset % 64 == 0
        return self.outputs[name].within(self.data)


class Connection:
    """`address` is a path, or a port of the loopback interface."""

    def __init__(self, address, greets=True):
        is_tcp = isinstance(address, int)
        self.socket = socket.socket(socket.AF_INET if is_tcp else socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_S)
        self.socket.connect(("127.0.0.1", address) if is_tcp else str(address))
        self.ids = itertools.count(1)
        self.hello = self.call(HELLO, protocol=1) if greets else None

    def send(self, data, descriptors=()):
        sent = socket.send_fds(self.socket, [data], descriptors) if descriptors else 0
        self.socket.sendall(data[sent:])

    def read_exactly(self, size):
        data = bytearray()
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data))):
                raise EOFError
            data += more
        return bytes(data)

    def read_bytes(self):
        header = self.read_exactly(HEADER.size)
        return header + self.read_exactly(HEADER.unpack(header)[0] - HEADER.size)

    def read(self):
        return Reply(self.read_bytes())

    def call(self, kind, *records, descriptors=(), **fields):
        call_id = next(self.ids)
        self.send(frame(kind, call_id, *records, **fields), descriptors)
        return self.read()

    def begin_infer(self, *arguments, **fields):
        call_id = next(self.ids)
        self.send(infer_frame(call_id, *arguments, **fields))
        return call_id

    def infer(self, *arguments, **fields):
        call_id = self.begin_infer(*arguments, **fields)
        reply = self.read()
        assert reply.id == call_id, vars(reply)
        return reply

    def share(self, number, size):
        """Add a region, and return its memory."""
        descriptor = sealed_memfd(size)
        try:
            reply = self.call(ADD_REGION, region=number, descriptors=[descriptor])
            assert not reply.error, reply.message
            return mmap.mmap(descriptor, size)
        finally:
            os.close(descriptor)

    def close(self):
        self.socket.close()


def sealed_memfd(size, seals=fcntl.F_SEAL_SHRINK, content=b""):
    descriptor = os.memfd_create("inferd-test", os.MFD_ALLOW_SEALING)
    os.write(descriptor, content)
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals)
    return descriptor
