import gzip
import random
import zlib


def seeds():
    noise = random.Random(1).randbytes(5000)
    for plain in (b"", b'{"inputs": []}', bytes(1 << 18), bytes(1 << 19), noise, noise + bytes(150_000) + noise):
        yield gzip.compress(plain, mtime=0)
        yield zlib.compress(plain)
        yield zlib.compress(plain)[2:-4]
    yield gzip.compress(b"two", mtime=0) * 2
    yield "br, gzip ; q=0.25, deflate;Q=1.0, identity;q=0, *"
