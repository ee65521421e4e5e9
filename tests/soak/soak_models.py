"""Models that come and go, and settings that change."""

import itertools
import re
import shutil
import time
from pathlib import Path

import numpy as np
from soak.frame import Load, back_at_baseline, cpu_seconds, resident_bytes, scenario
from support.daemon import Daemon, wait_until
from support.repository import (
    LOOKUP,
    MIB,
    answer_or_status,
    in_memory,
    look_up,
    put,
    reload,
    run_inferd,
    table_bytes,
    table_model,
)
from support.serving import scaling_model

POLL = ("--model-control-mode", "poll")  # at the default interval
POLL_S = 2


def seconds_until(condition, what):
    start = time.monotonic()
    wait_until(condition, what)
    return time.monotonic() - start


def peak_bytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def ask_for_named_version(client):
    """The weights of each version are its number."""
    client.begin_infer("m", LOOKUP)
    reply, outputs = client.finish_infer()
    np.testing.assert_array_equal(outputs["y"], [int(reply["model_version"])] * 2)


def copy_slowly(path, content, pause_s):
    """Write it in place, in three parts, with the file closed in between."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part = -(-len(content) // 3)
    for start in range(0, len(content), part):
        time.sleep(pause_s if start else 0)
        with path.open("ab" if start else "wb") as file:
            file.write(content[start : start + part])


@scenario(limit_s=400)
def a_slow_copy_is_loaded_once_it_is_whole(soak):
    """New versions arrive in parts, with their weights inside or beside, while clients check every answer."""
    with Daemon(*POLL) as daemon:
        daemon.load("m", table_model(1))
        waits_s = []
        with back_at_baseline(daemon), Load(daemon.port, ask_for_named_version, 2, pause_s=0.005) as load:
            for version in range(2, 2 + soak.count(10, least=2)):
                folder, pause_s = daemon.repository / f"m/{version}", soak.seconds(2 * POLL_S, least=0.2)
                if version % 2:
                    put(folder / "model.onnx", table_model(0, 16 * MIB, "weights"))
                    copy_slowly(folder / "weights", table_bytes(version, 16 * MIB), pause_s)
                else:
                    copy_slowly(folder / "model.onnx", table_model(version, 16 * MIB), pause_s)
                waits_s.append(seconds_until(lambda v=version: look_up(daemon.client, "m") == v, "the new version"))
        soak.at_most("failed requests", load.failures, 0)
        soak.at_most("longest time from the copy's end to serving", max(waits_s), 5, "s")


@scenario(limit_s=120)
def weights_that_are_replaced_alone_serve_soon(soak):
    """The model's own file stays as it is, and must not be waited for long."""
    with Daemon(*POLL) as daemon:
        weights = put(daemon.repository / "m/1/weights", table_bytes(1, 16 * MIB))
        daemon.load("m", table_model(0, 16 * MIB, "weights"))
        waits_s = []
        for factor in range(2, 2 + soak.count(5, least=1)):
            put(weights, table_bytes(factor, 16 * MIB))
            waits_s.append(seconds_until(lambda f=factor: look_up(daemon.client, "m") == f, "the new weights"))
        soak.at_most("longest time from the copy's end to serving", max(waits_s), 5, "s")


@scenario(limit_s=240)
def failing_storage_unloads_nothing(soak):
    """The repository goes, comes back empty, and then corrupt. Only a deletion from a healthy one unloads."""
    with Daemon(*POLL) as daemon:
        daemon.load("m", table_model(1))
        away, pause_s = daemon.home / "away", soak.seconds(5 * POLL_S)
        with back_at_baseline(daemon):
            with Load(daemon.port, ask_for_named_version, 2, pause_s=0.005) as load:
                daemon.repository.rename(away)
                time.sleep(pause_s)
                daemon.repository.mkdir()
                time.sleep(pause_s)
                (away / "m/1/model.onnx").write_bytes(b"junk")
                away.replace(daemon.repository)
                time.sleep(pause_s)
            shutil.rmtree(daemon.repository / "m")
            took_s = seconds_until(lambda: "m" not in in_memory(daemon), "the unload")
        soak.at_most("failed requests", load.failures, 0)
        soak.at_least("time from a deletion to the unload", took_s, POLL_S, "s")
        soak.at_most("time from a deletion to the unload", took_s, 2 * POLL_S + 0.5, "s")


