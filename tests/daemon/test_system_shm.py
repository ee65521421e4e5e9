"""Triton's system shared memory over HTTP, with clients that change their objects under the daemon."""

import json
import os
import tempfile
import threading
import unittest
import uuid
from pathlib import Path

import numpy as np
from support.daemon import WIRE_NAMES, Client, Daemon, Refused, model_path, strict_json
from support.onnx_writer import Graph
from support.serving import PATIENT, ServingTest, one_node_model, rows
from support.vision import colour_model, scores_of, swatch

SHM = "/v2/systemsharedmemory"
X = rows(1, 2)["x"]


def place(region, size, offset=0):
    return {"shared_memory_region": region, "shared_memory_byte_size": size, "shared_memory_offset": offset}


def request(x, source, **rooms):
    """The body for an input like `x` that lies at `source`, with outputs that go to `rooms`."""
    entry = {"name": "x", "shape": x.shape, "datatype": WIRE_NAMES[x.dtype.name], "parameters": source}
    outputs = [{"name": name, "parameters": room} for name, room in rooms.items()]
    return json.dumps({"inputs": [entry], "outputs": outputs, "parameters": PATIENT})


def new_object(test, content):
    path = Path("/dev/shm", f"inferd-test-{uuid.uuid4().hex}")
    test.addCleanup(path.unlink, missing_ok=True)
    path.write_bytes(content)
    return path


def register(client, name, path, size, **more):
    client.send(
        "POST", f"{SHM}/region/{name}/register", json.dumps({"key": f"/{path.name}", "byte_size": size, **more})
    )


needs_shm = unittest.skipUnless(os.access("/dev/shm", os.W_OK), "there is no /dev/shm")


