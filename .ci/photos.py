"""Usage: photos.py INFERD CASES

Send the photos of CASES/images to the published classifier and detector of CASES/real. Each model is served twice:
beside its labels.txt, and alone, with the labels that its file carries.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.daemon import Daemon
from support.vision import ask

CLASSIFIER, DETECTOR = "mobilenet_v2_uint8", "ssd_mobilenet_v1_uint8"
SCORE_TOLERANCE = 12 / 256  # the classifier's own case allows as much
CAT = {"left": 47, "top": 37, "right": 364, "bottom": 341}  # model-labelled, from a look at the photo


def area(box: dict[str, Any]) -> float:
    return float(max(box["right"] - box["left"], 0) * max(box["bottom"] - box["top"], 0))


def overlap(a: dict[str, Any], b: dict[str, Any]) -> float:
    shared = area({side: (max if side in ("left", "top") else min)(a[side], b[side]) for side in a})
    return shared / (area(a) + area(b) - shared)


def report(is_right: bool, model: str, photo: str, best: dict[str, Any]) -> bool:
    print("ok  " if is_right else "FAIL", model, photo, best)
    return is_right


def check_labels(daemon: Daemon, model: str, images: Path) -> list[bool]:
    listed = re.findall(r"^\| `(.+?)` \| \S+ \| (\d+) \| (.+?) \| (\d+) \|", (images / "README.md").read_text(), re.M)
    if not listed:
        sys.exit(f"{images}/README.md lists no photos")
    results = []
    for photo, index, label, score in listed:
        best = ask(daemon.client, model, "classify", (images / photo).read_bytes())["predictions"][0]
        is_near = abs(best["score"] - int(score) / 256) <= SCORE_TOLERANCE
        results.append(report((best["index"], best["label"]) == (int(index), label) and is_near, model, photo, best))
    return results


def check_cat(daemon: Daemon, model: str, images: Path) -> bool:
    best = ask(daemon.client, model, "detect", (images / "cat.png").read_bytes())["detections"][0]
    return report(best["label"] == "cat" and overlap(best["box"], CAT) > 0.8, model, "cat.png", best)


def main() -> None:
    os.environ["INFERD"], cases = sys.argv[1], Path(sys.argv[2])
    results = []
    with tempfile.TemporaryDirectory() as folder:
        files = [cases / "real" / name / "model.tflite" for name in (CLASSIFIER, DETECTOR)]
        alone = [shutil.copy(file, f"{folder}/{file.parent.name}_alone.tflite") for file in files]
        with Daemon(*files, *alone, repository=False) as daemon:
            for suffix in ("", "_alone"):
                results += check_labels(daemon, CLASSIFIER + suffix, cases / "images")
                results.append(check_cat(daemon, DETECTOR + suffix, cases / "images"))
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
