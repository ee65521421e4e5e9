import numpy as np
from support import frames
from support.frames import Tensor, frame, image_frame, infer_frame
from support.serving import rows
from support.vision import swatch


def seeds():
    tokens = {name: np.ones((2, 3), np.int64) for name in ("input_ids", "attention_mask")}
    for calls in [
        infer_frame(1, "double", rows(1), timeout_us=10**6, priority=2, feed=1, model_version=1),
        infer_frame(1, "double", rows(1, 2, 3), [Tensor("y")], flags=frames.STREAM, rows=1),
        infer_frame(1, "found", rows(1)) + frame(frames.CANCEL, 1),
        infer_frame(1, "tokens", tokens) + infer_frame(2, "tokens", tokens),
        infer_frame(1, "double", {"x": Tensor("x", "float32", (1, 4), 1, 0, 16)}, [Tensor("y", region=1, size=16)]),
        image_frame(frames.CLASSIFY, 1, "colours", swatch((1, 2, 3)), top=2) + frame(frames.CANCEL, 1),
        image_frame(frames.DETECT, 1, "colours", swatch((1, 2, 3)), threshold_ppm=5),
        image_frame(frames.INFER, 1, "colours", swatch((1, 2, 3)), name="pixels", feed=1),
        frame(frames.ADD_REGION, 1, region=1) + frame(frames.DROP_REGION, 2, region=1),
        frame(frames.LIST, 1) + frame(frames.METADATA, 2, model="tokens") + frame(frames.STATUS, 3, model="double"),
        frame(frames.LOAD, 1, model="double") + frame(frames.UNLOAD, 2, model="none"),
    ]:
        yield frame(frames.HELLO, 9, protocol=1, key="a") + calls
