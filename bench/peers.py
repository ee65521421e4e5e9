"""Other runtimes, called in process with fixed shapes, float32 arithmetic and no telemetry."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import numpy as np

from served import Tensors

Peer = Callable[[], Tensors]  # runs the inputs that it was opened with


def import_onnx_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(3)
    return onnxruntime


def open_onnx_runtime(model: Path, inputs: Tensors, threads: int) -> Peer:
    onnxruntime = import_onnx_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    sizes: dict[str, set[int]] = {}
    for port in onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).get_inputs():
        for name, size in zip(port.shape, inputs[port.name].shape, strict=False):
            if isinstance(name, str):
                sizes.setdefault(name, set()).add(size)
    for name, (size, *others) in sizes.items():
        if not others:  # some files give one name to sizes that differ
            options.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [port.name for port in session.get_outputs()]
    return lambda: dict(zip(names, session.run(None, inputs), strict=True))


def open_litert(model: Path, inputs: Tensors, threads: int) -> Peer:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(model), num_threads=threads)
    feeds = [(port["index"], inputs[port["name"]]) for port in interpreter.get_input_details()]
    for index, array in feeds:
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    outputs = {port["name"]: port["index"] for port in interpreter.get_output_details()}

    def run() -> Tensors:
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return {name: interpreter.get_tensor(index) for name, index in outputs.items()}

    return run


def open_openvino(model: Path, inputs: Tensors, threads: int) -> Peer:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it then reports to a stub
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: list(array.shape) for name, array in inputs.items()})
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    # Pinning would outlast its calls, and hold the other peers to one core.
    compiled = core.compile_model(graph, "CPU", {**options, "ENABLE_CPU_PINNING": False})
    request = compiled.create_infer_request()
    for name, array in inputs.items():
        request.set_tensor(name, openvino.Tensor(array))
    outputs = {port.any_name: request.get_tensor(port).data for port in compiled.outputs}

    def run() -> Tensors:
        request.infer(share_outputs=True)
        return outputs

    return run


def open_ncnn(model: Path, inputs: Tensors, threads: int) -> Peer:
    """Convert the model with ncnn's own tool. That takes an image model of one input and one output."""
    import ncnn
    import onnx

    (image, *others), (output, *more) = inputs.values(), onnx.load(model).graph.output
    if others or more or image.dtype != np.float32 or image.ndim != 4:
        raise ValueError("it is raced only on image classifiers")
    converter = str(distribution("pnnx").locate_file("pnnx/pnnx"))  # importing it would need PyTorch
    net = ncnn.Net()
    net.opt.num_threads = threads
    for shortcut in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{shortcut}", False)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.onnx").symlink_to(model.resolve())
        command = [converter, "model.onnx", f"inputshape={list(image.shape)}".replace(" ", ""), "fp16=0"]
        if (
            subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode
            or net.load_param(f"{folder}/model.ncnn.param")
            or net.load_model(f"{folder}/model.ncnn.bin")
        ):
            raise ValueError("its converter fails")

    def run() -> Tensors:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image[0]))
            return {output.name: np.array(extractor.extract("out0")[1])[np.newaxis]}

    return run


@dataclass(frozen=True)
class Runtime:
    title: str
    package: str
    open: Callable[[Path, Tensors, int], Peer]

    def __str__(self) -> str:
        return f"{self.title} {version(self.package)}"


RUNTIMES = {
    "onnxruntime": Runtime("ONNX Runtime", "onnxruntime", open_onnx_runtime),
    "litert": Runtime("LiteRT", "ai-edge-litert", open_litert),
    "openvino": Runtime("OpenVINO", "openvino", open_openvino),
    "ncnn": Runtime("ncnn", "ncnn", open_ncnn),
}


def own_runtime(model: Path) -> Runtime:
    return RUNTIMES["litert" if model.suffix == ".tflite" else "onnxruntime"]


def run_as_written(model: Path, inputs: Tensors, *, fused: bool) -> Tensors:
    """ONNX Runtime's answer: node by node, or fused into integer kernels that cannot saturate."""
    onnxruntime = import_onnx_runtime()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not fused:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, inputs), strict=True))
