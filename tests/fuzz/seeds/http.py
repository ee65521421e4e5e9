import gzip

import numpy as np
from support.daemon import encode_request
from support.serving import rows
from support.vision import encode_images, form, plain


def post(path, body=b"", headers=None):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", *(": ".join(pair) for pair in (headers or {}).items())]
    return "\r\n".join([*lines, "Content-Length: ?", "", ""]).encode() + body


def seeds():
    model_routes = ["", "/ready", "/versions/1/stats", "/config"]
    for path in ["/v2", "/v2/health/live", "/metrics", *(f"/v2/models/double{route}" for route in model_routes)]:
        yield f"GET {path} HTTP/1.1\r\nHost: localhost:80\r\nOrigin: http://localhost\r\nAccept: */*\r\n\r\n" * 2
    tokens = {name: np.ones((2, 3), np.int64) for name in ("input_ids", "attention_mask")}
    for binary in (False, True):
        yield post("/v2/models/double/infer", *encode_request(rows(1, 2), binary, id="a"))
        yield post("/v2/models/double/infer_stream", *encode_request(rows(1, 2), binary))
        yield post("/v2/models/found/versions/1/infer", *encode_request(rows(1), binary, outputs=[{"name": "y"}]))
        yield post("/v2/models/tokens/infer", *encode_request(tokens, binary))
    yield post("/v1/models/double/versions/1:predict", b'{"instances": [{"x": [1, 2, 3, NaN]}]}')
    yield post("/v1/models/double:predict", b'{"inputs": [{"b64": "AAAA"}]}')
    for path in ["/", "/v1/models/double", "/v1/models/tokens/metadata"]:
        yield f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"
    body, headers = encode_request(rows(1, 2), outputs=[{"name": "y", "parameters": {"classification": 2}}])
    yield post("/v2/models/double/infer", body, {**headers, "Accept-Encoding": "deflate;q=0.5, gzip"})
    yield post("/v2/models/double/infer", gzip.compress(body, mtime=0), {**headers, "Content-Encoding": "gzip"})
    yield post("/v2/models/double/infer", bytes(32), dict.fromkeys(headers, "0"))
    yield post("/v2/systemsharedmemory/region/r/register", b'{"key": "/absent", "offset": 0, "byte_size": 8}')
    yield post("/v2/models/colours/classify?top=2", plain(3, 2))
    yield post("/v2/models/colours/detect?threshold=0.5", plain(3, 2))
    yield post("/v2/models/colours/classify", *form(('name="f"; filename="a.png"', plain(3, 2))))
    yield post("/v2/models/colours/infer", *encode_images([plain(3, 2), plain(1, 9)]))
    yield post("/v2/cudasharedmemory/unregister")
    yield post("/v2/repository/index", b'{"ready": true}', {"Authorization": "Bearer a", "Expect": "100-continue"})
    yield post("/v2/repository/models/a%20b/load", b'{"parameters": {}}')
    chunks = b"2\r\n{}\r\n0\r\n\r\n"
    yield post("/v2/repository/index", chunks).replace(b"Content-Length: ?", b"Transfer-Encoding: chunked")
