#!/usr/bin/env python3
"""Serve an image model as "model" with ONNX Runtime behind NVIDIA's PyTriton, on loopback.

Usage: triton_peer.py MODEL_FILE PORT INSTANCES THREADS_EACH
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

from peers import import_onnx_runtime


def main(model: str, port: int, instances: int, threads: int) -> None:
    onnxruntime = import_onnx_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    sessions = [onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]) for _ in range(instances)]
    names = [output.name for output in sessions[0].get_outputs()]

    def serve_with(session: Any) -> Any:
        return batch(lambda **inputs: dict(zip(names, session.run(None, inputs), strict=True)))

    def describe(ports: Any) -> list[Any]:
        return [Tensor(name=each.name, dtype=np.float32, shape=tuple(each.shape[1:])) for each in ports]

    config = TritonConfig(http_address="127.0.0.1", http_port=port, allow_grpc=False, allow_metrics=False)
    with Triton(config=config) as triton:
        triton.bind(
            model_name="model",
            infer_func=[serve_with(session) for session in sessions],
            inputs=describe(sessions[0].get_inputs()),
            outputs=describe(sessions[0].get_outputs()),
            config=ModelConfig(max_batch_size=8),
        )
        triton.serve()


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
