"""Watch a daemon as an operator does: its metrics, its reloads, and a log that may go unread."""

import contextlib
import os
import re
import signal

from support.daemon import Daemon, wait_until

_LABEL = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'
_SAMPLE = re.compile(rf"(\w+)(?:\{{((?:{_LABEL},?)+)\}})? (\S+)")


class Metrics:
    """A strict reader of Prometheus's text format. `samples` maps a name to its (labels, value) pairs."""

    def __init__(self, body):
        self.text, self.samples = body.decode("utf-8"), {}
        assert self.text.endswith("\n")
        for line in self.text[:-1].split("\n"):
            if line.startswith("# "):
                continue
            found = _SAMPLE.fullmatch(line)
            assert found, f"not a sample: {line!r}"
            labels = {key: self._unescape(text) for key, text in re.findall(_LABEL, found[2] or "")}
            self.samples.setdefault(found[1], []).append((labels, float(found[5])))

    @staticmethod
    def _unescape(text):
        return re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], text)

    def value(self, name, /, **wanted):
        (value,) = [value for labels, value in self.samples[name] if wanted.items() <= labels.items()]
        return value


def read_metrics(client, query=""):
    return Metrics(client.send("GET", "/metrics" + query)[0])


def reload_daemon(daemon, client=None):
    """Send SIGHUP and wait. Return why the reload failed, or None."""

    def status():
        return (client or daemon.client).get("/v2/models/stats")["reload"]

    def count():
        reloads = status()
        return reloads["succeeded"] + reloads["failed"]

    before = count()
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: count() > before, "the reload")
    return status().get("error")


class PipedDaemon(Daemon):
    """Its log is a pipe, which is read only when `log` is called."""

    def _open_log(self):
        self.reader, writer = os.pipe()
        os.set_blocking(self.reader, False)
        self._read = bytearray()
        return os.fdopen(writer, "wb")

    def log(self):
        with contextlib.suppress(BlockingIOError):
            while self.reader is not None and (more := os.read(self.reader, 1 << 20)):
                self._read += more
        return self._read.decode(errors="replace")

    def close_log(self):
        if self.reader is not None:
            os.close(self.reader)
        self.reader = None

    def stop(self):
        super().stop()
        self.close_log()
