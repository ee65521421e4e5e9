"""Health under overload, descriptors and log output that give out, and crowds of stalled clients."""

import contextlib
import os
import resource
import socket
import time

import numpy as np
from soak.frame import Load, Skipped, back_at_baseline, scenario
from support.daemon import PATIENCE_S, Client, Daemon, wait_until
from support.frames import Connection, infer_frame
from support.machine import cpu_seconds
from support.observing import PipedDaemon, read_metrics
from support.serving import endless_model, one_node_model, rows, scaling_model

HEAD = b"POST /v2/models/double/infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000\r\n\r\n"


def send_double(client):
    assert client.infer("double", rows(3))["y"][0, 0] == 6


def probe(path):
    def send(client):
        client.close()  # as probes and scrapers come on new connections
        client.send("GET", path)

    return send


def refusals(daemon, limit):
    return read_metrics(daemon.client).value("inferd_refusals_total", limit=limit)


@scenario(limit_s=240)
def health_and_metrics_answer_during_overload_and_loads(soak):
    "Probes and scrapes, while a full queue refuses requests and a large model loads again and again."
    work = {"x": np.zeros((256, 1), np.float32)}
    paths = ("/v2/health/live", "/v2/health/ready", "/v2/models/laborious/ready", "/metrics")
    with Daemon("--max-queue-length", 4) as daemon:
        daemon.load("laborious", endless_model(products=100))  # some tens of milliseconds
        daemon.load("large", one_node_model("MatMul", np.ones((4096, 4096), np.float32), shape=["N", 4096]))
        with back_at_baseline(daemon), contextlib.ExitStack() as stack:
            clients = 8 + 2 * len(os.sched_getaffinity(0))
            flood = stack.enter_context(
                Load(daemon.port, lambda client: client.infer("laborious", work), clients, 0.01)
            )
            loads = stack.enter_context(Load(daemon.port, lambda client: client.load("large"), 1))
            probes = {path: stack.enter_context(Load(daemon.port, probe(path), 1, 0.1)) for path in paths}
            time.sleep(soak.seconds(120, least=2))
    soak.at_least("requests refused with 503", flood.outcomes[503], 1)
    soak.at_least("loads meanwhile", loads.outcomes["ok"], 1)
    for path, load in probes.items():
        soak.at_most(f"{path}, failures", load.failures, 0)
        soak.at_most(f"{path}, slowest", load.percentile_ms(100), 100, "ms")


@scenario(limit_s=180)
def open_connections_are_served_without_descriptors(soak):
    "With no descriptor to be had and new clients knocking, old ones are served and nothing spins."
    with Daemon() as daemon:
        pid = daemon.process.pid
        daemon.load("double", scaling_model(2))
        with back_at_baseline(daemon), contextlib.ExitStack() as stack:
            limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
            latecomers = [stack.enter_context(Client(daemon.port)) for _ in range(50)]
            for client in latecomers:
                client.begin_infer("double", rows(5))
            start, before = time.monotonic(), cpu_seconds(pid)
            while time.monotonic() - start < soak.seconds(60):
                send_double(daemon.client)
                time.sleep(0.1)
            soak.at_most("share of a core", 100 * (cpu_seconds(pid) - before) / (time.monotonic() - start), 2, "%")
            soak.at_least("pauses counted", refusals(daemon, "open_files"), 1)
            resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
            served = sum(client.finish_infer()[1]["y"][0, 0] == 10 for client in latecomers)
            soak.at_least("latecomers served afterwards", served, len(latecomers))


@scenario(limit_s=180)
def requests_are_served_while_the_log_blocks(soak):
    "Every request is logged, and nobody reads the log."
    with PipedDaemon("--log-level", "debug") as daemon:
        pid = daemon.process.pid
        daemon.load("double", scaling_model(2))
        with back_at_baseline(daemon), Load(daemon.port, send_double, 2) as load:
            wait_until(lambda: read_metrics(daemon.client).value("inferd_log_dropped_lines_total"), "lines to be lost")
            time.sleep(soak.seconds(60))
        soak.at_most("failures", load.failures, 0)
        soak.at_most("p99 latency", load.percentile_ms(99), 100, "ms")
        soak.note("lines dropped", read_metrics(daemon.client).value("inferd_log_dropped_lines_total"))
        before, rest_s = cpu_seconds(pid), soak.seconds(10)
        time.sleep(rest_s)
        soak.at_most("share of a core at rest", 100 * (cpu_seconds(pid) - before) / rest_s, 1, "%")


@contextlib.contextmanager
def stalled_clients(daemon, count):
    """A third each in HTTP headers, in an HTTP body, and in a frame."""
    with contextlib.ExitStack() as stack:
        sockets = []
        for i in range(count):
            if i % 3 == 2:
                raw, data = Connection(daemon.home / "inferd.sock").socket, infer_frame(5, "double", rows(1))[:-8]
            else:
                raw = socket.create_connection(("127.0.0.1", daemon.port), PATIENCE_S)
                data = HEAD + bytes(100) if i % 3 else HEAD[:30]
            sockets.append(stack.enter_context(raw))
            raw.sendall(data)
        yield sockets


def latencies(daemon, seconds):
    with Load(daemon.port, send_double, 1) as load:
        time.sleep(seconds)
    assert not load.failures, load.outcomes
    return load.latencies_s["ok"]


@scenario(limit_s=420)
def stalled_clients_are_closed_and_slow_nobody(soak):
    "1,000 clients stall. Others' latency is compared in alternate rounds, and then the time-outs must close them."
    count, stall_s = soak.count(1000, least=30), round(soak.seconds(60, least=2))
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most_files < count + 200:
        raise Skipped(f"the limit on open files is {most_files}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with Daemon("--max-client-stall", f"{stall_s}s") as daemon:
        daemon.load("double", scaling_model(2))
        with back_at_baseline(daemon):
            alone, crowded = [], []
            for _ in range(soak.count(10, least=2)):
                wait_until(lambda: read_metrics(daemon.client).value("inferd_connections") == 1, "an empty house")
                alone += latencies(daemon, stall_s / 10)
                with stalled_clients(daemon, count):
                    crowded += latencies(daemon, stall_s / 10)
            p99_alone, p99_crowded = np.percentile(alone, 99), np.percentile(crowded, 99)
            soak.note("p99 alone", 1000 * p99_alone, "ms")
            soak.at_most("rise of p99 among the stalled", 100 * (p99_crowded / p99_alone - 1), 10, "%")

            with stalled_clients(daemon, count) as sockets:
                start = time.monotonic()
                for raw in sockets:
                    raw.settimeout(2 * stall_s + PATIENCE_S)
                    while raw.recv(4096):
                        continue
                soak.at_most("time until all are closed", time.monotonic() - start, 1.25 * stall_s + 0.5, "s")
            soak.at_least("counted", refusals(daemon, "max_client_stall") + refusals(daemon, "max_header_time"), count)
