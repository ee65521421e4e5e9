"""Start the inferd that $INFERD names, and talk to it over HTTP as any client would.

with Daemon() as daemon:
    daemon.load("m", model_bytes)  # raises Refused if the daemon refuses the model
    outputs = daemon.client.infer("m", {"x": array})
"""

import hashlib
import http.client
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import numpy as np

DTYPES = {
    "BOOL": "bool", "UINT8": "uint8", "UINT16": "uint16", "UINT32": "uint32", "UINT64": "uint64",
    "INT8": "int8", "INT16": "int16", "INT32": "int32", "INT64": "int64",
    "FP16": "float16", "FP32": "float32", "FP64": "float64",
}  # fmt: skip
WIRE_NAMES = {numpy_name: wire_name for wire_name, numpy_name in DTYPES.items()}
HEADER_LENGTH = "Inference-Header-Content-Length"
PATIENCE_S = 60  # only a hang takes this long


def strict_json(text):
    """Parse JSON as the standard has it: valid UTF-8, and no bare NaN or Infinity."""

    def refuse(word):
        raise ValueError(f"bare {word} in a reply")

    return json.loads(text.decode("utf-8"), parse_constant=refuse)


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.002)
    return result


class Refused(Exception):
    """The daemon answered with an error status. str() gives its message."""

    def __init__(self, status, body, headers):
        reply = strict_json(body)
        super().__init__(reply.get("error", ""))
        self.status, self.code, self.reply, self.headers = status, reply.get("code"), reply, headers


def encode_request(inputs, binary=True, **members):
    """Return the body and headers of an infer request, with binary or JSON tensors both ways."""
    entries, blobs = [], []
    for name, array in inputs.items():
        entry = {"name": name, "shape": array.shape, "datatype": WIRE_NAMES[array.dtype.name]}
        if binary:
            blobs.append(array.tobytes())
            entry["parameters"] = {"binary_data_size": array.nbytes}
        else:
            entry["data"] = array.ravel().tolist()
        entries.append(entry)
    if not binary:
        return json.dumps({"inputs": entries, **members}).encode(), {"Content-Type": "application/json"}
    members["parameters"] = {"binary_data_output": True, **members.get("parameters", {})}
    head = json.dumps({"inputs": entries, **members}).encode()
    return b"".join([head, *blobs]), {HEADER_LENGTH: str(len(head))}


def decode_reply(body, headers):
    """Return an infer reply's JSON, and its tensors by name."""
    offset = int(headers.get(HEADER_LENGTH, len(body)))
    reply, outputs = strict_json(body[:offset]), {}
    for entry in reply["outputs"]:
        dtype = DTYPES[entry["datatype"]]
        size = entry.get("parameters", {}).get("binary_data_size")
        if size is None:
            flat = np.array([float(item) if isinstance(item, str) else item for item in entry["data"]], dtype)
        else:
            flat = np.frombuffer(body[offset : offset + size], dtype)
            offset += size
        outputs[entry["name"]] = flat.reshape(entry["shape"])
    assert offset == len(body), "bytes follow the last tensor"
    return reply, outputs


def model_path(model, version=None):
    return f"/v2/models/{quote(model, safe='')}" + ("" if version is None else f"/versions/{version}")


class Client:
    """One keep-alive connection. Any status but 200 raises Refused."""

    def __init__(self, port, key=None, tls=None):
        """`tls` is an ssl.SSLContext."""
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        if tls:
            self.connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=PATIENCE_S, context=tls)
        else:
            self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)

    def begin(self, method, path, body=None, headers=None):
        self.connection.request(method, path, body, {**self.headers, **(headers or {})})

    def finish(self):
        response = self.connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise Refused(response.status, body, response.headers)
        return body, response.headers

    def send(self, method, path, body=None, headers=None):
        self.begin(method, path, body, headers)
        return self.finish()

    def get(self, path):
        return strict_json(self.send("GET", path)[0])

    def load(self, model):
        self.send("POST", f"/v2/repository/models/{quote(model, safe='')}/load")

    def unload(self, model):
        self.send("POST", f"/v2/repository/models/{quote(model, safe='')}/unload")

    def index(self, body=None):
        return strict_json(self.send("POST", "/v2/repository/index", body)[0])

    def stats(self, model):
        return self.get(f"{model_path(model)}/stats")["model_stats"][0]

    def begin_infer(self, model, inputs, binary=True, version=None, **members):
        """Send a request without waiting. `members` join its JSON: id, outputs, parameters."""
        self.begin("POST", f"{model_path(model, version)}/infer", *encode_request(inputs, binary, **members))

    def finish_infer(self):
        return decode_reply(*self.finish())

    def infer(self, *arguments, **members):
        self.begin_infer(*arguments, **members)
        return self.finish_infer()[1]

    def close(self):
        self.connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Daemon:
    """An inferd process on a port of its own. Stopping it fails unless it exits cleanly.

    It gets an empty private repository in explicit mode, unless `repository` is false.
    `key` and `tls` are for its `client`. A `launcher` is a command that becomes the one after it, as taskset does.
    """

    def __init__(self, *arguments, repository=True, environment=None, key=None, tls=None, launcher=()):
        self.home = Path(tempfile.mkdtemp(prefix="inferd-"))
        self.repository = self.home / "models"
        self.repository.mkdir()
        command = [*launcher, os.environ["INFERD"], "--http-port", "0"]
        if repository:
            command += ["--model-repository", self.repository, "--model-control-mode", "explicit"]
        environment = {**os.environ, "XDG_RUNTIME_DIR": str(self.home), **(environment or {})}
        with self._open_log() as log:
            self.process = subprocess.Popen([*command, *map(str, arguments)], stderr=log, env=environment)
        try:
            self.port = int(wait_until(self._announced_port, "the daemon to listen"))
            self.client = Client(self.port, key, tls)
            wait_until(self._is_ready, "the daemon to be ready")
        except BaseException:
            self.process.kill()
            self.process.wait()
            shutil.rmtree(self.home)
            raise

    def _open_log(self):
        return (self.home / "log").open("wb")

    def _announced_port(self):
        assert self.process.poll() is None, f"inferd ended: {self.log()}"
        found = re.search(r"listening on https?://\S+:(\d+)[\s\"]", self.log())
        return found and found[1]

    def _is_ready(self):
        try:
            return self.client.get("/v2/health/ready")["ready"]
        except Refused:
            return False

    def log(self):
        """Its whole lines, as a read can overtake a write."""
        text = (self.home / "log").read_text(errors="replace")
        return text[: text.rfind("\n") + 1]

    def add(self, name, model, version=1):
        """Write a model's bytes into the repository, and return the file's path."""
        folder = self.repository / name / str(version)
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / ("model.tflite" if model[4:8] == b"TFL3" else "model.onnx")
        path.write_bytes(model)
        if (kept := os.environ.get("KEEP_MODELS")) and len(model) <= 8192:  # as seeds, for scripts/fuzz
            Path(kept, hashlib.sha1(model).hexdigest()).write_bytes(model)
        return path

    def load(self, name, model, version=1):
        self.add(name, model, version)
        self.client.load(name)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.close()
        shutil.rmtree(self.home)

    def stop(self):
        self.client.close()
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            status = self.process.wait()
        log = self.log()
        shutil.rmtree(self.home)
        assert status == 0, f"inferd ended with status {status}: {log[-6000:]}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
