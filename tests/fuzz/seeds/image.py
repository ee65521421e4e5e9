import struct
import zlib

from fuzz.seeds.exif import exif
from support.photos import PHOTOS
from support.vision import png_chunk


def png(color_type, bits, is_interlaced, *chunks):
    """It has zeros enough for any header, so that a changed one still reads."""
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", 11, 70, bits, color_type, 0, 0, is_interlaced))
    pixels = png_chunk(b"IDAT", zlib.compress(bytes(20000)))
    return b"\x89PNG\r\n\x1a\n" + header + b"".join(chunks) + pixels + png_chunk(b"IEND", b"")


def seeds():
    yield from PHOTOS.values()
    yield png(2, 8, False, png_chunk(b"eXIf", exif(">", 7)))
    yield png(3, 2, True, png_chunk(b"PLTE", bytes(range(12))), png_chunk(b"tRNS", b"\0"))
    yield png(4, 16, True, png_chunk(b"zTXt", b"a\0\0" + zlib.compress(b"b")))
