"""A small HTTP/2 client, written from RFC 9113 and RFC 7541. It reads only when it is asked to wait for something."""

import socket
import ssl
import struct

from support.daemon import PATIENCE_S

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(10)
END_STREAM, ACK, END_HEADERS, PADDED = 1, 1, 4, 8
TABLE_SIZE, MAX_STREAMS, INITIAL_WINDOW, MAX_FRAME = 1, 3, 4, 5
REFUSED_STREAM, CANCEL = 7, 8
FIRST_WINDOW, LARGEST_WINDOW = 65535, 2**31 - 1

# What a reply can use of the static table. We ask for no dynamic one.
_STATIC = {8: (":status", "200"), 14: (":status", "500"), 31: ("content-type", "")}
# The Huffman code is canonical, so the lengths give it. These cover printable ASCII.
_SYMBOLS = {
    5: "012aceiost", 6: " %-./3456789=A_bdfghlmnpru", 7: ":BCDEFGHIJKLMNOPQRSTUVWYjkqvwxyz", 8: "&*,;XZ",
    10: '!"()?', 11: "'+|", 12: "#>", 13: "\0$@[]~", 14: "^}", 15: "<`{", 19: "\\",
}  # fmt: skip


def _huffman_codes():
    codes, code = {}, 0
    for length in range(5, 20):
        for symbol in _SYMBOLS.get(length, ""):
            codes[f"{code:0{length}b}"] = symbol
            code += 1
        code <<= 1
    return codes


_CODES = _huffman_codes()


def _take_integer(rest, bits):
    number = rest.pop(0) & (1 << bits) - 1
    more, shift = number == (1 << bits) - 1, 0
    while more:
        byte = rest.pop(0)
        number, shift, more = number + ((byte & 127) << shift), shift + 7, byte > 127
    return number


def _take_string(rest):
    is_coded, size = rest[0] > 127, _take_integer(rest, 7)
    data, rest[:size] = bytes(rest[:size]), b""
    if not is_coded:
        return data.decode("ascii")
    text = bits = ""
    for bit in "".join(f"{byte:08b}" for byte in data):
        bits += bit
        if bits in _CODES:
            text, bits = text + _CODES[bits], ""
    assert len(bits) < 8 and "0" not in bits, "a header that is not printable ASCII"
    return text


def decode_headers(block):
    rest, headers = bytearray(block), {}
    while rest:
        if rest[0] & 0x80:
            name, value = _STATIC[_take_integer(rest, 7)]
        elif rest[0] >> 5 == 1:
            _take_integer(rest, 5)
            continue
        else:
            index = _take_integer(rest, 6 if rest[0] & 0x40 else 4)
            name = _STATIC[index][0] if index else _take_string(rest)
            value = _take_string(rest)
        headers[name] = value
    return headers


def _string(text):
    data = text.encode()
    if len(data) < 127:
        return bytes([len(data)]) + data
    out, rest = bytearray([127]), len(data) - 127
    while rest > 127:
        out.append(rest & 127 | 128)
        rest >>= 7
    return bytes([*out, rest]) + data


def encode_headers(headers):
    return b"".join(b"\0" + _string(name) + _string(value) for name, value in headers.items())


def frame(kind, flags, stream_id, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream_id) + payload


def greeting(stream_window=LARGEST_WINDOW, max_frame=16384):
    settings = struct.pack(">HIHIHI", TABLE_SIZE, 0, INITIAL_WINDOW, stream_window, MAX_FRAME, max_frame)
    widening = struct.pack(">I", LARGEST_WINDOW - FIRST_WINDOW)
    return PREFACE + frame(SETTINGS, 0, 0, settings) + frame(WINDOW_UPDATE, 0, 0, widening)


