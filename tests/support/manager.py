"""A stand-in for systemd, written from sd_listen_fds(3) and sd_notify(3). It holds the sockets, and starts daemons."""

import contextlib
import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from support.daemon import PATIENCE_S, wait_until


def tcp_listener():
    return socket.create_server(("127.0.0.1", 0), backlog=1024)


class Manager:
    """`sockets` holds pairs of a name and a socket, and `notices` a dictionary for each that the daemon has sent."""

    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="inferd-"))
        self.repository, self.socket_path = self.home / "models", self.home / "passed.sock"
        self.repository.mkdir()
        local = socket.create_server(str(self.socket_path), family=socket.AF_UNIX)
        self.sockets = [("http", tcp_listener()), ("socket", tcp_listener()), ("socket", local)]
        self.port, self.socket_port = (held.getsockname()[1] for _, held in self.sockets[:2])
        self.process, self.notices = None, []
        self._inbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._inbox.bind(str(self.home / "notify"))
        self._reader = threading.Thread(target=self._read_notices, daemon=True)
        self._reader.start()

    def _read_notices(self):
        while message := self._inbox.recv(4096):
            self.notices.append(dict(line.split("=", 1) for line in message.decode().split("\n")))

    def start(self, *arguments, watchdog_us=30_000_000):
        self.notices = []
        high = [fcntl.fcntl(held, fcntl.F_DUPFD, 100) for _, held in self.sockets]
        moves = " ".join(f"{3 + index}<&{fd}-" for index, fd in enumerate(high))
        environment = {
            **os.environ,
            "LISTEN_FDS": str(len(high)),
            "LISTEN_FDNAMES": ":".join(name for name, _ in self.sockets),
            "NOTIFY_SOCKET": str(self.home / "notify"),
            "WATCHDOG_USEC": str(watchdog_us),
            "XDG_RUNTIME_DIR": str(self.home),
        }
        command = ["bash", "-c", f'LISTEN_PID=$$ exec "$@" {moves}', "-", os.environ["INFERD"], "--http-port=0"]
        command += ["--model-repository", self.repository, *map(str, arguments)]
        with (self.home / "log").open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log, env=environment, pass_fds=high)
        for fd in high:
            os.close(fd)

    def having(self, key):
        return [notice for notice in self.notices if key in notice]

    def await_notice(self, key, count=1):
        wait_until(lambda: len(self.having(key)) >= count, f"{key} from the daemon")
        return self.having(key)[count - 1]

    def await_exit(self, status=0):
        assert self.process.wait(PATIENCE_S) == status, f"inferd ended with {self.process.returncode}: {self.log()}"

    def stop(self):
        self.process.terminate()
        self.await_exit()

    def log(self):
        return (self.home / "log").read_text(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.ExitStack() as cleanups:
            cleanups.callback(shutil.rmtree, self.home)
            cleanups.callback(self._inbox.close)
            cleanups.callback(self._reader.join)
            cleanups.callback(self._inbox.sendto, b"", str(self.home / "notify"))
            for _, held in self.sockets:
                cleanups.callback(held.close)
            if self.process and self.process.poll() is None:
                cleanups.callback(self.process.kill)
                self.stop()
