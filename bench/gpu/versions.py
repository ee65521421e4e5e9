"""Print what this host has, and save cuDNN's profile of its GPU. What is missing is only noted.

versions.py OUTPUT_FOLDER [--emulated]
"""

from __future__ import annotations

import ctypes
import importlib.metadata
import os
import platform
import subprocess
import sys
from pathlib import Path

from run import BUNDLE, find_sanitizer

# From cudnn_graph.h.
DEVICEPROP_DESCRIPTOR, ATTR_DEVICE_ID, ATTR_JSON, TYPE_INT32, TYPE_CHAR = 38, 2700, 2702, 23, 24


def show(*command: str) -> int:
    print("$", *command, flush=True)
    try:
        return subprocess.run(command, check=False).returncode
    except OSError as error:
        print(error)
        return 1


def open_cudnn() -> ctypes.CDLL:
    folders = filter(None, os.environ.get("INFERD_CUDA_LIBRARY_PATH", "").split(":"))
    files = (Path(folder, "libcudnn.so.9") for folder in folders)
    return ctypes.CDLL(next((str(file) for file in files if file.exists()), "libcudnn.so.9"))


def device_profile(cudnn: ctypes.CDLL) -> bytes:
    """With this, cuDNN can build its plans on a machine that has no GPU."""

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cudnn, f"cudnnBackend{name}")(*arguments):
            raise OSError(f"cudnnBackend{name} gave status {status}")

    descriptor, length = ctypes.c_void_p(), ctypes.c_int64()
    text = ctypes.create_string_buffer(1 << 16)
    call("CreateDescriptor", DEVICEPROP_DESCRIPTOR, ctypes.byref(descriptor))
    call("SetAttribute", descriptor, ATTR_DEVICE_ID, TYPE_INT32, ctypes.c_int64(1), ctypes.byref(ctypes.c_int32(0)))
    call("Finalize", descriptor)
    call("GetAttribute", descriptor, ATTR_JSON, TYPE_CHAR, ctypes.c_int64(len(text)), ctypes.byref(length), text)
    return text.value


def main(out: Path, is_emulated: bool) -> int:
    print((BUNDLE / "BUILD").read_text())
    print(platform.platform(), f"with {os.cpu_count()} CPUs, and Python", platform.python_version())
    for package in importlib.metadata.distributions():
        if package.name.startswith(("numpy", "torch", "nvidia")):
            print(package.name, package.version)
    status = show(str(BUNDLE / "bin/inferd"), "--version")
    if is_emulated:
        return status
    show("nvidia-smi", "--query")
    show(find_sanitizer() or "compute-sanitizer", "--version")
    try:
        cudnn = open_cudnn()
        print("cuDNN", cudnn.cudnnGetVersion(), flush=True)
        (out / "cudnn-device-profile.json").write_bytes(device_profile(cudnn))
    except OSError as error:
        print("no device profile:", error)
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), "--emulated" in sys.argv[2:]))
