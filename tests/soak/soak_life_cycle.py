"""Idling, stopping and starting again."""

import time

from soak.frame import back_at_baseline, cpu_seconds, scenario
from support.daemon import Daemon
from support.serving import rows, scaling_model


@scenario(limit_s=180)
def an_idle_daemon_rests(soak):
    """With models loaded and no requests for a minute, it uses no time and logs nothing."""
    with Daemon() as daemon:
        daemon.load("m", scaling_model(2))
        with back_at_baseline(daemon):
            daemon.client.infer("m", rows(1))
            time.sleep(1)
            seconds, log, used = soak.seconds(60, least=3), daemon.log(), cpu_seconds(daemon.process.pid)
            time.sleep(seconds)
            soak.at_most("share of a core", (cpu_seconds(daemon.process.pid) - used) / seconds * 100, 0.1, "%")
            soak.at_most("lines logged", daemon.log().count("\n") - log.count("\n"), 0)