@needs_shm
class Regions(ServingTest):
    arguments = ("--allow-client-shm", "--max-tensor-size", "4M")

    def setUp(self):
        super().setUp()
        self.addCleanup(self.client.send, "POST", f"{SHM}/unregister")

    def region(self, name, content):
        path = new_object(self, content)
        register(self.client, name, path, len(content))
        return path

    def infer(self, body, model="double", route="infer"):
        return strict_json(self.client.send("POST", f"{model_path(model)}/{route}", body)[0])["outputs"]

    def test_regions_are_listed_until_they_are_unregistered(self):
        self.assertIn("system_shared_memory", self.client.get("/v2")["extensions"])
        path = self.region("a", bytes(64))
        register(self.client, "b%2F", path, 8.0, offset=56)
        second = {"name": "b/", "key": f"/{path.name}", "offset": 56, "byte_size": 8}
        self.assertEqual(
            self.client.get(f"{SHM}/status"), [{**second, "name": "a", "offset": 0, "byte_size": 64}, second]
        )
        self.assertEqual(self.client.get(f"{SHM}/region/b%2F/status"), [second])
        with self.refusal(400, "invalid", "'a' already"):
            register(self.client, "a", path, 8)
        for _ in range(2):
            self.client.send("POST", f"{SHM}/region/a/unregister")
        self.assertEqual(self.client.get(f"{SHM}/status"), [second])
        with self.refusal(404, "not_found", "'a'"):
            self.client.get(f"{SHM}/region/a/status")
        with self.refusal(404, "not_found", "input 'x'", "'a'"):
            self.infer(request(X, place("a", 32)))

    def test_offsets_add_up_need_no_alignment_and_nothing_else_is_written(self):
        path = new_object(self, b"." * 4 + X.tobytes() + b"." * 60)
        register(self.client, "r", path, 90, offset=1)
        outputs = self.infer(request(X, place("r", 32, 3), y=place("r", 50, 38)))
        self.assertEqual(outputs, [{"name": "y", "datatype": "FP32", "shape": [2, 4]}])
        self.assertEqual(path.read_bytes(), b"." * 4 + X.tobytes() + b"..." + (2 * X).tobytes() + b"." * 25)

    def test_a_large_output_may_replace_its_input(self):
        x = rows(*range(100_000))["x"]
        path = self.region("r", x.tobytes())
        self.infer(request(x, place("r", x.nbytes), y=place("r", x.nbytes)))
        self.assertEqual(path.read_bytes(), (2 * x).tobytes())

    def test_shared_inputs_mix_with_other_outputs_and_streams(self):
        self.region("r", X.tobytes())
        for route in ("infer", "infer_stream"):
            self.assertEqual(self.infer(request(X, place("r", 32)), route=route)[0]["data"], (2 * X).ravel().tolist())
        with self.refusal(400, "invalid", "infer_stream"):
            self.infer(request(X, place("r", 32), y=place("r", 32)), route="infer_stream")

    def test_bools_and_outputs_whose_size_only_the_run_tells(self):
        self.daemon.load("where", one_node_model("NonZero", dtype=np.bool_, shape=("N",)))
        path = self.region("r", bytes([0, 7, 0, 1]) + bytes(32))
        (output,) = self.infer(request(np.zeros(4, bool), place("r", 4), y=place("r", 32, 4)), "where")
        self.assertEqual(output["shape"], [1, 2])
        self.assertEqual(np.frombuffer(path.read_bytes()[4:], np.int64).tolist(), [1, 3, 0, 0])

    def test_an_image_may_lie_in_a_region_as_bytes(self):
        self.daemon.load("colours", colour_model())
        file = swatch((200, 0, 50))
        self.region("r", len(file).to_bytes(4, "little") + file)
        entry = {"name": "pixels", "datatype": "BYTES", "shape": [1], "parameters": place("r", 4 + len(file))}
        (output,) = self.infer(json.dumps({"inputs": [entry]}), "colours")
        np.testing.assert_allclose(output["data"], scores_of((200, 0, 50)), rtol=1e-5)

    def test_wrong_places_are_refused_and_write_nothing(self):
        path = self.region("r", X.tobytes() + bytes(32))
        whole = place("r", 32)
        for source, room, words in [
            (place("r", 32, 33), {}, "overrun"),
            (place("r", 32, 2**64 - 16), {}, "overrun"),
            (place("r", 32, -1), {}, "shared_memory_offset"),
            (place("r", 64), {}, "needs 32 bytes"),
            (place(7, 32), {}, "must be a string"),
            ({"shared_memory_region": "r"}, {}, "needs shared_memory_byte_size"),
            ({**whole, "binary_data_size": 32}, {}, "not both"),
            (whole, place("r", 33, 32), "overrun"),
            (whole, place("r", 31, 32), "needs 32 bytes"),
            (whole, {**whole, "binary_data": True}, "not both"),
            (whole, {**whole, "classification": 1}, "classification"),
        ]:
            with self.subTest(source=source, room=room), self.refusal(400, "invalid", words):
                self.infer(request(X, source, y=room))
        self.assertEqual(path.read_bytes(), X.tobytes() + bytes(32))
        self.region("large", bytes(5 << 20))
        with self.refusal(413, "too_large", "--max-tensor-size"):
            self.infer(request(np.empty((5 << 16, 4), np.float32), place("large", 5 << 20)))

    def test_outputs_must_not_overlap_even_through_two_regions(self):
        graph = Graph()
        x = graph.input("x", np.float32, ["N", 4])
        graph.output(graph.node("Neg", x, outputs="y"))
        graph.output(graph.node("Add", x, x, outputs="z"))
        self.daemon.load("two", graph.to_bytes())
        path = self.region("a", X.tobytes() + bytes(32))
        register(self.client, "b", path, 48, offset=16)
        with self.refusal(400, "invalid", "'y' and 'z' overlap"):
            self.infer(request(X, place("a", 32), y=place("a", 32), z=place("b", 32, 15)), "two")
        self.infer(request(X, place("a", 32), y=place("a", 64), z=place("b", 32, 16)), "two")
        self.assertEqual(path.read_bytes(), (-X).tobytes() + (2 * X).tobytes())

    def test_only_a_plain_object_that_is_large_enough_can_be_registered(self):
        path, link, twin, fifo = (new_object(self, bytes(8)) for _ in range(4))
        for other in (link, twin, fifo):
            other.unlink()
        link.symlink_to(path)
        os.link(new_object(self, bytes(8)), twin)
        os.mkfifo(fifo)
        for members, words in [
            ({"byte_size": 9}, "overrun"),
            ({"offset": 2**63 - 1}, "overrun"),
            ({"offset": -1}, "whole number"),
            ({"offset": 0.5}, "whole number"),
            ({"byte_size": None}, "byte_size"),
            ({"key": 1}, "key"),
            ({"key": f"/../shm/{path.name}"}, "as shm_open takes it"),
            ({"key": f"/sem.{path.name}"}, "semaphore"),
            ({"key": f"/{path.name}-absent"}, "No such file"),
            ({"key": link.name}, "Unable to open"),
            ({"key": twin.name}, "is a link"),
            ({"key": fifo.name}, "no shared memory object"),
        ]:
            with self.subTest(members), self.refusal(400, "invalid", words):
                register(self.client, "r", path, 8, **members)
        with self.refusal(400, "invalid", "1 to 255 bytes"):
            register(self.client, "r" * 256, path, 8)
        self.assertEqual(self.client.get(f"{SHM}/status"), [])

    def test_the_count_of_regions_is_bounded(self):
        path = new_object(self, bytes(8))
        for number in range(256):
            register(self.client, number, path, 8)
        with self.refusal(413, "too_large", "256 regions"):
            register(self.client, "more", path, 8)
        self.client.send("POST", f"{SHM}/region/0/unregister")
        register(self.client, "more", path, 8)

    def test_a_region_that_has_shrunk_fails_its_requests(self):
        source, room = self.region("in", X.tobytes()), self.region("out", bytes(32))
        body = request(X, place("in", 32), y=place("out", 32))
        with self.workers_held():
            client = self.connect()
            client.begin("POST", "/v2/models/double/infer", body)
            self.await_scheduling("double", waiting=1)
            os.truncate(room, 31)
        with self.refusal(400, "invalid", "output 'y'", "shrunk"):
            client.finish()
        self.assertEqual(room.read_bytes(), bytes(31))
        os.truncate(source, 0)
        with self.refusal(400, "invalid", "input 'x'", "shrunk"):
            self.infer(body)

    def test_shrinking_at_any_moment_never_faults_the_daemon(self):
        x = rows(*range(20_000))["x"]
        self.region("in", x.tobytes())
        room, is_over = self.region("out", bytes(x.nbytes)), threading.Event()

        def resize():
            while not is_over.wait(0.0002):
                os.truncate(room, 0)
                os.truncate(room, x.nbytes)

        resizer = threading.Thread(target=resize)
        resizer.start()
        try:
            for _ in range(30):
                try:
                    self.infer(request(x, place("out", x.nbytes), y=place("out", x.nbytes)))
                except Refused as refused:
                    self.assertIn("shrunk", str(refused))
        finally:
            is_over.set()
            resizer.join()
        self.infer(request(x, place("in", x.nbytes), y=place("out", x.nbytes)))
        self.assertEqual(room.read_bytes(), (2 * x).tobytes())

    def test_a_request_keeps_its_region_when_it_is_unregistered(self):
        path = self.region("r", X.tobytes())
        with self.workers_held():
            client = self.connect()
            client.begin("POST", "/v2/models/double/infer", request(X, place("r", 32), y=place("r", 32)))
            self.await_scheduling("double", waiting=1)
            self.client.send("POST", f"{SHM}/unregister")
            other = self.region("r", bytes(32))
        client.finish()
        self.assertEqual((path.read_bytes(), other.read_bytes()), ((2 * X).tobytes(), bytes(32)))

    def test_a_client_that_has_left_finds_its_region_as_it_was(self):
        path = self.region("r", X.tobytes())
        with self.workers_held():
            client = self.connect()
            client.begin("POST", "/v2/models/double/infer", request(X, place("r", 32), y=place("r", 32)))
            self.await_scheduling("double", waiting=1)
            client.close()
            self.await_scheduling("double", waiting=0)
        self.client.infer("double", rows(1))
        self.assertEqual(path.read_bytes(), X.tobytes())

    def test_an_unlinked_object_serves_until_another_takes_its_key(self):
        path = self.region("r", X.tobytes())
        body = request(X, place("r", 32), y=place("r", 32))
        with path.open("rb") as kept:
            path.unlink()
            self.infer(body)
            self.assertEqual(kept.read(), (2 * X).tobytes())
        path.write_bytes(X.tobytes())
        with self.refusal(400, "invalid", "made anew"):
            self.infer(body)


