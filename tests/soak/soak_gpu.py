"""A GPU's faults and its memory, on the emulated module that `make check` leaves beside the daemon."""

import contextlib
import os
import time
from pathlib import Path

from soak.frame import Load, Skipped, back_at_baseline, scenario
from support.daemon import PATIENCE_S, Refused, wait_until
from support.gpu_serving import MODULE, GpuDaemon, check_answer, dense_model
from support.observing import read_metrics


def start(*arguments):
    module = Path(MODULE or Path(os.environ["INFERD"]).resolve().parent / "libinferd-cuda-emulated.so")
    if not module.exists():
        raise Skipped(f"there is no {module.name}")
    daemon = GpuDaemon("cuda", *arguments, module=module)
    daemon.load("dense", dense_model())
    return daemon


def is_unready(daemon):
    with contextlib.suppress(Refused, OSError):
        return not daemon.client.get("/v2/health/ready")["ready"]
    return True


@scenario(limit_s=240)
def a_lost_gpu_ends_the_daemon_promptly(soak):
    """Under load, after an illegal address and after a run that hangs past its limit of 2 s."""
    for fault, limit_s in (("sticky", 0), ("hang", 2)):
        daemon = start("--max-execution-time", "2s")
        try:
            with Load(daemon.port, check_answer, clients=6, pause_s=0.002) as load:
                wait_until(lambda load=load: load.outcomes["ok"] > 50, "answers")
                daemon.inject(fault)
                lost = time.monotonic() + limit_s
                wait_until(lambda daemon=daemon: is_unready(daemon), "it to be unready")
                soak.at_most(f"{fault}: until unready", time.monotonic() - lost, 1, "s")
                soak.at_least(f"{fault}: exit status", daemon.process.wait(PATIENCE_S), 1)
                soak.at_most(f"{fault}: until the exit", time.monotonic() - lost, 10, "s")
        finally:
            daemon.kill()


@scenario(limit_s=400)
def varied_requests_leave_no_gpu_memory_behind(soak):
    """GPU memory stays within 5% of its peak in the first tenth of two minutes."""

    def used_bytes():
        return read_metrics(daemon.client).value("inferd_device_memory_used_bytes", device="cuda:0")

    def send(client):
        check_answer(client, count=1 + time.monotonic_ns() // 1000 % 32)

    with start() as daemon, back_at_baseline(daemon):
        sizes = []
        with Load(daemon.port, send, clients=8) as load:
            for _ in range(100):
                time.sleep(soak.seconds(120, least=8) / 100)
                sizes.append(used_bytes())
        soak.note("requests", load.outcomes["ok"])
        soak.at_most("failures", load.failures, 0)
        soak.at_most("growth after the first tenth", (max(sizes) / max(sizes[:10]) - 1) * 100, 5, "%")
