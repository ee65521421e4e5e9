import json
import zipfile

import numpy as np
from support.vision import mirror_model, tflite_mean_model, with_properties


def seeds():
    for packing in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        yield tflite_mean_model(np.int8, scale=0.5, mean=[1, 2, 3], std=[2], labels="???\na\nb\nc\nd", packing=packing)
    names = {0: "a", 1: "it's", 2: "\\", 3: "d"}
    yield with_properties(mirror_model(), author="Ultralytics", task="classify", imgsz=[8, 9], names=names)
    yield from ("0  a\r\n3:d\r\n".encode(encoding) for encoding in ("utf-8-sig", "utf-16"))
    sizes = [8, [8, 9], {"shortest_edge": 8}, {"height": 8, "width": 9}]
    for kind, size in zip(("ConvNext", "EfficientNet", "Levit", "PoolFormer"), sizes, strict=True):
        steps = {"crop_pct": 0.9, "crop_size": 8, "resample": 3, "image_mean": [1, 2, 3], "rescale_factor": 0.1}
        yield json.dumps({"image_processor_type": f"{kind}ImageProcessor", "size": size, **steps})
    yield '{"id2label": {"0": "a", "3": "d"}}'
    yield '{"preset": "imagenet", "width": 8, "height": 8, "resize": 9, "filter": "bicubic", "layout": "nchw"}'
    yield '{"range": [-1, 1], "mean": [1, 2, 3], "std": 2, "fit": "letterbox", "pad": 0, "color": "bgr"}'
    yield '{"output": "y", "activation": "none", "boxes": "yolov8", "max_overlap": 0.5}'
