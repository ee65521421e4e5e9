"""A throwaway copy of the Debian tree that $TREE names, running a real systemd. The packages are in its /debs."""

import contextlib
import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

from support.daemon import wait_until

CLONE_NEWNET = 0x40000000
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8"}
INSTALL = "apt-get install --yes --no-install-recommends"


class Container:
    def __init__(self, pid):
        self.pid, self.root = pid, Path(f"/proc/{pid}/root")

    def attempt(self, script):
        command = ["nsenter", "--all", f"--target={self.pid}", "sh", "-ec", script]
        output = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, env=ENVIRONMENT, text=True, timeout=300, **output)

    def run(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, f"{script}: {done.stdout[-3000:]}"
        return done.stdout.strip()

    def show(self, member, unit="inferd.service"):
        return self.run(f"systemctl show --value --property={member} {unit}")

    def write(self, path, text):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


def _own_control_group():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    top = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
    groups = Path("/proc/self/cgroup").read_text().splitlines()
    return Path(top + next(line[3:] for line in groups if line.startswith("0::")))


def _remove_control_group(group):
    wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text(), "the container to end")
    for folder, _, _ in os.walk(group, topdown=False):
        os.rmdir(folder)


@contextlib.contextmanager
def booted():
    """The calling thread, and those that it starts, join the container's network for good."""
    with contextlib.ExitStack() as cleanups:
        scratch = cleanups.enter_context(tempfile.TemporaryDirectory(prefix="inferd-"))
        group = _own_control_group() / Path(scratch).name
        group.mkdir()
        cleanups.callback(_remove_control_group, group)
        namespaces = ["--pid", "--mount", "--net", "--uts", "--ipc", "--cgroup"]
        command = ["sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', group, "unshare", *namespaces, "--kill-child"]
        parent = subprocess.Popen([*command, Path(__file__).with_name("boot"), os.environ["TREE"], scratch])
        cleanups.callback(parent.wait)
        cleanups.callback(parent.kill)

        def find_systemd():
            assert parent.poll() is None, "the container did not boot"
            children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()
            return next((int(pid) for pid in children if Path(f"/proc/{pid}/comm").read_text() == "systemd\n"), None)

        container = Container(wait_until(find_systemd, "systemd"))
        wait_until(lambda: container.attempt("systemctl is-active basic.target").returncode == 0, "the boot")
        with open(f"/proc/{container.pid}/ns/net") as network:
            assert ctypes.CDLL(None).setns(network.fileno(), CLONE_NEWNET) == 0
        try:
            yield container
        except BaseException:
            print(container.attempt("journalctl --no-pager --lines=40").stdout)
            raise
