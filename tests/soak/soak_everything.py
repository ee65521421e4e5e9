"""Every transport at once, while models are swapped, settings reload and clients vanish."""

import contextlib
import itertools
import json
import random
import shutil
import socket
import struct
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from soak.frame import Load, back_at_baseline, resident_bytes, scenario
from support import frames
from support.daemon import PATIENCE_S, Daemon, encode_request, strict_json
from support.ensembles import chain, put_ensemble
from support.grpc_client import Channel, framed, grpc_port, infer_request, outputs_of, parse
from support.repository import POLLING, put, reload
from support.serving import scaling_model
from support.vision import load_swatch_models, plain, scores_of

WIDTH, MOST_ROWS = 1024, 12
SHAPE = ("N", WIDTH)


def random_input():
    """Whole numbers, so that every product is exact."""
    return {"x": np.random.default_rng().integers(1, 200, (random.randint(1, MOST_ROWS), WIDTH)).astype(np.float32)}


def check(inputs, y, version=None):
    """Version n of "m" multiplies by n. Where the reply names none, any one version will do."""
    factor = int(version or np.ravel(y)[0] / inputs["x"][0, 0])
    assert factor >= 1
    np.testing.assert_array_equal(y, inputs["x"] * factor)


class Clients:
    """Each method sends a few requests, and checks every answer. `client` is a connection over HTTP."""

    def __init__(self, daemon):
        self.http_port, self.grpc_port, self.path = daemon.port, grpc_port(daemon), daemon.home / "inferd.sock"

    def http(self, client):
        inputs = random_input()
        client.begin_infer("m", inputs, binary=random.random() < 0.8)
        reply, outputs = client.finish_infer()
        check(inputs, outputs["y"], reply["model_version"])

    def tensorflow(self, client):
        inputs = random_input()
        body, _ = client.send("POST", "/v1/models/m:predict", json.dumps({"instances": inputs["x"].tolist()}))
        check(inputs, strict_json(body)["predictions"])

    def ensemble(self, client):
        inputs = random_input()
        check(inputs, client.infer("pipeline", inputs)["y"] / 2)

    def photo(self, client):
        colour = [random.randrange(256) for _ in range(3)]
        file = plain(random.randint(1, 400), random.randint(1, 400), colour)
        found = strict_json(client.send("POST", "/v2/models/colours/classify", file)[0])["predictions"]
        scores = [score for _, score in sorted((entry["index"], entry["score"]) for entry in found)]
        np.testing.assert_allclose(scores, scores_of(colour), rtol=1e-4)

    def grpc(self, _):
        with Channel(self.grpc_port) as channel:
            batch = [random_input() for _ in range(4)]
            for inputs, call in [(inputs, channel.begin_infer("m", inputs)) for inputs in batch]:
                reply = call.finish()
                check(inputs, outputs_of(reply)["y"], reply[2][0])
            stream = channel.begin("ModelStreamInfer")
            for inputs in batch:
                reply = parse(stream.send(infer_request("m", inputs)).receive()[2][0])
                check(inputs, outputs_of(reply)["y"], reply[2][0])

    def socket(self, _):
        with contextlib.closing(frames.Connection(self.path)) as connection:
            batch = [random_input() for _ in range(4)]
            awaited = {connection.begin_infer("m", inputs): inputs for inputs in batch}
            while awaited:
                reply = connection.read()
                check(awaited.pop(reply.id), reply["y"], reply.model_version)

            x = batch[0]["x"]
            with connection.share(1, x.nbytes) as memory:
                memory[:] = x.tobytes()
                reply = connection.infer("m", {"x": frames.Tensor("x", "float32", x.shape, 1, 0, x.nbytes)})
                check(batch[0], reply["y"], reply.model_version)

    def vanishing(self, _):
        """Sends a part of a request, or the whole, and resets the connection."""
        model, inputs = random.choice(["m", "pipeline"]), random_input()

        def cut(data):
            return random.choice([data, data[: random.randrange(len(data))]])

        body, headers = encode_request(inputs)
        lines = [f"POST /v2/models/{model}/infer HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"]
        head = "\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers.items()), "", ""])
        with socket.create_connection(("127.0.0.1", self.http_port), PATIENCE_S) as raw:
            reset_on_close(raw).sendall(cut(head.encode() + body))
        with Channel(self.grpc_port) as channel:
            reset_on_close(channel.socket)
            channel.begin(random.choice(["ModelInfer", "ModelStreamInfer"])).write(
                cut(framed(infer_request(model, inputs))), random.random() < 0.5
            )
        with contextlib.closing(frames.Connection(self.path)) as connection, connection.share(1, 4096):
            connection.send(cut(frames.infer_frame(9, model, inputs, flags=random.choice([0, frames.STREAM]))))


def reset_on_close(raw):
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return raw


def keep_changing(daemon, config, seconds):
    """Returns how many changes it made of each kind, and the resident memory after each."""
    changes, samples, end = Counter(), [], time.monotonic() + seconds
    for version in itertools.count(2):
        if time.monotonic() > end:
            return changes, samples
        put(daemon.repository / f"m/{version}/model.onnx", scaling_model(version, SHAPE))
        shutil.rmtree(daemon.repository / f"m/{version - 3}", ignore_errors=True)
        changes["versions"] += 1
        if version % 5 == 0:  # a new limit loads every model anew
            put(config, f"max-batch-rows = {16 + version % 32}\n")
            changes["failed reloads"] = reload(daemon)["failed"]
            changes["reloads"] += 1
        time.sleep(0.2)
        samples.append(resident_bytes(daemon.process.pid))


@scenario(limit_s=800)
def all_transports_stay_right_through_reloads_and_vanishing_clients(soak):
    "HTTP, TensorFlow's REST, gRPC, the socket, shared memory, an ensemble and photos, with every answer checked."
    kinds = ("http", "tensorflow", "ensemble", "photo", "grpc", "socket", "vanishing")
    with contextlib.ExitStack() as stack:
        config = put(Path(stack.enter_context(tempfile.TemporaryDirectory()), "inferd.conf"), "")
        daemon = stack.enter_context(Daemon(*POLLING, "--config", config, "--grpc-port", 0, "--event-loops", 2))
        daemon.load("m", scaling_model(1, SHAPE))
        daemon.load("double", scaling_model(2, SHAPE))
        put_ensemble(
            daemon.repository, "pipeline", chain("m", "double"), *({name: ("FP32", [-1, WIDTH])} for name in "xy")
        )
        daemon.client.load("pipeline")
        load_swatch_models(daemon)

        clients = Clients(daemon)
        with back_at_baseline(daemon), contextlib.ExitStack() as running:
            loads = {kind: running.enter_context(Load(daemon.port, getattr(clients, kind), 2)) for kind in kinds}
            changes, samples = keep_changing(daemon, config, soak.seconds(600, least=5))

    for kind, load in loads.items():
        soak.at_least(f"{kind}, rounds", load.outcomes["ok"], 1)
        soak.expect(f"{kind}, no failure", {key: n for key, n in load.outcomes.items() if key != "ok"}, {})
    soak.note("versions swapped", changes["versions"])
    soak.at_least("reloads", changes["reloads"], 1)
    soak.at_most("failed reloads", changes["failed reloads"], 0)
    early_bytes = max(samples[: -(-len(samples) // 10)])
    soak.note("peak memory in the first tenth", early_bytes / 2**20, "MiB")
    soak.at_most("growth of the peak since", 100 * (max(samples) / early_bytes - 1), 5, "%")
