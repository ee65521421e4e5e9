"""What the build derives from the daemon's flags: the manuals and the commented config file."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from support.daemon import PATIENCE_S, Daemon

BUILT = Path(os.environ["INFERD"]).parent / "daemon"
COMMANDS = {"config", "check", "inspect", "profile", "shape", "help", "version"}


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=True)


class Described(unittest.TestCase):
    def setUp(self):
        self.flags = set(re.findall(r"(?m)^  --(\S+)", run(os.environ["INFERD"], "--help").stdout))
        self.assertGreater(len(self.flags), 30)

    def entries(self, page, pattern):
        text = (BUILT / page).read_text().replace("\\-", "-")
        self.assertNotRegex(text, r"@\w+@")
        return set(re.findall(pattern, text))

    def test_the_manuals_and_the_config_file_have_every_flag(self):
        self.assertEqual(self.entries("inferd.1", r"\.TP\n\\fB--([\w-]+)"), self.flags)
        settings = self.entries("inferd.conf.5", r"\.TP\n\\fB([\w-]+) =")
        self.assertLessEqual(
            self.flags - settings, COMMANDS | {name for name in self.flags if name.startswith("profile")}
        )
        self.assertEqual(settings & COMMANDS, set())
        self.assertEqual(self.entries("inferd.conf", r"(?m)^#([\w-]+) = "), settings)

    def test_the_manuals_are_well_formed(self):
        if not shutil.which("groff"):
            self.skipTest("it needs groff")
        for page in ("inferd.1", "inferd.conf.5"):
            self.assertEqual(run("groff", "-man", "-Tutf8", "-ww", "-z", BUILT / page).stderr, "")

    def test_the_config_file_works_with_every_default_uncommented(self):
        text, count = re.subn(r"(?m)^#([\w-]+ = [a-z0-9].*)", r"\1", (BUILT / "inferd.conf").read_text())
        self.assertGreater(count, 15)
        self.assertIn("\nmax-stop-time = 25s\n", text)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "inferd.conf").write_text(text)
            with Daemon("--config", Path(folder, "inferd.conf")) as daemon:
                self.assertEqual(daemon.client.index(), [])
