"""The log's formats, request ids, and what clients can and cannot make of it."""

import json
import os
import re
import subprocess
import tempfile
import time
import unittest
from datetime import datetime, timezone

from support.daemon import PATIENCE_S, Daemon, Refused, encode_request, model_path, wait_until
from support.frames import Connection
from support.observing import reload_daemon
from support.serving import rows, scaling_model

HOSTILE = 'a"b\\c\nforged\r\x1b[2J\u2028\x85é'
MASKED = 'a"b\\c?forged??[2J??é'


def id_of(client, path="/v2", method="GET", body=None, given=None):
    try:
        headers = client.send(method, path, body, {} if given is None else {"X-Request-Id": given})[1]
    except Refused as refused:
        headers = refused.headers
    (request_id,) = headers.get_all("X-Request-Id")
    return request_id


def await_line(daemon, words):
    return wait_until(lambda: next((line for line in daemon.log().splitlines() if words in line), None), words)


class JsonLog(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.daemon = Daemon("--log-format", "json", "--log-level", "debug", "--event-loops", 2)
        cls.addClassCleanup(cls.daemon.stop)
        cls.daemon.load("double", scaling_model(2))
        cls.client = cls.daemon.client

    def entry(self, words):
        return json.loads(await_line(self.daemon, words))

    def test_a_request_is_logged_under_the_id_that_its_reply_carries(self):
        request_id = id_of(self.client, "/v2/models/double/versions/1/infer", "POST", encode_request(rows(1), False)[0])
        entry = self.entry(request_id)
        self.assertRegex(entry.pop("message"), r"^POST /v2/models/double/versions/1/infer 200 in \d+\.\d{3} ms$")
        logged = datetime.strptime(entry.pop("time"), "%Y-%m-%dT%H:%M:%S.%fZ").replace(tzinfo=timezone.utc)
        self.assertLess(abs(logged.timestamp() - time.time()), 2 * PATIENCE_S)
        client = f"127.0.0.1:{self.client.connection.sock.getsockname()[1]}"
        self.assertEqual(
            entry, {"level": "debug", "model": "double", "version": "1", "request_id": request_id, "client": client}
        )

    def test_ids_are_the_clients_if_they_are_fit_and_else_new(self):
        for fit in ("trace-1", 'q"uo\\te', "x" * 128):
            self.assertEqual([id_of(self.client, path, given=fit) for path in ("/v2", "/absent")], [fit, fit])
        self.assertEqual(self.entry('"uo')["request_id"], 'q"uo\\te')
        made = [id_of(self.client, given=unfit) for unfit in (None, None, "", "x" * 129, "a b", "é", "a\x1bb")]
        self.assertEqual(len(set(made)), len(made))
        for request_id in made:
            self.assertRegex(request_id, "^[0-9a-f]{16}$")

    def test_the_bodys_id_serves_where_there_is_no_header(self):
        def reply_id(in_body, given=None):
            body = encode_request(rows(1), False, id=in_body)[0]
            return id_of(self.client, "/v2/models/double/infer", "POST", body, given)

        self.assertEqual([reply_id("frame-7"), reply_id("frame-7", "trace-2")], ["frame-7", "trace-2"])
        self.assertRegex(reply_id("a\r\nSet-Cookie: b"), "^[0-9a-f]{16}$")

    def test_a_socket_call_is_logged_under_its_id(self):
        connection = Connection(self.daemon.home / "inferd.sock")
        self.addCleanup(connection.close)
        call_id = connection.infer("unheard-of", rows(1)).id
        entry = self.entry("unheard-of")
        self.assertEqual((entry["request_id"], entry["client"]), (str(call_id), f"pid {os.getpid()}"))

    def test_any_text_stays_within_its_string(self):
        self.assertEqual(self.entry(id_of(self.client, model_path(HOSTILE)))["model"], MASKED)
        self.assertEqual(self.entry(id_of(self.client, "/v2/models/%ff%c3"))["model"], "??")
        self.assertLess(len(self.entry(id_of(self.client, model_path('"' * 9000)))["model"]), 300)
        for line in (self.daemon.home / "log").read_bytes().split(b"\n")[:-1]:
            self.assertIn("level", json.loads(line.decode("utf-8")))


class TextLog(unittest.TestCase):
    def test_every_line_has_a_time_and_none_is_forged(self):
        with Daemon("--log-level", "debug") as daemon:
            id_of(daemon.client, model_path(HOSTILE), given="mine")
            line = await_line(daemon, "forged")
            self.assertRegex(line, r'inferd: debug: request_id="mine" client="127.0.0.1:\d+": refused as ')
            for line in daemon.log().splitlines():
                self.assertRegex(line, r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z inferd: ")

    def test_clients_can_cause_only_a_few_lines_and_the_idle_daemon_none(self):
        with Daemon("--max-header-size", 200) as daemon:
            await_line(daemon, "inferd: ready")
            quiet = daemon.log()
            for path in ("/v2", "/absent", "/v2/models/absent", "/metrics"):
                id_of(daemon.client, path)
            start = time.monotonic()
            for _ in range(300):
                id_of(daemon.client, "/" + "a" * 300)
            allowed = 10 + (time.monotonic() - start) // 10 + 1
            self.assertRaises(Refused, daemon.client.send, "GET", "/v2", headers={"Origin": "null"})
            await_line(daemon, "forbidden")  # which the flood has not hidden
            *flood, _ = daemon.log()[len(quiet) :].splitlines()
            self.assertTrue(10 <= len(flood) <= allowed, flood)
            for line in flood:
                self.assertRegex(line, "warning: .*--max-header-size is 200")

    def test_a_reload_changes_the_level(self):
        with tempfile.NamedTemporaryFile("w") as config, Daemon("--config", config.name) as daemon:
            print("log-level = debug", file=config, flush=True)
            self.assertIsNone(reload_daemon(daemon))
            await_line(daemon, id_of(daemon.client))


class Journal(unittest.TestCase):
    def lines_of_a_failed_start(self, *arguments, is_journal=True):
        """Through a pipe, so that they also show that the queue is flushed at exit."""
        reader, writer = os.pipe()
        status = os.fstat(writer)
        environment = {**os.environ, "JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino + (not is_journal)}"}
        with tempfile.NamedTemporaryFile(suffix=".onnx") as empty, os.fdopen(reader) as output:
            command = [os.environ["INFERD"], empty.name, "--http-port", "0", "--socket", "none", *arguments]
            subprocess.run(command, stderr=writer, env=environment, timeout=PATIENCE_S, check=False)
            os.close(writer)
            return output.read().splitlines()

    def test_lines_have_priorities_and_no_times(self):
        lines = self.lines_of_a_failed_start()
        self.assertTrue(any(re.match("<6>listening on http://", line) for line in lines), lines)
        self.assertEqual(lines[-1], "<3>error: no model could be loaded")
        lines = self.lines_of_a_failed_start("--log-format", "json", "--log-level", "error")
        self.assertEqual({line[:3] for line in lines}, {"<3>"})
        self.assertEqual(json.loads(lines[-1][3:]), {"level": "error", "message": "no model could be loaded"})

    def test_an_inherited_variable_for_another_stream_changes_nothing(self):
        self.assertRegex(self.lines_of_a_failed_start(is_journal=False)[-1], r"^\d.*Z inferd: error: no model")