@scenario(limit_s=400)
def swaps_under_load_leave_no_gap(soak):
    """A thousand versions follow each other, and each answer must come wholly from the one that it names."""
    with Daemon() as daemon:
        daemon.load("m", table_model(1))

        def publish(name, swaps):
            """Both rounds write the same files, so that only the swaps differ."""
            with Load(daemon.port, ask_for_named_version, 2) as load:
                for version in range(2, 2 + soak.count(1000)):
                    daemon.add(name, table_model(version), version)
                    daemon.client.load(name) if swaps else daemon.client.get("/v2/models/m/ready")
                    shutil.rmtree(daemon.repository / f"{name}/{version - 1}", ignore_errors=True)
                    time.sleep(0.03)
            return load

        with back_at_baseline(daemon):
            calm, swapping = publish("unused", swaps=False), publish("m", swaps=True)
        soak.note("answers checked", swapping.outcomes["ok"])
        soak.note("p99 without swaps", calm.percentile_ms(99), "ms")
        soak.at_most("failed requests", swapping.failures, 0)
        soak.at_most("p99 with swaps, over that", swapping.percentile_ms(99) / calm.percentile_ms(99), 2)


@scenario(limit_s=200)
def loads_unloads_and_requests_race(soak):
    """Clients load, unload and infer at random, while polls and an idle lifetime do their part too."""
    random = np.random.default_rng(1)

    def act(client):
        choice = random.integers(10)
        if choice < 2:
            (client.load, client.unload)[choice]("m")
        else:
            assert look_up(client, "m") == 1

    with Daemon(*POLL, "--repository-poll-secs", "5ms") as daemon:
        put(daemon.repository / "m/inferd.json", {"idle_lifetime": "500us"})
        daemon.load("m", table_model(1))
        with back_at_baseline(daemon), Load(daemon.port, act, 6) as load:
            time.sleep(soak.seconds(60))
        soak.note("calls", load.outcomes.total())
        soak.at_most("outcomes but 200, 404 and 503", load.failures - load.outcomes[404] - load.outcomes[503], 0)


@scenario(limit_s=200)
def a_swap_that_does_not_fit_keeps_the_old_version(soak):
    """It is tried again and again under load, and must neither disturb clients nor read the new weights."""
    with Daemon("--max-model-memory", "100M") as daemon:
        daemon.load("m", table_model(1, 60 * MIB))
        daemon.add("m", table_model(2, 60 * MIB), 2)
        before = resident_bytes(daemon.process.pid)
        with back_at_baseline(daemon), Load(daemon.port, ask_for_named_version, 2) as load:
            statuses = [answer_or_status(daemon.client.load, "m") for _ in range(soak.count(1000))]
        soak.at_most("swaps that were not refused", sum(status != 503 for status in statuses), 0)
        soak.at_most("failed requests", load.failures, 0)
        soak.at_most("growth of memory", (resident_bytes(daemon.process.pid) - before) / MIB, 10, "MiB")


