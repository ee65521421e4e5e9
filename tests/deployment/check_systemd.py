"""The packaged units under a real systemd."""

import contextlib
import http.client
import json
import re
import ssl
import subprocess
import time

from deployment.container import INSTALL, booted
from deployment.digits import IMAGE, ask, ask_and_hang_up
from soak.frame import Load, scenario
from support.daemon import Client, wait_until
from support.frames import Connection
from support.grpc_client import Channel

UNITS = "inferd.service inferd.socket inferd-http.socket inferd-nvidia.service"
CONFIG = "etc/inferd/inferd.conf"
PORT = 8000
GRPC_UNIT = """[Socket]
ListenStream=127.0.0.1:8001
FileDescriptorName=grpc
Service=inferd.service

[Install]
RequiredBy=inferd.service
"""


@contextlib.contextmanager
def serving():
    with booted() as container:
        container.run(f"{INSTALL} /debs/inferd_*.deb")
        container.run(
            "cp /usr/share/inferd/examples/digits/digits.onnx /var/lib/inferd/models; systemctl reload inferd"
        )
        wait_until(lambda: container.show("StatusText") == "Serving 1 model version", "the model")
        yield container


def ask_socket(address):
    try:
        with contextlib.closing(Connection(address)) as connection:
            reply = connection.infer("digits", IMAGE)
    except EOFError as fault:
        raise ConnectionResetError from fault
    if reply.error:
        raise ConnectionAbortedError(reply.message)
    assert reply[next(iter(reply.outputs))].argmax() == 2
    return True


@contextlib.contextmanager
def under_load(container):
    path = container.root / "run/inferd/inferd.sock"
    with (
        Load(PORT, ask_and_hang_up, 2, pause_s=0.005) as fresh,
        Load(PORT, ask, 2, pause_s=0.005) as kept,
        Load(PORT, lambda _: ask_socket(path), 2, pause_s=0.005) as local,
    ):
        loads = {"new HTTP connections": fresh, "kept HTTP connections": kept, "new socket connections": local}
        yield loads


def await_answers(loads):
    for load in loads.values():
        count = load.outcomes["ok"]
        wait_until(lambda load=load, count=count: load.outcomes["ok"] > count + 50, "answers")


def await_new_daemon(container, old_pid):
    wait_until(lambda: container.show("MainPID") != old_pid and container.show("SubState") == "running", "a restart")


@scenario(limit_s=600)
def the_units_serve_in_a_sandbox(soak):
    """Start, status, the journal, permissions, and systemd's own verdicts."""
    with serving() as container, Client(PORT) as client:
        soak.expect(
            "systemd-analyze verify has no remark", container.run(f"systemd-analyze verify --man=no {UNITS}"), ""
        )
        verdict = container.run("systemd-analyze security --offline=yes /lib/systemd/system/inferd.service")
        soak.at_most(
            "systemd-analyze security", float(re.search(r"Overall exposure level.*: ([\d.]+)", verdict)[1]), 2.0
        )
        soak.expect("HTTP serves the example", ask(client))
        pid = container.show("MainPID")
        soak.expect("it runs as inferd", container.run(f"stat --format=%U /proc/{pid}/task"), "inferd")
        soak.expect("a system call filter holds", "Seccomp:\t2" in container.run(f"cat /proc/{pid}/status"))
        inside = f"nsenter --mount --target={pid}"
        soak.expect(
            "the models are read-only",
            "Read-only" in container.attempt(f"{inside} touch /var/lib/inferd/models/x").stdout,
        )
        container.run(f"{inside} setpriv --reuid=inferd touch /var/cache/inferd/x")

        as_nobody = "setpriv --reuid=nobody --regid=nogroup"
        soak.expect(
            "the group may use the socket", "digits" in container.run(f"{as_nobody} --groups=inferd inferctl models")
        )
        soak.expect(
            "others may not", "denied" in container.attempt(f"{as_nobody} --clear-groups inferctl models").stdout
        )

        container.write("/var/lib/inferd/models/bad.onnx", "junk")
        container.run("systemctl reload inferd")
        errors = "journalctl --unit=inferd --priority=warning --output=cat"
        wait_until(lambda: "'bad'" in container.run(errors), "the journal to have the failed load")
        soak.expect("the journal tells faults from news", "listening on" not in container.run(errors))

        container.run("systemctl stop inferd")
        soak.expect(
            "it stops with status 0", (container.show("Result"), container.show("ExecMainStatus")), ("success", "0")
        )
        client.close()
        soak.expect("a connection starts it again", ask(client))


