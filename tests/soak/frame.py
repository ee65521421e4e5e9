"""What the soak's scenarios are made of. Each file named soak_*.py holds some:

    @scenario(limit_s=900)
    def overload_is_refused_promptly(soak):
        "One line on what it does."
        with Daemon() as daemon:
            daemon.load("m", model)
            with back_at_baseline(daemon), Load(daemon.port, send, clients=8) as load:
                time.sleep(soak.seconds(600))
            soak.at_most("p99 latency", load.percentile_ms(99), 50, "ms")

A scenario fails if it raises, or if a figure misses its bound. It must report at least one figure.
"""

import contextlib
import http.client
import os
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
from support.daemon import PATIENCE_S, Client, Refused, wait_until
from support.machine import cpu_seconds as cpu_seconds
from support.serving import PATIENT, count_descriptors, rows, scaling_model

SCENARIOS = {}


def scenario(limit_s):
    """Register a function under its name. At full scale it is ended, and fails, after `limit_s`."""

    def register(function):
        assert function.__name__ not in SCENARIOS, f"two scenarios are named {function.__name__}"
        function.limit_s = limit_s
        SCENARIOS[function.__name__] = function
        return function

    return register


class Skipped(Exception):
    """Raise it where this machine lacks what a scenario needs, and say what."""


class Soak:
    """A scenario's scale, and its figures."""

    def __init__(self, scale):
        self.scale = scale
        self.verdicts = []

    def seconds(self, full, least=1.0):
        return max(full * self.scale, least)

    def count(self, full, least=10):
        return max(round(full * self.scale), least)

    def at_most(self, what, measured, bound, unit=""):
        self._judge(measured <= bound, what, measured, "at most", bound, unit)

    def at_least(self, what, measured, bound, unit=""):
        self._judge(measured >= bound, what, measured, "at least", bound, unit)

    def expect(self, what, found, wanted=True):
        """A fact that is no figure."""
        self.verdicts.append(found == wanted)
        print(f"  ok     {what}" if found == wanted else f"  MISSED {what}: {found!r}, not {wanted!r}", flush=True)

    def note(self, what, measured, unit=""):
        """A figure that has no bound."""
        print(f"         {what}: {_format(measured, unit)}", flush=True)

    def _judge(self, holds, what, measured, relation, bound, unit):
        self.verdicts.append(bool(holds))
        verdict = "ok" if holds else "MISSED"
        print(f"  {verdict:<6} {what}: {_format(measured, unit)} ({relation} {_format(bound, unit)})", flush=True)


def _format(number, unit):
    return (f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}") + f" {unit}".rstrip()


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def _count_shared_mappings(daemon):
    return Path(f"/proc/{daemon.process.pid}/maps").read_text().count("memfd:")


def _is_idle(daemon):
    states = [entry["scheduling"] for entry in daemon.client.get("/v2/models/stats")["model_stats"]]
    return not any(state["waiting"] or state["running"] for state in states)


@contextlib.contextmanager
def back_at_baseline(daemon, model=None, inputs=None, expected=None):
    """Afterwards the daemon must be alive, right and idle, with no more descriptors or mappings than before.

    Name a model, its inputs and the outputs by name that they give, or else it loads a model "witness" of its own.
    Accounted memory is checked as the daemon exits: `Daemon.stop` fails unless all of it came back.
    """
    if model is None:
        model, inputs, expected = "witness", rows(3), {"y": [[6, 6.5, 7, 7.5]]}
        daemon.load(model, scaling_model(2))
    descriptors, mappings = count_descriptors(daemon), _count_shared_mappings(daemon)
    yield
    assert daemon.process.poll() is None, f"inferd ended: {daemon.log()[-4000:]}"
    daemon.client.close()  # it may have idled out; the next call opens it again
    outputs = daemon.client.infer(model, inputs, parameters=PATIENT)
    for name, values in expected.items():
        np.testing.assert_allclose(outputs[name], values, rtol=1e-5)
    wait_until(lambda: _is_idle(daemon), "every request to end")
    wait_until(lambda: count_descriptors(daemon) <= descriptors, "descriptors to be closed")
    wait_until(lambda: _count_shared_mappings(daemon) <= mappings, "regions to be unmapped")


class Load:
    """While it is entered, each of `clients` threads calls `send(client)` over and over on a connection of its own.

    `outcomes` counts "ok", each refusal's status, and the name of each fault of a connection. `latencies_s` holds the
    times by outcome. Any other exception, such as the assertion on a wrong answer, is raised on leaving.
    """

    def __init__(self, port, send, clients=4, pause_s=0.0):
        self.latencies_s, self.elapsed_s = {}, 0.0
        self._port, self._send, self._pause_s = port, send, pause_s
        self._ending, self._faults = threading.Event(), []
        self._threads = [threading.Thread(target=self._run, daemon=True) for _ in range(clients)]

    def _run(self):
        with Client(self._port) as client:
            while not self._ending.wait(self._pause_s):
                start = time.perf_counter()
                try:
                    self._send(client)
                    outcome = "ok"
                except Refused as refused:
                    outcome = refused.status
                except (OSError, http.client.HTTPException) as fault:
                    outcome = type(fault).__name__
                    client.close()
                except Exception as fault:
                    self._faults.append(fault)
                    return
                self.latencies_s.setdefault(outcome, []).append(time.perf_counter() - start)

    @property
    def outcomes(self):
        return Counter({outcome: len(times) for outcome, times in list(self.latencies_s.items())})

    @property
    def failures(self):
        return sum(count for outcome, count in self.outcomes.items() if outcome != "ok")

    def percentile_ms(self, percent, outcome="ok"):
        return float(np.percentile(self.latencies_s[outcome], percent)) * 1000

    def __enter__(self):
        self._start = time.monotonic()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self.elapsed_s = time.monotonic() - self._start
        for thread in self._threads:
            thread.join(2 * PATIENCE_S)
            assert not thread.is_alive(), "a request had no outcome"
        if self._faults:
            raise self._faults[0]
