"""A model repository as a team that runs Triton has it, and a daemon that serves it under Triton's flags."""

import re
import tempfile
import unittest
from pathlib import Path

import numpy as np
from support.daemon import DTYPES, Daemon, wait_until
from support.onnx_writer import Graph
from support.serving import endless_model, one_node_model, scaling_model
from support.vision import box_model, colour_model

LABELS = ["ant", "bee", "crème brûlée", "dog"]
CONFIGS = {
    "simple": """
        name: "simple"
        platform: "onnxruntime_onnx"
        max_batch_size: 8
        input [
          { name: "INPUT0", data_type: TYPE_INT32, dims: [ 16 ] },
          { name: "INPUT1", data_type: TYPE_INT32, dims: [ 16 ] }
        ]
        output [
          { name: "OUTPUT0", data_type: TYPE_INT32, dims: [ 16 ] },
          { name: "OUTPUT1", data_type: TYPE_INT32, dims: [ 16 ] }
        ]
        dynamic_batching { max_queue_delay_microseconds: 100 }
        instance_group [ { count: 2, kind: KIND_CPU } ]
        optimization { graph { level: 1 } }  # tunes ONNX Runtime
    """,
    "double": """
        backend: "onnxruntime"
        max_batch_size: 64
        input { name: "x" data_type: TYPE_FP32 dims: 4 }
        output { name: "y" data_type: TYPE_FP32 dims: 4 label_filename: "classes.txt" }
        version_policy: { all {} }
        dynamic_batching {}
    """,
    "total": """
        backend: "onnxruntime"
        max_batch_size: 64
        input [{ name: "x" data_type: TYPE_FP32 dims: [2, 2] reshape: { shape: [4] } }]
        output [{ name: "y" data_type: TYPE_FP32 dims: [1] reshape: { shape: [] } }]
    """,
    "pipeline": """
        platform: "ensemble"
        max_batch_size: 8
        input [{ name: "RAW" data_type: TYPE_FP32 dims: [4] }]
        output [{ name: "RESULT" data_type: TYPE_FP32 dims: [4] }]
        ensemble_scheduling {
          step [
            {
              model_name: "double" model_version: -1
              input_map { key: "x" value: "RAW" }
              output_map { key: "y" value: "doubled" }
            },
            {
              model_name: "double" model_version: 1
              input_map { key: "x" value: "doubled" }
              output_map { key: "y" value: "RESULT" }
            }
          ]
        }
    """,
}


def simple_model():
    graph = Graph()
    inputs = [graph.input(f"INPUT{i}", np.int32, ["N", 16]) for i in range(2)]
    graph.output(graph.node("Add", *inputs, outputs="OUTPUT0"))
    graph.output(graph.node("Sub", *inputs, outputs="OUTPUT1"))
    return graph.to_bytes()


def write_repository(folder):
    files = {
        "simple/1/model.onnx": simple_model(),
        "double/1/model.onnx": scaling_model(-1),
        "double/2/model.onnx": scaling_model(2),
        "double/classes.txt": "\n".join(LABELS).encode(),
        "total/1/model.onnx": one_node_model("ReduceSum", np.array([1]), keepdims=0),
        "pipeline/1/.keep": b"",
        "large/1/model.onnx": one_node_model("Neg", shape=("N", 3, 224, 224)),
        "colour/1/model.onnx": colour_model(),
        "boxes/1/model.onnx": box_model(),
        "boxes/inferd.json": b'{"image": {"boxes": "yolov10"}}',
        "endless/1/model.onnx": endless_model(),
        "spare/1/model.onnx": scaling_model(5),
        **{f"{name}/1/model.onnx": one_node_model("Identity", dtype=t, shape=("N",)) for name, t in DTYPES.items()},
        **{f"{name}/config.pbtxt": text.encode() for name, text in CONFIGS.items()},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def extremes(dtype):
    if dtype == "bool":
        return np.array([True, False])
    limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    return np.array([limits.min, limits.max, 0, 1], dtype)


class ServerTest(unittest.TestCase):
    """One daemon for the class, at `http_address` and `grpc_address`."""

    @classmethod
    def prepare(cls):
        """Returns further flags, and the options of the daemon's own client."""
        return [], {}

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        write_repository(cls.folder / "models")
        flags, options = cls.prepare()
        cls.daemon = Daemon(
            f"--model-repository={cls.folder / 'models'}",
            *("--model-control-mode=explicit", "--load-model=*", "--grpc-port=0", "--allow-client-shm=true"),
            *("--max-queue-wait=60s", *flags),
            repository=False,
            **options,
        )
        cls.addClassCleanup(cls.daemon.stop)
        found = wait_until(lambda: re.search(r"listening on grpcs?://\S+:(\d+)\s", cls.daemon.log()), "gRPC to listen")
        cls.http_address, cls.grpc_address = f"127.0.0.1:{cls.daemon.port}", f"127.0.0.1:{found[1]}"

    def await_running(self, model, count):
        wait_until(lambda: self.daemon.client.stats(model)["scheduling"]["running"] == count, f"runs of {model}")