@needs_shm
class Rights(unittest.TestCase):
    def assert_refused(self, status, words, call, *arguments):
        with self.assertRaisesRegex(Refused, words) as caught:
            call(*arguments)
        self.assertEqual(caught.exception.status, status)

    def test_it_is_off_by_default_but_clearing_out_is_harmless(self):
        with Daemon() as daemon:
            client = daemon.client
            self.assertNotIn("system_shared_memory", client.get("/v2")["extensions"])
            self.assert_refused(501, "--allow-client-shm", register, client, "r", new_object(self, bytes(8)), 8)
            self.assert_refused(400, "CUDA", client.send, "POST", "/v2/cudasharedmemory/region/r/register", "{}")
            for base in (SHM, "/v2/cudasharedmemory"):
                client.send("POST", f"{base}/unregister")
                client.send("POST", f"{base}/region/r/unregister")
                self.assertEqual(client.get(f"{base}/status"), [])
                self.assert_refused(404, "'r'", client.get, f"{base}/region/r/status")

    def test_only_a_key_that_manages_may_register_or_unregister(self):
        user_key, manager_key, path = "user-0123456789abcdef", "manager-0123456789abcdef", new_object(self, bytes(8))
        with tempfile.NamedTemporaryFile("w") as keys:
            print(f"{user_key}\n{manager_key} manage", file=keys, flush=True)
            daemon = Daemon("--allow-client-shm", "--api-keys", keys.name, key=manager_key)
        with daemon, Client(daemon.port, user_key) as user, Client(daemon.port) as stranger:
            self.assert_refused(403, "manage", register, user, "r", path, 8)
            register(daemon.client, "r", path, 8)
            for route in ("unregister", "region/r/unregister"):
                self.assert_refused(403, "manage", user.send, "POST", f"{SHM}/{route}")
            self.assert_refused(401, "key", stranger.get, f"{SHM}/status")
            self.assertEqual(len(user.get(f"{SHM}/status")), 1)


if __name__ == "__main__":
    unittest.main()
