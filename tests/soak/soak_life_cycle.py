"""Stopping and starting again, and fitting the machine."""

import contextlib
import os
import re
import tempfile
import time
import unittest
from pathlib import Path

import numpy as np
from soak.frame import Load, Skipped, back_at_baseline, scenario
from support.daemon import PATIENCE_S, Client, Daemon, Refused, wait_until
from support.frames import Connection
from support.machine import cpu_seconds, dense_network, emulator, model_that_never_warms, threads
from support.manager import Manager
from support.serving import ENDLESS_INPUT, PATIENT, endless_model, rows, scaling_model


def ask_double(client):
    np.testing.assert_array_equal(client.infer("m", rows(3))["y"], [[6, 6.5, 7, 7.5]])


def seconds_to_exit(daemon, since):
    daemon.process.wait(PATIENCE_S)
    return time.monotonic() - since


@scenario(limit_s=180)
def an_idle_daemon_rests(soak):
    """With models loaded and no requests for a minute, under a watchdog, it uses no time and logs nothing."""
    with Manager() as manager:
        for index in range(20):
            (manager.repository / f"{'m' * (index + 1)}.onnx").write_bytes(scaling_model(2))
        manager.start()
        manager.await_notice("READY")
        with Client(manager.port) as client:
            ask_double(client)
            time.sleep(2)
            seconds, log, used = soak.seconds(60, least=5), manager.log(), cpu_seconds(manager.process.pid)
            time.sleep(seconds)
            soak.at_most("share of a core", (cpu_seconds(manager.process.pid) - used) / seconds * 100, 0.1, "%")
            soak.at_most("lines logged", manager.log().count("\n") - log.count("\n"), 0)
            ask_double(client)


@scenario(limit_s=180)
def a_stop_under_load_takes_its_steps(soak):
    """With a run that never ends: unready at once, serving through the delay, then 503s, and gone within the limit."""
    delay_s, limit_s = soak.seconds(5, least=2), soak.seconds(25, least=5)
    times = ["--stop-delay", f"{delay_s * 1000:.0f}ms", "--max-stop-time", f"{limit_s * 1000:.0f}ms"]
    with Daemon("--threads", 2, *times) as daemon, Client(daemon.port) as endless:
        daemon.load("m", scaling_model(2))
        daemon.load("endless", endless_model())
        # Eight times the usual work, which two fast cores would finish within the limit.
        endless.begin_infer("endless", {"x": ENDLESS_INPUT["x"].repeat(2, 0)}, parameters=PATIENT)
        wait_until(lambda: daemon.client.stats("endless")["scheduling"]["running"], "the run")
        with Load(daemon.port, ask_double, pause_s=0.005) as early:
            time.sleep(0.5)
            start = time.monotonic()
            daemon.process.terminate()
            with contextlib.suppress(Refused):
                wait_until(lambda: not daemon.client.get("/v2/health/ready"), "it to go unready")
            soak.at_most("unready after", (time.monotonic() - start) * 1000, 100, "ms")
            time.sleep(delay_s - 0.5)
        soak.at_most(f"failed of {early.outcomes.total()} requests through the delay", early.failures, 0)
        wait_until(lambda: "stopping" in daemon.log(), "the delay to end")
        with Load(daemon.port, ask_double, pause_s=0.005) as late:
            time.sleep((limit_s - delay_s) / 3)
        soak.expect("later requests get 503", set(late.outcomes), {503})
        soak.expect("so does the run that never ends", endless.connection.getresponse().status, 503)
        soak.at_most("it exits after", seconds_to_exit(daemon, start), limit_s, "s")


@scenario(limit_s=120)
def a_stop_during_a_load_is_prompt(soak):
    """The load would take minutes."""
    with Manager() as manager:
        (manager.repository / "slow.onnx").write_bytes(model_that_never_warms())
        manager.start()
        time.sleep(soak.seconds(5))
        start = time.monotonic()
        manager.stop()
        soak.at_most("it exits after", time.monotonic() - start, 25, "s")
        soak.expect("it was never ready", manager.having("READY"), [])


