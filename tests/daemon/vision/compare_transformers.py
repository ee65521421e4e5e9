#!/usr/bin/env python3
"""Compare inferd with transformers. Needs torch, torchvision, transformers and Pillow, and $INFERD.

compare_transformers.py PHOTO_FOLDER MODEL_FOLDER...
    Each folder holds a Hugging Face classifier and its export, model.onnx. classify must give the pipeline's top five
    within 0.02, for each photo as it is and enlarged to a JPEG of 12 megapixels.
compare_transformers.py PHOTO_FOLDER
    For each processor class that inferd follows, the tensor must be that of transformers.
"""

import io
import json
import sys
from pathlib import Path

import numpy as np
import transformers
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from support.daemon import Daemon
from support.vision import ask, infer_images, install, mirror_model

SCORE_TOLERANCE = 0.02
MEAN_LEVELS = 0.5  # of 255: the two round differently as they resize
PROCESSORS = """Beit Bit CLIP ChineseCLIP ConvNext DINOv3ViT DeiT EfficientNet Levit MobileNetV1 MobileNetV2 MobileViT
PoolFormer Pvt Segformer Siglip ViT"""
VARIATIONS = [
    {},
    {"size": 200, "crop_size": 160},
    {"size": 200, "crop_size": 160, "do_center_crop": True, "resample": 2, "crop_pct": 0.8, "image_std": [1, 2, 3]},
]


def encode(image, *arguments, **options):
    file = io.BytesIO()
    image.save(file, *arguments, **options)
    return file.getvalue()


def enlarged(content):
    image = Image.open(io.BytesIO(content)).convert("RGB")
    factor = (12e6 / (image.width * image.height)) ** 0.5
    return encode(image.resize([round(side * factor) for side in image.size], Image.LANCZOS), "JPEG", quality=92)


def compare_scores(folder, photos):
    pipeline = transformers.pipeline("image-classification", folder, device="cpu")
    photos = {**photos, **{f"{name} at 12 megapixels": enlarged(content) for name, content in photos.items()}}
    with Daemon(folder / "model.onnx", repository=False) as daemon:
        for name, content in photos.items():
            wanted = pipeline(Image.open(io.BytesIO(content)), top_k=5)
            found = ask(daemon.client, folder.name, "classify?top=100000", content)["predictions"]
            scores = {item["label"]: item["score"] for item in reversed(found)}
            error = max(abs(scores[item["label"]] - item["score"]) for item in wanted)
            shared = len({item["label"] for item in wanted} & {item["label"] for item in found[:5]})
            print(f"{folder.name}, {name}: {shared} of the top five are the same; scores differ by up to {error:.4f}")
            yield error <= SCORE_TOLERANCE and found[0]["label"] == wanted[0]["label"]


def compare_tensors(photos):
    mirror = mirror_model(("N", 3, "H", "W"))
    with Daemon() as daemon:
        for kind in PROCESSORS.split():
            for variation in VARIATIONS:
                config = {"image_processor_type": f"{kind}ImageProcessor", **variation}
                install(daemon, "m", mirror, {"preprocessor_config.json": config})
                if refusal := daemon.client.get("/v2/models/m")["image"].get("error"):
                    print(f"{kind} {json.dumps(variation)}: refused: {refusal.partition('.json: ')[2]}")
                    yield bool(variation)
                    continue
                processor = getattr(transformers, config["image_processor_type"]).from_dict(config)
                errors = []
                for content in photos.values():
                    image = Image.open(io.BytesIO(content)).convert("RGB")
                    wanted = np.asarray(processor(image)["pixel_values"][0])
                    (found,) = infer_images(daemon.client, "m", [encode(image, "PNG")])
                    level = np.ptp(wanted) / 255
                    errors.append(np.abs(found - wanted).mean() / level if found.shape == wanted.shape else np.inf)
                print(f"{kind} {json.dumps(variation)}: differs by {max(errors):.3f} levels on average")
                yield max(errors) <= MEAN_LEVELS


def main():
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    files = sorted(path for path in Path(sys.argv[1]).iterdir() if path.suffix in (".jpg", ".jpeg", ".png", ".webp"))
    photos = {path.name: path.read_bytes() for path in files}
    folders = [Path(folder).resolve() for folder in sys.argv[2:]]
    results = (
        [ok for folder in folders for ok in compare_scores(folder, photos)]
        if folders
        else list(compare_tensors(photos))
    )
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    sys.exit(not (results and all(results)))


if __name__ == "__main__":
    main()
