"""Start inferd on some model files, and call it over HTTP with binary tensors."""

from __future__ import annotations

import argparse
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]
Request = tuple[bytes, dict[str, str]]  # a body and its headers

DTYPES = {
    "BOOL": "bool",
    "FP16": "float16",
    "FP32": "float32",
    "INT64": "int64",
    "INT32": "int32",
    "INT8": "int8",
    "UINT8": "uint8",
}
WIRE_NAMES = {numpy_name: wire_name for wire_name, numpy_name in DTYPES.items()}
HEADER_LENGTH = "Inference-Header-Content-Length"
START_TIMEOUT_S = 600  # an emulated GPU takes minutes to compare a large model
STOP_TIMEOUT_S = 30
GPU_BOUNDS = {"fp32": 1e-4, "tf32": 3e-3, "fp16": 1e-2}  # of the relative error, by precision


def command_line(description: str | None) -> argparse.ArgumentParser:
    """A parser whose first argument is `inferd`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inferd", type=Path, help="the daemon's executable, in its build folder")
    return parser


def model_file(path: Path) -> Path:
    """Accept a model's file, the folder that holds it, or its folder in a repository."""
    for file in (path, path / "model.onnx", path / "model.tflite"):
        if file.is_file():
            return file
    versions = [file for suffix in ("onnx", "tflite") for file in path.glob(f"[0-9]*/model.{suffix}")]
    if not versions:
        raise SystemExit(f"there is no model at {path}")
    return max(versions, key=lambda file: int(file.parent.name))


def encode(inputs: Tensors) -> Request:
    entries = [
        {
            "name": name,
            "shape": array.shape,
            "datatype": WIRE_NAMES[array.dtype.name],
            "parameters": {"binary_data_size": array.nbytes},
        }
        for name, array in inputs.items()
    ]
    head = json.dumps({"inputs": entries, "parameters": {"binary_data_output": True}}).encode()
    return b"".join([head, *(array.tobytes() for array in inputs.values())]), {HEADER_LENGTH: str(len(head))}


class Client:
    """One connection to a daemon whose one model is called "model"."""

    def __init__(self, port: int, pid: int = 0) -> None:
        self.port, self.pid = port, pid
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=START_TIMEOUT_S)

    def call(self, route: str, request: Request | None = None) -> tuple[bytes, int]:
        """Return the reply's body, and the length of the JSON at its start."""
        body, headers = request or (None, {})
        self.connection.request("POST" if request else "GET", f"/v2/models/model{route}", body, headers)
        response = self.connection.getresponse()
        reply = response.read()
        if response.status != 200:
            raise RuntimeError(f"status {response.status}: {reply.decode()}")
        return reply, int(response.headers.get(HEADER_LENGTH, len(reply)))

    def infer(self, inputs: Tensors) -> Tensors:
        reply, offset = self.call("/infer", encode(inputs))
        outputs = {}
        for entry in json.loads(reply[:offset])["outputs"]:
            end = offset + entry["parameters"]["binary_data_size"]
            outputs[entry["name"]] = np.frombuffer(reply[offset:end], DTYPES[entry["datatype"]]).reshape(entry["shape"])
            offset = end
        return outputs

    def stats(self) -> Any:
        return json.loads(self.call("/stats")[0])["model_stats"][0]

    def random_inputs(self, seed: int) -> Tensors:
        """One row for each input. Any other size that varies is 224, or 128 for tokens. No token is masked."""
        generator = np.random.default_rng(seed)
        inputs = {}
        for port in json.loads(self.call("")[0])["inputs"]:
            dtype = np.dtype(DTYPES[port["datatype"]])
            length = 128 if dtype.kind == "i" and len(port["shape"]) == 2 else 224
            shape = [size if size >= 0 else length if axis else 1 for axis, size in enumerate(port["shape"])]
            values = generator.standard_normal(shape) if dtype.kind == "f" else generator.integers(0, 100, shape)
            is_flag = any(word in port["name"] for word in ("mask", "type_ids"))
            inputs[port["name"]] = np.ones(shape, dtype) if is_flag else values.astype(dtype)
        return inputs


def relative_error(got: Tensors, wanted: Tensors) -> float:
    """The worst of the outputs' relative L2 errors: NaN if any is, and infinite if one is missing or misshapen."""
    errors = []
    for name, want in wanted.items():
        if name not in got or got[name].shape != want.shape:
            return float("inf")
        exact = want.astype("f8")
        errors.append(np.linalg.norm(got[name] - exact) / (np.linalg.norm(exact) or 1))
    return float(np.max(errors))


def is_one_partition(report: str) -> bool:
    """Whether --inspect says that the whole model runs on the GPU in one stretch."""
    return re.search(r"^placed +1 GPU partition; .* 0 on the CPU$", report, re.MULTILINE) is not None


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until_ready(process: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + START_TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        try:
            Client(port).call("/ready")
            return True
        except (OSError, RuntimeError):
            time.sleep(0.005)
    return False


@contextmanager
def started(command: Sequence[str], port: int) -> Iterator[Client]:
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as process,
    ):
        try:
            if not wait_until_ready(process, port):
                log.seek(0)
                raise SystemExit(f"{' '.join(command)} did not serve: {log.read().decode(errors='replace')}")
            yield Client(port, process.pid)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_TIMEOUT_S)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # PyTriton can leave its children behind


@contextmanager
def serve(program: Path, model: Path, flags: Sequence[str] = (), settings: Any = None) -> Iterator[Client]:
    """`settings` become the model's inferd.json."""
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "model", f"model{model.suffix}")
        link.parent.mkdir()
        link.symlink_to(model.resolve())
        if settings:
            link.with_name("inferd.json").write_text(json.dumps(settings))
        port = free_port()
        command = [str(program.resolve()), str(link), "--http-port", str(port), "--socket", "none", "--device", "cpu"]
        with started([*command, *flags], port) as client:
            yield client
