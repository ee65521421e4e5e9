import struct


def exif(order, orientation):
    """`order` is struct's < or >."""
    entries = struct.pack(f"{order}HHII", 0x100, 4, 1, 9) + struct.pack(f"{order}HHIHH", 0x112, 3, 1, orientation, 0)
    return {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, 2) + entries + bytes(4)


def seeds():
    for order in "<>":
        yield exif(order, 6)
        yield b"Exif\0\0" + exif(order, 3)
