#!/usr/bin/env python3
"""Time a photo's way to its label: through inferd's classify route, and through Pillow with ONNX Runtime.

The model is an ImageNet classifier that takes FP32 [N,3,224,224]. Both sides start from the file's bytes,
resize the shorter edge to 256, and take the centre. inferd's time is the whole HTTP round trip. The usual
Pillow code decodes every pixel; a second row shows it with draft(), which has libjpeg decode at a reduced
scale. The contenders take turns, once their answers agree.

Needs numpy, onnxruntime and pillow. Run it when the machine has nothing else to do.
"""

from __future__ import annotations

import io
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from peers import import_onnx_runtime
from race import PAUSE_S
from served import Client, command_line, model_file, serve

EDGE, SIDE = 256, 224
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406], "f4"), np.array([0.229, 0.224, 0.225], "f4")
RECIPE = {"resize": EDGE, "width": SIDE, "height": SIDE, "filter": "bilinear", "activation": "softmax"}
VALUES = {"range": [0, 1], "mean": MEAN.tolist(), "std": DEVIATION.tolist()}
TOLERANCE = 0.02  # of a probability
RUNS_PER_ROUND = 3

Scores = dict[int, float]  # the best classes, in order


def classify_with_inferd(client: Client, file: bytes) -> Scores:
    reply, _ = client.call("/classify?top=5", (file, {}))
    return {found["index"]: found["score"] for found in json.loads(reply)["predictions"]}


def classify_with_pillow(session: Any, file: bytes, drafts: bool) -> Scores:
    photo: Image.Image = Image.open(io.BytesIO(file))
    if drafts:
        photo.draft("RGB", (EDGE, EDGE))
    ImageOps.exif_transpose(photo, in_place=True)
    if photo.mode != "RGB":
        photo = photo.convert("RGB")
    width, height = (EDGE * side // min(photo.size) for side in photo.size)
    left, top = (width - SIDE) // 2, (height - SIDE) // 2
    photo = photo.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + SIDE, top + SIDE))
    pixels = (np.asarray(photo, "f4") / 255 - MEAN) / DEVIATION
    logits = session.run(None, {session.get_inputs()[0].name: pixels.transpose(2, 0, 1)[None]})[0].ravel()
    odds = np.exp(logits - logits.max())
    scores = odds / odds.sum()
    return {int(index): float(scores[index]) for index in np.argsort(-scores)[:10]}


def check_agreement(ours: Scores, theirs: Scores) -> None:
    error = max(abs(score - theirs.get(index, np.inf)) for index, score in ours.items())
    if next(iter(ours)) != next(iter(theirs)) or not error <= TOLERANCE:
        raise SystemExit(f"the answers differ: inferd has {ours}, and Pillow with ONNX Runtime {theirs}")
    print(f"Both say class {next(iter(ours))}, and the best five scores differ by at most {error:.4f}.\n")


def take_turns(contenders: dict[str, Callable[[], Scores]], rounds: int) -> dict[str, list[float]]:
    """Return each one's times, in milliseconds."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, classify in contenders.items():
            time.sleep(PAUSE_S)
            for _ in range(RUNS_PER_ROUND):
                start = time.perf_counter()
                classify()
                times[name].append(1e3 * (time.perf_counter() - start))
    return times


def print_photo(inferd: Path, path: Path, photo: Path, threads: int, rounds: int) -> None:
    model, file = model_file(path), photo.read_bytes()
    onnxruntime = import_onnx_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    peer = f"Pillow {version('pillow')} and ONNX Runtime {version('onnxruntime')}"
    with serve(inferd, model, ["--threads", str(threads)], {"image": RECIPE | VALUES}) as client:
        contenders: dict[str, Callable[[], Scores]] = {
            "inferd, over HTTP": lambda: classify_with_inferd(client, file),
            peer: lambda: classify_with_pillow(session, file, drafts=False),
            "The same, with `draft()`": lambda: classify_with_pillow(session, file, drafts=True),
        }
        ours, usual, _ = (classify() for classify in contenders.values())
        check_agreement(ours, usual)
        times = take_turns(contenders, rounds)

    width, height = Image.open(photo).size
    print(
        f"| {width}x{height} in {len(file) / 1e6:.1f} MB, {threads} threads | Best, ms | Median, ms | inferd's lead |"
    )
    print("|---|---|---|---|")
    our_median = statistics.median(next(iter(times.values())))
    for name, taken in times.items():
        median = statistics.median(taken)
        print(f"| {name} | {min(taken):.1f} | {median:.1f} | {median / our_median:.2f} |")


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("model", type=Path, help="a model file, or a folder that holds one")
    parser.add_argument("photo", type=Path, help="a camera's JPEG")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    print_photo(arguments.inferd, arguments.model, arguments.photo, arguments.threads, arguments.rounds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