class Stream:
    """`headers` joins the headers and the trailers. `reset` is the code of the server's RST_STREAM, if one came."""

    def __init__(self, connection, number):
        self.connection, self.id = connection, number
        self.window = connection.settings[INITIAL_WINDOW]
        self.headers, self.data, self.has_ended, self.reset = {}, bytearray(), False, None

    def offer(self, data, end=False):
        """Send what the windows allow, and return the rest."""
        connection, data = self.connection, memoryview(data)
        while True:
            size = min(len(data), self.window, connection.window, connection.frame_bytes)
            is_last = size == len(data)
            if size or (is_last and end):
                connection.send(frame(DATA, END_STREAM if end and is_last else 0, self.id, data[:size]))
            self.window, connection.window, data = self.window - size, connection.window - size, data[size:]
            if is_last or not size:
                return data

    def write(self, data, end=False):
        while not self.has_ended and (data := self.offer(data, end)):
            self.connection.read_frame()

    def allow(self, size):
        self.connection.send(frame(WINDOW_UPDATE, 0, self.id, struct.pack(">I", size)))

    def cancel(self):
        self.connection.send(frame(RST_STREAM, 0, self.id, struct.pack(">I", CANCEL)))


class Connection:
    """With a small `stream_window`, replies wait for Stream.allow. `tls` is an ssl.SSLContext."""

    stream_type = Stream

    def __init__(self, port, tls=None, stream_window=LARGEST_WINDOW, max_frame=16384):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.reader = self.socket.makefile("rb")
        self.settings, self.streams, self.goaways = {}, {}, []  # of the last stream and the code
        self.window, self.next_id, self.pongs, self.taken_bytes = FIRST_WINDOW, 1, 0, 0
        try:
            self.send(greeting(stream_window, max_frame))
            self.read_until(lambda: self.settings)
        except BaseException:
            self.close()
            raise
        self.frame_bytes = self.settings[MAX_FRAME]

    def send(self, data):
        self.socket.sendall(data)

    def open(self, headers):
        stream = self.streams[self.next_id] = self.stream_type(self, self.next_id)
        self.next_id += 2
        self.send(frame(HEADERS, END_HEADERS, stream.id, encode_headers(headers)))
        return stream

    def _read(self, size):
        data = self.reader.read(size)
        if len(data) < size:
            raise ConnectionResetError("the server closed the connection")
        return data

    def read_frame(self):
        head = self._read(9)
        kind, flags, number = struct.unpack(">BBI", head[3:])
        payload = self._read(int.from_bytes(head[:3], "big"))
        if number:
            self._take_stream_frame(self.streams.get(number) or Stream(self, number), kind, flags, payload)
        elif kind == SETTINGS and not flags & ACK:
            self.settings.update(struct.iter_unpack(">HI", payload))
            self.send(frame(SETTINGS, ACK, 0))
        elif kind == PING and flags & ACK:
            self.pongs += 1
        elif kind == PING:
            self.send(frame(PING, ACK, 0, payload))
        elif kind == WINDOW_UPDATE:
            self.window += int.from_bytes(payload, "big")
        elif kind == GOAWAY:
            self.goaways.append(struct.unpack(">II", payload[:8]))

    def _take_stream_frame(self, stream, kind, flags, payload):
        assert not stream.has_ended or kind in (RST_STREAM, WINDOW_UPDATE), "a frame after the trailers"
        if kind == DATA:
            stream.data += payload
            self._note_data(len(payload))
        elif kind == HEADERS:
            stream.headers.update(decode_headers(payload))
        elif kind == WINDOW_UPDATE:
            stream.window += int.from_bytes(payload, "big")
        elif kind == RST_STREAM:
            stream.reset = int.from_bytes(payload, "big")
        stream.has_ended |= kind == RST_STREAM or (kind in (DATA, HEADERS) and bool(flags & END_STREAM))

    def _note_data(self, size):
        self.taken_bytes += size
        if self.taken_bytes > LARGEST_WINDOW // 2:
            self.send(frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", self.taken_bytes)))
            self.taken_bytes = 0

    def read_until(self, condition):
        while not condition():
            self.read_frame()

    def ping(self):
        """By its end the server has read all that was sent before."""
        wanted = self.pongs + 1
        self.send(frame(PING, 0, 0, bytes(8)))
        self.read_until(lambda: self.pongs >= wanted)

    def await_close(self):
        try:
            self.read_until(lambda: False)
        except (ConnectionError, ssl.SSLError):
            self.close()

    def close(self):
        self.reader.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
