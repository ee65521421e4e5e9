#!/usr/bin/env python3
"""Label photos with an ImageNet classifier, through curl and through ONNX Runtime, and compare.

The model takes FP32 [1,3,224,224]. Needs curl, numpy, onnxruntime and pillow.
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from peers import import_onnx_runtime
from served import command_line, model_file, serve

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
TOLERANCE = 1e-4


def read_photo(path: Path) -> NDArray[np.float32]:
    photo = ImageOps.fit(Image.open(path).convert("RGB"), (224, 224), Image.Resampling.BICUBIC)
    pixels: NDArray[np.float32] = ((np.asarray(photo) / 255 - MEAN) / DEVIATION).astype(np.float32)
    return pixels.transpose(2, 0, 1)[None].copy()


def ask_with_curl(port: int, name: str, pixels: NDArray[np.float32]) -> NDArray[np.float64]:
    request = {"inputs": [{"name": name, "datatype": "FP32", "shape": pixels.shape, "data": pixels.tolist()}]}
    command = ["curl", "-sS", "--fail", "--data-binary", "@-", f"http://127.0.0.1:{port}/v2/models/model/infer"]
    reply = subprocess.run(command, input=json.dumps(request), text=True, stdout=subprocess.PIPE, check=True)
    return np.array(json.loads(reply.stdout)["outputs"][0]["data"])


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", nargs="+", type=Path)
    arguments = parser.parse_args()

    peer = import_onnx_runtime().InferenceSession(model_file(arguments.model), providers=["CPUExecutionProvider"])
    name, agree = peer.get_inputs()[0].name, True
    with serve(arguments.inferd, model_file(arguments.model)) as client:
        for path in arguments.photos:
            pixels = read_photo(path)
            got, want = ask_with_curl(client.port, name, pixels), peer.run(None, {name: pixels})[0].ravel()
            ours, theirs = (np.argsort(-scores)[:5].tolist() for scores in (got, want))
            error = np.linalg.norm(got - want) / np.linalg.norm(want)
            print(f"{path.name}: inferd {ours}, ONNX Runtime {theirs}, relative error {error:.1e}")
            agree &= ours == theirs and bool(error <= TOLERANCE)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
