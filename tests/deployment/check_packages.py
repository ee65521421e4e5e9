"""The Debian packages in $DEBS, in a fresh tree."""

import os
import subprocess
from pathlib import Path

from deployment.container import INSTALL, booted
from deployment.digits import ask_and_hang_up
from soak.frame import scenario
from support.daemon import Client, wait_until

# All that has our name, but for the packages themselves and what the kernel and systemd hold in memory.
TRACES = "find / /run -xdev -path /debs -prune -o -path /run/systemd -prune -o -iname '*infer[dc]*' -print"


@scenario(limit_s=900)
def the_packages_install_serve_and_purge(soak):
    """From a minimal Debian to a served example, and back."""
    with booted() as container:
        soak.expect("the tree has no trace of inferd", container.run(TRACES), "")
        container.run(f"{INSTALL} /debs/*.deb")
        names = container.run("for deb in /debs/*.deb; do dpkg-deb --field $deb Package; done").split()
        sizes_kib = {
            name: int(container.run(f"dpkg-query --show --showformat='${{Installed-Size}}' {name}")) for name in names
        }
        if "inferd-cuda" in sizes_kib:
            soak.note("the CUDA module's installed size", sizes_kib.pop("inferd-cuda") * 1024 / 1e6, "MB")
        soak.at_most(f"the installed size of {', '.join(sizes_kib)}", sum(sizes_kib.values()) * 1024 / 1e6, 5, "MB")

        units = "inferd.service inferd.socket inferd-http.socket"
        soak.expect("the units are enabled", container.run(f"systemctl is-enabled {units}").split(), ["enabled"] * 3)
        soak.expect("and active", container.run(f"systemctl is-active {units}").split(), ["active"] * 3)
        container.run("inferd --check --config /etc/inferd/inferd.conf")
        container.run("cp /usr/share/inferd/examples/digits/digits.onnx /var/lib/inferd/models")
        wait_until(lambda: "READY" in container.run("inferctl models"), "the model to be noticed")
        soak.expect("a model that is copied in is served", ask_and_hang_up(Client(8000)))

        # The tree has no compiler, so this machine's builds against the installed header and library.
        library = next(container.root.glob("usr/lib/*/libinferd.so")).parent
        example = container.root / "usr/share/inferd/examples/minimal.c"
        header = ["-idirafter", container.root / "usr/include"]
        subprocess.run(
            ["cc", *header, example, f"-L{library}", "-linferd", "-o", container.root / "minimal"], check=True
        )
        soak.expect("the C example links and runs", len(container.run("/minimal").splitlines()), 10)

        container.run(f"apt-get purge --yes {' '.join(names)}")
        kept = ["/var/lib/inferd", "/var/lib/inferd/models", "/var/lib/inferd/models/digits.onnx"]
        soak.expect("a purge keeps the operator's models", container.run("find /var/lib/inferd").split(), kept)
        container.run(f"{INSTALL} /debs/*.deb")
        soak.expect("which a new installation serves", ask_and_hang_up(Client(8000)))
        container.run(f"rm {kept[-1]}; apt-get purge --yes {' '.join(names)}")
        soak.expect("without models a purge leaves no file", container.run(TRACES), "")
        soak.expect("and no unit", container.run("systemctl list-units --all --no-legend 'inferd*'"), "")
        soak.expect("and no process", container.attempt("grep -x inferd /proc/*/comm").stdout, "")


@scenario(limit_s=600)
def lintian_has_no_complaint(soak):
    """No error and no warning."""
    (changes,) = Path(os.environ["DEBS"]).glob("*.changes")
    report = subprocess.run(
        ["lintian", "--allow-root", "--fail-on=error,warning", changes], capture_output=True, text=True
    )
    soak.expect("lintian", (report.returncode, report.stdout), (0, ""))
