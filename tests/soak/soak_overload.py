"""More requests than can be served, rivals for one worker, and a million varied requests."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from soak.frame import Load, back_at_baseline, cpu_seconds, resident_bytes, scenario
from support import frames
from support.daemon import Daemon, Refused, decode_reply, encode_request, model_path, wait_until
from support.onnx_writer import Graph
from support.serving import ENDLESS_INPUT, endless_model, rows, scaling_model
from support.workloads import INSTANT_INPUT, VariedTraffic, load_with

SIDE = 128
ONE = {"x": np.ones((1, 1, 1), np.float32)}
BODY = encode_request(ONE)


def dial(daemon):
    return frames.Connection(daemon.home / "inferd.sock")


def busy_model():
    """Four billion operations for a request of four bytes, so that Python can offer ten times too many."""
    graph = Graph()
    square = graph.node("Mul", graph.input("x", np.float32, ["N", 1, 1]), np.eye(SIDE, dtype=np.float32))
    for _ in range(1000):
        square = graph.node("MatMul", square, square)
    graph.output(graph.node("ReduceMax", square, axes=[1, 2], outputs="y"))
    return graph.to_bytes()


def asker(model):
    def send(client):
        try:
            assert decode_reply(*client.send("POST", f"{model_path(model)}/infer", *BODY))[1]["y"].item() == 1
        except Refused as refused:
            assert refused.status == 503 and "Retry-After" in refused.headers, refused
            raise

    return send


@scenario(limit_s=800)
def ten_times_the_load_is_refused_promptly(soak):
    """For ten minutes the excess gets 503 at once, while the throughput and the memory hold."""
    queue, spare_clients, budget = 16, 12, 32 << 20
    with Daemon("--threads", 1, "--max-queue-length", queue, "--max-request-memory", budget) as daemon:
        daemon.load("busy", busy_model())
        with back_at_baseline(daemon):
            idle_bytes = peak_bytes = resident_bytes(daemon.process.pid)
            cpu_s = cpu_seconds(daemon.process.pid)
            with Load(daemon.port, asker("busy"), clients=queue // 2) as full:
                time.sleep(soak.seconds(30, least=2))
                runs = daemon.client.stats("busy")["inference_count"]
                full_cpu_s = cpu_seconds(daemon.process.pid) - cpu_s
            peak = runs / full.elapsed_s

            runs = daemon.client.stats("busy")["inference_count"]
            cpu_s = cpu_seconds(daemon.process.pid)
            pause_s = 0.6 * spare_clients / (10 * peak)
            with Load(daemon.port, asker("busy"), clients=queue + 1 + spare_clients, pause_s=pause_s) as flood:
                for _ in range(round(soak.seconds(600, least=3) * 4)):
                    time.sleep(0.25)
                    peak_bytes = max(peak_bytes, resident_bytes(daemon.process.pid))
                runs = daemon.client.stats("busy")["inference_count"] - runs
                flood_cpu_s = cpu_seconds(daemon.process.pid) - cpu_s
        soak.note("peak throughput", peak, "a second")
        # Its one worker never rests, so a figure below 100 means that other processes took its core.
        soak.note("processor time at the peak", full_cpu_s / full.elapsed_s * 100, "% of a core")
        soak.note("processor time in the flood", flood_cpu_s / flood.elapsed_s * 100, "% of a core")
        soak.at_least("load offered", flood.outcomes.total() / flood.elapsed_s / peak, 10, "times the peak")
        soak.at_least("throughput kept", runs / flood.elapsed_s / peak * 100, 90, "%")
        soak.at_most("p99 of a refusal", flood.percentile_ms(99, 503), 50, "ms")
        soak.note("slowest refusal", flood.percentile_ms(100, 503), "ms")
        soak.at_most("other outcomes", flood.failures - flood.outcomes[503], 0)
        soak.at_most("growth of memory", (peak_bytes - idle_bytes) / 2**20, budget >> 20, "MiB")


@scenario(limit_s=180)
def a_deadline_in_the_queue_is_kept(soak):
    """While every worker is busy, a request that times out hears of it at once, and never runs."""
    with Daemon("--threads", 2) as daemon:
        daemon.load("endless", endless_model())
        with back_at_baseline(daemon), contextlib.closing(dial(daemon)) as holder:
            for _ in range(20):  # even these end in the long run, and the next are then more urgent
                holder.begin_infer("endless", ENDLESS_INPUT, priority=1, timeout_us=10**9)
            wait_until(lambda: daemon.client.stats("endless")["scheduling"]["running"] == 2, "busy workers")
            lateness_ms, oversleep_ms = [], []
            for number in range(soak.count(1000, least=50)):
                timeout_ms, start = 1 + number % 50, time.perf_counter()
                try:
                    daemon.client.infer("endless", INSTANT_INPUT, parameters={"timeout": timeout_ms * 1000})
                    raise AssertionError("a request ran after its deadline")
                except Refused as refused:
                    assert refused.status == 504, refused
                lateness_ms.append((time.perf_counter() - start) * 1000 - timeout_ms)
                start = time.perf_counter()
                time.sleep(0.001)
                oversleep_ms.append((time.perf_counter() - start) * 1000 - 1)
        soak.note("latest end of a plain sleep, which is the machine's doing", max(oversleep_ms), "ms")
        soak.note("median answer after its deadline", float(np.median(lateness_ms)), "ms")
        soak.at_most("latest answer after its deadline", max(lateness_ms), 20, "ms")
        soak.at_least("earliest answer after its deadline", min(lateness_ms), 0, "ms")


@scenario(limit_s=240)
def a_light_client_passes_a_flood(soak):
    """Beside a client that keeps 100 requests waiting, another waits for two of its batches at most."""

    def flood():
        with contextlib.closing(dial(daemon)) as connection:
            for _ in range(100):
                connection.begin_infer("busy", ONE)
            while not ending.is_set():
                assert connection.read()["y"].item() == 1
                connection.begin_infer("busy", ONE)

    def waits_in_batches(model, inputs):
        """Counts the flood's batches that ended, the one that was under way included."""
        waits = []
        for _ in range(soak.count(300)):
            before = daemon.client.stats("busy")
            daemon.client.infer(model, inputs)
            after = daemon.client.stats("busy")
            assert after["scheduling"]["waiting"] > 50, "the flood ebbed"
            waits.append(after["execution_count"] - before["execution_count"] - (model == "busy"))
        return waits

    ending = threading.Event()
    with Daemon("--threads", 1) as daemon:
        load_with(daemon, "busy", busy_model(), max_batch_rows=1)
        daemon.load("other", scaling_model(2))
        with back_at_baseline(daemon), ThreadPoolExecutor(1) as threads:
            flooding = threads.submit(flood)
            try:
                wait_until(lambda: daemon.client.stats("busy")["scheduling"]["waiting"] > 90, "the flood")
                same, other = waits_in_batches("busy", ONE), waits_in_batches("other", rows(1))
            finally:
                ending.set()
            flooding.result()
        soak.at_most("batches that passed a client of the same model", max(same), 2)
        soak.at_most("batches that passed a client of another model", max(other), 2)


@scenario(limit_s=600)
def a_million_varied_requests_leave_no_memory_behind(soak):
    """Memory stays within 5% of its peak in the first tenth of the run."""
    with Daemon("--threads", 2) as daemon:
        traffic, sizes, start = VariedTraffic(daemon), [], time.monotonic()
        with back_at_baseline(daemon), contextlib.closing(dial(daemon)) as connection:
            for _ in range(100):
                traffic.send(connection, soak.count(1_000_000, least=50_000) // 100)
                sizes.append(resident_bytes(daemon.process.pid))
        soak.note("requests", traffic.sent)
        soak.note("rate", traffic.sent / (time.monotonic() - start), "a second")
        soak.note("peak of the first tenth", max(sizes[:10]) / 2**20, "MiB")
        soak.at_most("growth after it", (max(sizes) / max(sizes[:10]) - 1) * 100, 5, "%")
