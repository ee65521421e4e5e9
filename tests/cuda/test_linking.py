"""The daemon needs no CUDA, and its module needs no more than the driver."""

import os
import re
import subprocess
import unittest
from pathlib import Path

INFERD = Path(os.environ["INFERD"])
MODULE = INFERD.with_name("libinferd-cuda.so")
SYSTEM_LIBRARY = r"ld-|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|[a-z]+san)\."


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def needed_by(path):
    return re.findall(r"NEEDED +(\S+)", output_of("objdump", "-p", path))


class Linking(unittest.TestCase):
    def test_the_daemon_links_no_cuda(self):
        self.assertIn("libc.so.6", needed_by(INFERD))
        self.assertEqual([name for name in needed_by(INFERD) if re.match("lib(cu[^r]|nv)", name)], [])
        self.assertNotRegex(output_of("nm", INFERD), r" cuda(Malloc|LaunchKernel)\b")

    @unittest.skipUnless(MODULE.exists(), "nvcc did not build the module")
    def test_the_module_stands_alone_and_has_one_entry_point(self):
        others = [name for name in needed_by(MODULE) if not re.match(SYSTEM_LIBRARY, name)]
        self.assertEqual(others, [])
        symbols = output_of("nm", "--dynamic", "--defined-only", MODULE)
        self.assertRegex(symbols, r"\A\w+ \w inferd_\w+\n\Z")
