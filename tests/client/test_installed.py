"""The library as its users get it: installed, found by pkg-config, and linked into the examples."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from support.daemon import PATIENCE_S, Daemon

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["INFERD"]).parent
COMPILER = shlex.split(os.environ.get("CC", "cc"))
SANITIZERS = os.environ.get("SANITIZER_CFLAGS", "").split()
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def run(*command, **environment):
    inherited = {key: value for key, value in os.environ.items() if key not in ("MAKEFLAGS", "MFLAGS")}
    done = subprocess.run(
        command, env={**inherited, **environment}, capture_output=True, text=True, timeout=5 * PATIENCE_S, check=False
    )
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.prefix = Path(tempfile.mkdtemp(prefix="inferd-"))
        cls.addClassCleanup(shutil.rmtree, cls.prefix)
        cls.lib = cls.prefix / "lib"
        places = [f"prefix={cls.prefix}", f"libdir={cls.lib}", f"includedir={cls.prefix}/include", "DESTDIR="]
        targets = ["install-libLTLIBRARIES", "install-includeHEADERS", "install-data-local", "install-exec-hook"]
        run(os.environ.get("MAKE", "make"), "-C", BUILD, *targets, *places)
        cls.flags = run("pkg-config", "--cflags", "--libs", "inferd", PKG_CONFIG_PATH=f"{cls.lib}/pkgconfig").split()
        cls.functions = set(re.findall(r"\b(inferd_\w+)\(", (cls.prefix / "include" / "inferd.h").read_text()))
        cls.daemon = Daemon(ROOT / "examples" / "digits" / "digits.onnx", repository=False)
        cls.addClassCleanup(cls.daemon.stop)

    def build_and_run(self, example, compiler, flags):
        program = self.prefix / "program"
        run(*compiler, *STRICT, *SANITIZERS, ROOT / "examples" / example, "-o", program, *flags)
        return run(program, LD_LIBRARY_PATH=str(self.lib), XDG_RUNTIME_DIR=str(self.daemon.home))

    def assert_reads_a_one(self, report):
        self.assertEqual(max(report.splitlines(), key=lambda line: float(line.split()[1]))[:2], "1:")

    def test_the_minimal_program_in_c99(self):
        self.assert_reads_a_one(self.build_and_run("minimal.c", [*COMPILER, "-std=c99"], self.flags))

    @unittest.skipUnless(shutil.which("c++"), "no C++ compiler")
    def test_the_minimal_program_in_cxx(self):
        self.assert_reads_a_one(self.build_and_run("minimal.c", ["c++", "-x", "c++"], self.flags))

    def test_the_frame_loop_with_the_static_library(self):
        report = self.build_and_run("frame_loop.c", COMPILER, ["-Wl,-Bstatic", *self.flags, "-Wl,-Bdynamic"])
        self.assertCountEqual(report.splitlines(), [f"frame {i}: {i % 2}" for i in range(100)])

    def symbols(self, *arguments):
        lines = run("nm", "--defined-only", "--portability", *arguments).splitlines()
        return [tuple(line.split()[:2]) for line in lines if not line.endswith(":")]

    def test_both_libraries_export_the_headers_functions_and_nothing_else(self):
        shared = {name for name, kind in self.symbols("--dynamic", self.lib / "libinferd.so") if kind != "A"}
        later = {"inferd_client_set_key": 2}
        later |= {name: 3 for name in self.functions if re.search("finding|image|classify|detect", name)}
        self.assertEqual(shared, {f"{name}@@INFERD_{later.get(name, 1)}" for name in self.functions})
        self.assertEqual({name for name, _ in self.symbols("--extern-only", self.lib / "libinferd.a")}, self.functions)

    @unittest.skipIf(SANITIZERS, "Python cannot load a sanitized library")
    def test_a_client_can_change_its_key(self):
        library = ctypes.CDLL(str(self.lib / "libinferd.so"))
        library.inferd_client_new.restype = ctypes.c_void_p
        (self.prefix / "keys").write_text(f"{'u' * 16}\n{'m' * 512} manage")
        with Daemon("--api-keys", self.prefix / "keys", "--socket-port", 0) as daemon:
            address = re.search(r"listening on (tcp:\S+)", daemon.log())[1]
            client = ctypes.c_void_p(library.inferd_client_new(address.encode()))
            self.addCleanup(library.inferd_client_free, client)
            not_found, unauthenticated, forbidden = 3, 12, 13
            for key, code in ((b"u" * 16, forbidden), (b"m" * 512, not_found), (None, unauthenticated)) * 2:
                self.assertEqual(library.inferd_client_set_key(client, key), 0)
                self.assertEqual(library.inferd_client_load(client, b"absent", PATIENCE_S * 1000), code)
            self.assertEqual(library.inferd_client_set_key(client, b"m" * 513), 1)

    def test_the_manual_names_every_function(self):
        self.assertEqual(
            self.functions - set(re.findall(r"inferd_\w+", (ROOT / "client" / "libinferd.3").read_text())), set()
        )

    @unittest.skipIf(SANITIZERS, "sanitizers add libraries and variables")
    def test_it_needs_libc_alone_and_has_no_variables(self):
        needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", self.lib / "libinferd.so"))
        self.assertEqual([name for name in needed if not name.startswith(("libc.so", "ld-linux"))], [])
        sections = re.findall(
            r"(?m)^\.t?(?:data|bss)(?:\.rel|\.rel\.local)? +(\d+)", run("size", "-A", self.lib / "libinferd.a")
        )
        self.assertEqual(set(sections), {"0"})