@scenario(limit_s=600)
def cycles_of_loading_do_not_grow_memory(soak):
    """A thousand loads and unloads, of models of several sizes, each with a request."""
    sizes_mib, cycles = (16, 1, 8, 24), soak.count(1000, least=80)
    with Daemon() as daemon:
        for size in sizes_mib:
            daemon.add(f"m{size}", table_model(size, size * MIB))
        peaks = []
        with back_at_baseline(daemon):
            for size in itertools.islice(itertools.cycle(sizes_mib), cycles):
                daemon.client.load(f"m{size}")
                assert look_up(daemon.client, f"m{size}") == size
                peaks.append(peak_bytes(daemon.process.pid))
                daemon.client.unload(f"m{size}")
        early = peaks[cycles // 10 - 1]
        soak.note("peak in the first tenth", early / MIB, "MiB")
        soak.at_most("growth of the peak after that", (peaks[-1] / early - 1) * 100, 5, "%")


@scenario(limit_s=300)
def memory_goes_back_to_the_system(soak):
    """After an unload, and after an idle lifetime, for models both above and below the allocator's thresholds."""
    with Daemon() as daemon, back_at_baseline(daemon):
        waits_s, pid = {"an unload": [], "the idle lifetime": []}, daemon.process.pid
        for turn, size_mib in enumerate((400, 400, 30, 30, 20, 20, 100, 100)[: soak.count(8, least=2)]):
            size_bytes, idles = max(soak.count(size_mib), 20) * MIB, turn % 2
            put(daemon.repository / "m/inferd.json", {"idle_lifetime": "1s"} if idles else {})
            limit = resident_bytes(pid) + size_bytes // 10
            daemon.load("m", table_model(turn, size_bytes))
            assert look_up(daemon.client, "m") == turn
            assert resident_bytes(pid) > limit
            time.sleep(1) if idles else daemon.client.unload("m")
            took_s = seconds_until(lambda limit=limit: resident_bytes(pid) < limit, "the memory to go back")
            waits_s["the idle lifetime" if idles else "an unload"].append(took_s)
            if idles:
                assert look_up(daemon.client, "m") == turn
                daemon.client.unload("m")
                wait_until(lambda limit=limit: resident_bytes(pid) < limit, "the memory to go back")
        for cause, times in waits_s.items():
            soak.at_most(f"longest time to give back 90% after {cause}", max(times), 5, "s")


@scenario(limit_s=300)
def bad_settings_change_nothing(soak):
    """Good and bad settings alternate under load. The check and a reload must agree on each."""
    with Daemon() as scratch:
        good = f"model-repository = {scratch.repository}\n"
        config, settings = put(scratch.home / "inferd.conf", good), scratch.repository / "m/inferd.json"
        scratch.add("m", table_model(1))
        turns = (
            (good + "max-queue-lenght = 5\n", {}, False),
            (good + "max-queue-length = 500\n", {}, True),
            (good + "max-queue-length = -1\n", {}, False),
            (good, {"warm_up": [{"x": [1, 2]}]}, False),
            (good, {"warm_up": [{"x": [2]}]}, True),
        )
        wrong_verdicts = 0
        with Daemon("--config", config, repository=False) as daemon:
            with back_at_baseline(daemon, "m", LOOKUP, {"y": [1, 1]}), Load(daemon.port, ask_for_named_version) as load:
                for text, model_settings, is_good in itertools.islice(itertools.cycle(turns), soak.count(500)):
                    put(config, text)
                    put(settings, model_settings)
                    wrong_verdicts += (run_inferd("--config", config, "--check").returncode == 0) != is_good
                    wrong_verdicts += ("error" not in reload(daemon)) != is_good
            soak.at_most("wrong verdicts", wrong_verdicts, 0)
            soak.at_most("failed requests", load.failures, 0)


@scenario(limit_s=200)
def polling_many_models_costs_little(soak):
    """An idle daemon watches a hundred models of three versions each."""
    with Daemon() as scratch:
        for number, version in itertools.product(range(100), (1, 2, 3)):
            scratch.add(f"m{number}", scaling_model(version), version)
        with Daemon("--model-repository", scratch.repository, repository=False) as daemon:
            time.sleep(2 * POLL_S)
            seconds, log, used = soak.seconds(70, least=4), daemon.log(), cpu_seconds(daemon.process.pid)
            time.sleep(seconds)
            soak.at_most("share of a core", (cpu_seconds(daemon.process.pid) - used) / seconds * 100, 0.1, "%")
            soak.at_most("lines logged", daemon.log().count("\n") - log.count("\n"), 0)