@scenario(limit_s=600)
def restarts_on_passed_sockets_lose_nothing(soak):
    """200 restarts under load, with connections that are kept and connections that are new."""

    def ask_and_hang_up(client):
        ask_double(client)
        client.close()

    with Manager() as manager:
        (manager.repository / "m.onnx").write_bytes(scaling_model(2))
        manager.start()
        with Load(manager.port, ask_double, 3) as kept, Load(manager.port, ask_and_hang_up, 3, 0.002) as fresh:
            for _ in range(soak.count(200)):
                manager.await_notice("READY")
                time.sleep(0.1)
                manager.stop()
                manager.start()
        for kind, load in (("kept", kept), ("new", fresh)):
            soak.at_most(f"failed of {load.outcomes.total()} requests on {kind} connections", load.failures, 0)
            soak.note("  the longest wait", load.percentile_ms(100), "ms")


@scenario(limit_s=600)
def every_start_after_sigkill_replaces_the_socket(soak):
    """200 kills, with a client connected."""
    with tempfile.TemporaryDirectory() as folder:
        path, model = Path(folder, "inferd.sock"), Path(folder, "m.onnx")
        model.write_bytes(scaling_model(2))
        starts, answers = soak.count(200), 0
        for _ in range(starts):
            daemon = Daemon(model, "--socket", path, repository=False)
            with contextlib.closing(Connection(path)) as connection:
                answers += connection.infer("m", rows(1))["y"][0, 0] == 2
                daemon.kill()
            assert path.exists()
        soak.at_least("starts that answered on the socket", answers, starts)


@scenario(limit_s=600)
def older_cpus_give_the_same_answers(soak):
    """Under emulation, on generations of x86-64, and on the default CPUs of virtual machines."""
    model, inputs = dense_network(batch=soak.count(8, least=1))
    with Daemon("--kernels", "reference", "--device", "cpu") as native:
        native.load("m", model)
        expected = native.client.infer("m", inputs)["y"]
    older = ["Opteron_G1", "Opteron_G3", "Opteron_G5", "qemu64", "kvm64", "Nehalem", "SandyBridge", "Haswell,-fma"]
    for cpu, family in {**dict.fromkeys(older, "portable"), "Haswell": "avx2"}.items():
        try:
            launcher = emulator(cpu)
        except unittest.SkipTest as reason:
            raise Skipped(reason) from None
        with Daemon("--device", "cpu", launcher=launcher) as emulated:
            emulated.load("m", model)
            soak.expect(f"{cpu} gets {family} kernels", f"{family} kernels" in emulated.log())
            error = np.abs(emulated.client.infer("m", inputs, parameters=PATIENT)["y"] - expected).max()
            soak.at_most("  the largest error in a probability", error, 1e-5)


@contextlib.contextmanager
def group_within_a_quota_of_one_cpu():
    """A real control group with no limit of its own, in a parent that has one. Gives the parent's folder."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    for _, top, kind, options, *_ in mounts:
        if kind == "cgroup" and "cpu" in options.split(","):
            quota = "cpu.cfs_quota_us", "100000"
        elif kind == "cgroup2" and "cpu" in Path(top, "cgroup.subtree_control").read_text().split():
            quota = "cpu.max", "100000 100000"
        else:
            continue
        if os.access(top, os.W_OK):
            break
    else:
        raise Skipped("it needs the right to make a control group for the CPU")
    parent = Path(tempfile.mkdtemp(prefix="inferd-", dir=top))
    with contextlib.ExitStack() as cleanups:
        cleanups.callback(parent.rmdir)
        (parent / quota[0]).write_text(quota[1])
        (parent / "inner").mkdir()
        cleanups.callback((parent / "inner").rmdir)
        yield parent


@scenario(limit_s=180)
def a_parents_cpu_quota_sizes_the_pool(soak):
    """Under a real quota of one CPU and more work than that can do."""
    if len(os.sched_getaffinity(0)) < 2:
        raise Skipped("it needs two CPUs")
    model, inputs = dense_network()
    with group_within_a_quota_of_one_cpu() as parent:
        launcher = ["sh", "-ec", 'echo $$ >"$0/inner/cgroup.procs"; exec "$@"', parent]
        with Daemon("--device", "cpu", launcher=launcher) as daemon:
            soak.expect("it computes on one thread", re.search(r"(\d+) threads?\b", daemon.log())[1], "1")
            daemon.load("m", model)
            with back_at_baseline(daemon), Load(daemon.port, lambda client: client.infer("m", inputs)) as load:
                time.sleep(soak.seconds(30))
            soak.at_most(f"failed of {load.outcomes.total()} requests", load.failures, 0)
            allowed = {thread["Cpus_allowed_list"] for thread in threads(daemon.process.pid)}
            soak.expect("no thread is pinned", allowed, {threads(os.getpid())[0]["Cpus_allowed_list"]})
