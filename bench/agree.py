#!/usr/bin/env python3
"""Compare inferd's answers with those of a model's own runtime, on random inputs of given shapes.

    bench/agree.py build/inferd model.onnx 1,3,224,224 4,3,224,224
    bench/agree.py build/inferd model.onnx input_ids=2,9:attention_mask=2,9 --below input_ids=30000

A case is one shape for all inputs, or NAME=SHAPE for each, joined by colons. Floats are normal, and
integers are 0 or 1 unless --below says otherwise. The times are of one call on one thread.
Needs numpy, and onnxruntime or ai-edge-litert.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import numpy as np

from peers import own_runtime
from race import compute_ms, wall_ms
from served import DTYPES, Client, Tensors, command_line, model_file, relative_error, serve


def make_inputs(client: Client, case: str, bounds: dict[str, int]) -> Tensors:
    shapes = {name: shape for name, _, shape in (part.rpartition("=") for part in case.split(":"))}
    generator = np.random.default_rng(1)
    inputs = {}
    for port in json.loads(client.call("")[0])["inputs"]:
        name, dtype = port["name"], np.dtype(DTYPES[port["datatype"]])
        if name not in shapes and "" not in shapes:
            raise SystemExit(f"{case} gives no shape for {name}")
        shape = [int(size) for size in shapes.get(name, shapes.get("", "")).split(",") if size]
        if dtype.kind == "f":
            inputs[name] = generator.standard_normal(shape).astype(dtype)
        else:
            inputs[name] = generator.integers(0, bounds.get(name, 2), shape).astype(dtype)
    return inputs


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--below", action="append", default=[], metavar="NAME=N", help="bounds an integer input")
    parser.add_argument("--tolerance", type=float, default=1e-4, help="on the norm of the error over the output's")
    arguments = parser.parse_args()
    bounds = {name: int(bound) for name, _, bound in (text.rpartition("=") for text in arguments.below)}

    model, errors = model_file(arguments.model), []
    with serve(arguments.inferd, model, ["--threads", "1"]) as client:
        for case in arguments.cases:
            inputs = make_inputs(client, case, bounds)
            peer = own_runtime(model).open(model, inputs, 1)
            errors.append(relative_error(client.infer(inputs), peer()))
            before = compute_ms(client)
            client.infer(inputs)
            ours, theirs = compute_ms(client) - before, wall_ms(peer)
            print(
                f"{case}: relative error {errors[-1]:.1e}; {ours:.4g} ms, against the peer's {theirs:.4g}", flush=True
            )
    return 0 if all(error <= arguments.tolerance for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
