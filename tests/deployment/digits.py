"""Asking the example model about the example image, which shows a 2."""

import json
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "examples" / "digits" / "digits.onnx"
_ENTRY = json.loads(MODEL.with_name("request.json").read_text())["inputs"][0]
IMAGE = {_ENTRY["name"]: np.array(_ENTRY["data"], np.float32).reshape(_ENTRY["shape"])}


def ask(client, images=1):
    (scores,) = client.infer("digits", {name: image.repeat(images, 0) for name, image in IMAGE.items()}).values()
    assert scores.argmax(1).tolist() == [2] * images, scores
    return True


def ask_and_hang_up(client):
    try:
        return ask(client)
    finally:
        client.close()
