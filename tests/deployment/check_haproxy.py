"""Three daemons behind a real HAProxy, with the example's configuration."""

import contextlib
import re
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from deployment.digits import MODEL, ROOT, ask, ask_and_hang_up
from soak.frame import Load, scenario
from support.daemon import Client, Daemon, wait_until


def start_daemon(port=0):
    return Daemon(MODEL, "--http-port", port, "--threads", 1, "--stop-delay", "2s", repository=False)


def await_traffic(daemon):
    wait_until(lambda: daemon.client.stats("digits")["inference_count"] > 100, "HAProxy to use the daemon")


@contextlib.contextmanager
def haproxy(ports):
    """Only the addresses differ from the example. Gives the port."""
    config = (ROOT / "packaging" / "haproxy.cfg").read_text()
    with socket.create_server(("127.0.0.1", 0)) as front, tempfile.TemporaryDirectory() as folder:
        config, n_binds = re.subn(r"bind \S+", f"bind fd@{front.fileno()}", config)
        places = iter(ports)
        config, n_servers = re.subn(
            r"(?m)^( +server \w+) \S+$", lambda line: f"{line[1]} 127.0.0.1:{next(places)}", config
        )
        assert (n_binds, n_servers) == (1, len(ports))
        path = Path(folder, "haproxy.cfg")
        path.write_text(config)
        with subprocess.Popen(["haproxy", "-q", "-db", "-f", path], pass_fds=[front.fileno()]) as process:
            try:
                yield front.getsockname()[1]
            finally:
                process.kill()


@scenario(limit_s=300)
def a_rolling_restart_and_a_kill_fail_no_request(soak):
    """Under load, each daemon is stopped and started in turn; then one is killed while it holds requests."""
    daemons = [start_daemon() for _ in range(3)]
    with haproxy([daemon.port for daemon in daemons]) as port:
        with (
            Load(port, ask, 4, pause_s=0.005) as kept,
            Load(port, ask_and_hang_up, 2, pause_s=0.005) as fresh,
            Load(port, lambda client: ask(client, images=147), 1, pause_s=0.1) as large,
        ):
            for index, daemon in enumerate(daemons):
                await_traffic(daemon)
                daemon.stop()
                daemons[index] = start_daemon(daemon.port)
                await_traffic(daemons[index])

            victim = daemons.pop()
            victim.process.send_signal(signal.SIGSTOP)
            time.sleep(0.5)
            victim.kill()
            daemons.append(start_daemon(victim.port))
            await_traffic(daemons[-1])
        with Client(port) as client:
            client.begin("POST", "/v2/repository/models/digits/unload")
            soak.expect(
                "a call that would reach one daemon only is denied", client.connection.getresponse().status, 403
            )
    for daemon in daemons:
        daemon.stop()
    for kind, load in (("kept connections", kept), ("new connections", fresh), ("600 KB bodies", large)):
        soak.at_most(f"failed of {load.outcomes.total()} requests with {kind} {set(load.outcomes)}", load.failures, 0)
    soak.at_least(
        "the longest wait, which shows that the kill caught a request",
        max(load.percentile_ms(100) for load in (kept, fresh)),
        300,
        "ms",
    )
