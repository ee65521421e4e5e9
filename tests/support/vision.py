"""What the tests of classify, detect and images as inputs share: pictures, small models and calls."""

import io
import json
import shutil
import struct
import zipfile
import zlib

import numpy as np
from support import tflite_writer
from support.daemon import HEADER_LENGTH, decode_reply, model_path, strict_json
from support.onnx_writer import Graph, field

SIDE = 8
PICTURE = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), np.uint8)
LABELS = ["red", "grün", "blue"]
# Corners in the 80 by 80 input, a score and a class.
BOXES = np.array([[[10, 20, 50, 60, 0.9, 2], [40, 0, 80, 40, 0.3, 0], [0, 0, 20, 20, 0.1, 1]]], np.float32)


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_of(width, height, depth, color_type, packed_rows, orientation=None):
    head = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0))
    if orientation:
        head += png_chunk(b"eXIf", b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + png_chunk(b"IDAT", packed_rows) + png_chunk(b"IEND", b"")


def png(pixels, orientation=None):
    """A file of RGB or RGBA pixels, [height, width, 3 or 4]."""
    rows = b"".join(b"\0" + row.tobytes() for row in np.asarray(pixels, np.uint8))
    height, width, channels = pixels.shape
    return png_of(width, height, 8, {3: 2, 4: 6}[channels], zlib.compress(rows, 1), orientation)


def plain(width, height, color=(9, 9, 9), orientation=None):
    return png(np.broadcast_to(np.uint8(color), (height, width, 3)), orientation)


def swatch(colour):
    return plain(16, 4, colour)


def vast(width, height):
    """Black, of one bit a pixel, so that it is quick to write and slow to decode."""
    return png_of(width, height, 1, 0, zlib.compress(bytes((1 + (width + 7) // 8) * height), 1))


def mirror_model(shape=("N", 3, SIDE, SIDE), dtype=np.float32, name="x"):
    """Gives back the tensor that an image became."""
    graph = Graph()
    graph.output(graph.node("Identity", graph.input(name, dtype, shape), outputs="y"))
    return graph.to_bytes()


def canned_graph(outputs, shape=(1, SIDE, SIDE, 3), dtype=np.uint8, finish=None, input_name="x"):
    """Gives the arrays in `outputs` for any image. `finish(graph, value)` may add nodes after each."""
    graph = Graph()
    pixels = graph.node("Cast", graph.input(input_name, dtype, shape), to=1)
    zero = graph.node("Mul", graph.node("ReduceMax", pixels, keepdims=0), np.float32(0))
    for name, array in outputs.items():
        value = graph.node("Add", np.float32(array), zero)
        graph.output(graph.node("Identity", finish(graph, value) if finish else value, outputs=name))
    return graph


def canned_model(*arguments, **options):
    return canned_graph(*arguments, **options).to_bytes()


def colour_model():
    """Its classes are the channels, and it gives `scores_of` the mean colour."""
    graph = Graph()
    pixels = graph.node("Cast", graph.input("pixels", np.uint8, ["N", SIDE, SIDE, 3]), to=1)
    mean = graph.node("ReduceMean", pixels, axes=[1, 2], keepdims=0)
    graph.output(graph.node("Softmax", graph.node("Div", mean, np.float32(100)), outputs="scores"))
    return graph.to_bytes()


def scores_of(colour):
    odds = np.exp(np.array(colour) / 100)
    return odds / odds.sum()


def box_model():
    """Finds BOXES in any image."""
    return canned_model({"boxes": BOXES}, (1, 80, 80, 3), input_name="pixels")


def with_properties(model, **properties):
    return model + field(14, [field(1, key) + field(2, str(value)) for key, value in properties.items()])


def tflite_with_metadata(model, output, mean=None, std=None, labels=None, packing=zipfile.ZIP_STORED):
    """Serialise a tflite_writer.Model as TFLite's metadata tools would leave it."""
    image = {4: [{0: ("B", 1), 1: {0: np.float32(mean), 1: np.float32(std)}}]} if mean else {}
    files = [{0: b"readme.txt", 2: ("b", 1)}, {0: b"names.txt", 2: ("b", 2)}]
    metadata = tflite_writer.flatbuffer({3: [{2: [image], 3: [{6: files} if labels else {}]}]})
    tree = model.tree(output)
    tree[6] = [{0: b"TFLITE_METADATA", 1: ("I", len(model.buffers))}]
    tree[4] = [*model.buffers, {0: metadata}]
    file = io.BytesIO(tflite_writer.flatbuffer(tree))
    with zipfile.ZipFile(file, "a") as archive:
        for name, content in {"readme.txt": "not\nthese\nlines", "names.txt": labels or ""}.items():
            archive.writestr(zipfile.ZipInfo(name), content, packing)
    return file.getvalue()


def tflite_mean_model(dtype=np.float32, ending=None, scale=None, zero_point=0, **metadata):
    """Scores three classes by the means of red, green and blue, and ends with that operator."""
    model = tflite_writer.Model()
    x = model.input(np.zeros((1, SIDE, SIDE, 3), dtype), name="x", scale=scale, zero_point=zero_point)
    y = tflite_writer.Tensor(np.zeros((1, 3), dtype), scale, zero_point)
    model.add("MEAN", [x, np.int32([1, 2])], y, keep_dims=False)
    if ending:
        unit = (1 / 256, np.iinfo(dtype).min) if scale else ()
        options = {"beta": 1.0} if ending == "SOFTMAX" else {}
        y = model.add(ending, [y], tflite_writer.Tensor(y.array, *unit), **options)
    return tflite_with_metadata(model, y, **metadata)


def form(*parts, boundary="b0undary"):
    """The body and headers of an upload. A part is its Content-Disposition's parameters, and its bytes."""
    pieces = [
        f"--{boundary}\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode() + content + b"\r\n"
        for names, content in parts
    ]
    body = b"".join(pieces) + f"--{boundary}--\r\n".encode()
    return body, {"Content-Type": f'multipart/form-data; boundary="{boundary}"'}


def ask(client, model, route, image=None, headers=None):
    body = png(PICTURE) if image is None else image
    return strict_json(client.send("POST", f"{model_path(model)}/{route}", body, headers)[0])


def encode_images(images, name="x", shape=None, **members):
    """The body and headers of an infer request whose input is BYTES."""
    raw = b"".join(struct.pack("<I", len(image)) + image for image in images)
    entry = {"name": name, "datatype": "BYTES", "shape": shape or [len(images)]}
    head = json.dumps({"inputs": [{**entry, "parameters": {"binary_data_size": len(raw)}}], **members}).encode()
    return head + raw, {HEADER_LENGTH: str(len(head))}


def infer_images(client, model, images, output="y", **options):
    reply = client.send("POST", f"{model_path(model)}/infer", *encode_images(images, **options))
    return decode_reply(*reply)[1][output]


def install(daemon, name, model, files=None, image=None):
    """Load a model with only these files beside its versions, and `image` for its setting."""
    folder = daemon.repository / name
    shutil.rmtree(folder, ignore_errors=True)
    daemon.add(name, model)
    files = {**(files or {}), **({} if image is None else {"inferd.json": {"image": image}})}
    for file, content in files.items():
        text = json.dumps(content) if isinstance(content, dict) else content
        (folder / file).write_bytes(text.encode() if isinstance(text, str) else text)
    daemon.client.load(name)


def load_swatch_models(daemon):
    """As "colours" and "boxes", with labels, and "bare" without."""
    files = {"labels.txt": "\n".join(LABELS)}
    install(daemon, "colours", colour_model(), files, {"fit": "stretch"})
    install(daemon, "boxes", box_model(), files, {"fit": "stretch", "boxes": "yolov10"})
    daemon.load("bare", colour_model())
