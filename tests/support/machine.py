"""What the kernel tells of a daemon, and ways to give one a smaller or a faulty machine."""

import contextlib
import ctypes
import os
import platform
import shutil
import time
import unittest
from pathlib import Path

import numpy as np
from support.daemon import wait_until
from support.onnx_writer import Graph

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 17, 0x4206, 0x4207, 0x40000000


def cpu_seconds(pid):
    """The time of all the threads of a process, to the nanosecond."""
    return time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid(3) gives


def threads(pid):
    """Each thread's members of /proc/PID/status."""
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/status"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            pairs = (line.split(":", 1) for line in path.read_text().splitlines())
            found.append({key: value.strip() for key, value in pairs})
    return found


def await_rest(pid):
    """By its end there has been a moment in which every thread slept, and so held no lock."""

    def activity():
        return [(thread["State"][0], thread["voluntary_ctxt_switches"]) for thread in threads(pid)]

    wait_until(lambda: (before := activity()) == activity() and all(state == "S" for state, _ in before), "rest")


@contextlib.contextmanager
def frozen_thread(tid):
    """Within this, one thread of a child stands still, as it would in a deadlock or a stuck driver."""
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    if ptrace(PTRACE_SEIZE, tid, 0, 0) != 0:
        raise unittest.SkipTest("ptrace is not permitted")
    ptrace(PTRACE_INTERRUPT, tid, 0, 0)
    os.waitpid(tid, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        if ptrace(PTRACE_DETACH, tid, 0, 0) != 0:
            os.waitpid(tid, WAIT_FOR_THREADS)  # it has ended, and its process waits for us to note that


def emulator(cpu):
    """A launcher that runs the daemon on another model of x86-64 CPU."""
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        raise unittest.SkipTest("it needs qemu-user, on x86-64")
    if os.environ.get("SANITIZER_CFLAGS"):
        raise unittest.SkipTest("the sanitizers do not run under qemu")
    return ["qemu-x86_64", "-cpu", f"{cpu},check=off"]


def model_that_never_warms():
    """Its first run takes 4e12 operations, so that its load outlasts any test."""
    graph = Graph()
    square = graph.input("x", np.float32, [1024, 1024])
    for _ in range(2000):
        square = graph.node("MatMul", square, square)
    graph.output(graph.node("ReduceMax", square, outputs="y"))
    return graph.to_bytes()


def dense_network(batch=8, channels=48):
    """A model of the layers that have tuned kernels, and its input."""
    random, graph = np.random.default_rng(0), Graph()

    def weights(*shape):
        return (random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    x = graph.input("x", np.float32, ["N", channels, 28, 28])
    x = graph.node("Relu", graph.node("Conv", x, weights(channels, channels, 3, 3), pads=[1] * 4))
    x = graph.node("Sigmoid", graph.node("Conv", x, weights(channels, 1, 3, 3), group=channels))
    x = graph.node("MaxPool", graph.node("Conv", x, weights(channels, channels, 1, 1)), kernel_shape=[2, 2])
    x = graph.node("MatMul", graph.node("Tanh", x), weights(25, 25))
    graph.output(
        graph.node("Softmax", graph.node("MatMul", x, graph.node("Transpose", x, perm=[0, 1, 3, 2])), outputs="y")
    )
    return graph.to_bytes(), {"x": random.standard_normal((batch, channels, 28, 28)).astype(np.float32)}
