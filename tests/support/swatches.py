"""PNG files of one colour, and small models whose answers to them are known."""

import json
import struct
import zlib

import numpy as np
from support.onnx_writer import Graph

LABELS = ["red", "grün", "blue"]
# Corners in the 80 by 80 input, a score and a class.
BOXES = np.array([[[10, 20, 50, 60, 0.9, 2], [40, 0, 80, 40, 0.3, 0], [0, 0, 20, 20, 0.1, 1]]], np.float32)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def swatch(colour, width=16, height=4):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    pixels = png_chunk(b"IDAT", zlib.compress((b"\0" + bytes(colour) * width) * height, 1))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + png_chunk(b"IEND", b"")


def scores_of(colour):
    odds = np.exp(np.array(colour) / 100)
    return odds / odds.sum()


def mean_colour(graph, rows, side):
    pixels = graph.node("Cast", graph.input("pixels", np.uint8, [rows, side, side, 3]), to=1)
    return graph.node("ReduceMean", pixels, axes=[1, 2], keepdims=0)


def colour_model():
    """Its classes are the channels, and it gives `scores_of` the mean colour."""
    graph = Graph()
    graph.output(
        graph.node("Softmax", graph.node("Div", mean_colour(graph, "N", 8), np.float32(100)), outputs="scores")
    )
    return graph.to_bytes()


def box_model():
    """Finds BOXES in any image."""
    graph = Graph()
    zero = graph.node("Min", graph.node("ReduceMin", mean_colour(graph, 1, 80)), np.float32(0))
    graph.output(graph.node("Add", zero, BOXES, outputs="boxes"))
    return graph.to_bytes()


def load_swatch_models(daemon):
    """As "colours" and "boxes", with labels, and "bare" without."""
    for name, model, recipe in (("colours", colour_model(), {}), ("boxes", box_model(), {"boxes": "yolov10"})):
        folder = daemon.add(name, model).parents[1]
        (folder / "labels.txt").write_text("\n".join(LABELS), encoding="utf-8")
        (folder / "inferd.json").write_text(json.dumps({"image": {"fit": "stretch", **recipe}}))
        daemon.client.load(name)
    daemon.load("bare", colour_model())