@scenario(limit_s=600)
def reloads_and_restarts_fail_no_request(soak):
    """Under load: good and bad reloads, restarts, and an upgrade of the package."""
    with serving() as container:
        config, pid = container.root / CONFIG, container.show("MainPID")
        text = config.read_text()
        with under_load(container) as loads:
            config.write_text(text + "max-queue-length = many\n")
            container.attempt("systemctl reload inferd")
            wait_until(lambda: "reload failed" in container.show("StatusText"), "the status to show the mistake")
            soak.expect(
                "the status names the bad line",
                f"inferd.conf:{text.count(chr(10)) + 1}" in container.show("StatusText"),
            )
            config.write_text(text + "max-queue-length = 77\n")
            container.run("systemctl reload inferd")
            wait_until(lambda: container.show("StatusText") == "Serving 1 model version", "the good reload")
            soak.expect("reloads keep the process", container.show("MainPID"), pid)
            for _ in range(soak.count(10, least=2)):
                await_answers(loads)
                container.run("systemctl restart inferd")
            pid = container.show("MainPID")
            container.run("dpkg --install /debs/inferd_*.deb")
            soak.expect("an upgrade restarts it", container.show("MainPID") != pid)
            await_answers(loads)
        for kind, load in loads.items():
            soak.at_most(f"failed of {load.outcomes.total()} requests on {kind} {set(load.outcomes)}", load.failures, 0)
            soak.note("  the longest wait", load.percentile_ms(100), "ms")


@scenario(limit_s=600)
def a_kill_or_a_hang_refuses_no_connection(soak):
    """Under load: SIGKILL, then a daemon that stands still until the watchdog ends it."""
    with serving() as container:
        container.write("/etc/systemd/system/inferd.service.d/test.conf", "[Service]\nWatchdogSec=3\nLimitCORE=0\n")
        container.run("systemctl daemon-reload; systemctl restart inferd")
        with under_load(container) as loads:
            time.sleep(4)
            soak.expect("a healthy daemon feeds the watchdog", container.show("NRestarts"), "0")
            for signal in ("KILL", "STOP"):
                pid = container.show("MainPID")
                container.run(f"kill -{signal} {pid}")
                await_new_daemon(container, pid)
                await_answers(loads)
        soak.expect("systemd restarted it twice", container.show("NRestarts"), "2")
        soak.expect("once for the watchdog", "Watchdog timeout" in container.run("journalctl --unit=inferd"))
        for kind, load in loads.items():
            refused = load.outcomes["ConnectionRefusedError"] + load.outcomes["FileNotFoundError"]
            soak.at_most(f"refused of {load.outcomes.total()} requests on {kind}", refused, 0)
            soak.at_most("  lost with a daemon, one at most for each client and death", load.failures, 4)


@scenario(limit_s=600)
def ports_and_credentials_are_set_as_the_manual_says(soak):
    """Other ports by drop-ins, and keys and a certificate from the store of credentials."""
    with serving() as container:
        drop_in = "/etc/systemd/system/{}.socket.d/override.conf"
        container.write(drop_in.format("inferd-http"), "[Socket]\nListenStream=\nListenStream=0.0.0.0:8080\n")
        container.write(drop_in.format("inferd"), "[Socket]\nListenStream=127.0.0.1:8001\n")
        container.run("systemctl daemon-reload; systemctl restart inferd.socket inferd-http.socket")
        soak.expect("HTTP has moved", ask_and_hang_up(Client(8080)))
        soak.expect("the socket protocol is on TCP too", ask_socket(8001))

        key, store = "a-key-for-this-test-alone", container.root / "etc/credstore"
        container.write("/etc/credstore/inferd.api-keys", key + "\n")
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
        files = ["-keyout", store / "inferd.tls-key", "-out", store / "inferd.tls-cert"]
        subprocess.run([*request.split(), *files], check=True, capture_output=True)
        container.run("chmod -R go= /etc/credstore; systemctl restart inferd")
        trust = ssl.create_default_context(cafile=store / "inferd.tls-cert")
        for headers, status in (({}, 401), ({"Authorization": f"Bearer {key}"}, 200)):
            with contextlib.closing(
                http.client.HTTPSConnection("localhost", 8080, context=trust, timeout=60)
            ) as secure:
                secure.request("GET", "/v2/models/digits", headers=headers)
                reply = secure.getresponse()
                json.load(reply)
                soak.expect(f"HTTPS {'with' if headers else 'without'} the key", reply.status, status)


def ask_grpc(port):
    with Channel(port) as channel:
        return next(iter(channel.infer("digits", IMAGE).values())).argmax() == 2


@scenario(limit_s=600)
def grpc_is_opened_as_the_manual_says(soak):
    """By the config file, and then by a socket unit."""
    with serving() as container:
        container.run(f"echo 'grpc-port = 8001' >>/{CONFIG}; systemctl restart inferd")
        soak.expect("the config file opens gRPC", ask_grpc(8001))
        container.write("/etc/systemd/system/inferd-grpc.socket", GRPC_UNIT)
        container.run("systemctl enable inferd-grpc.socket; systemctl restart inferd")
        soak.expect("a socket unit takes its place", ask_grpc(8001))
        container.run("systemctl stop inferd")
        soak.expect("a call starts the daemon again", ask_grpc(8001))
