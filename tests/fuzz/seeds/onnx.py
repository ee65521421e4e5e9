from pathlib import Path

from support.flow_models import onnx_flow
from support.random_onnx import random_onnx


def seeds():
    yield (Path(__file__).parents[3] / "examples/digits/digits.onnx").read_bytes()
    yield onnx_flow()
    yield from (random_onnx(seed)[0] for seed in range(30))
