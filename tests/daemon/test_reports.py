"""--inspect and --profile."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from support.onnx_writer import Graph


def conv_model(shape):
    graph = Graph()
    x = graph.node("Conv", graph.input("x", np.float32, shape), np.ones((32, 16, 3, 3), np.float32), name="first")
    graph.output(graph.node("Relu", x, outputs="y"))
    return graph


class Reports(unittest.TestCase):
    def run_inferd(self, flag, graph, *arguments, succeeds=True):
        with tempfile.TemporaryDirectory() as folder:
            command = [os.environ["INFERD"], flag, graph.save(Path(folder) / "m.onnx"), *arguments]
            result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        self.assertEqual(result.returncode, 0 if succeeds else 1, result.stderr)
        return result.stdout if succeeds else result.stderr

    def test_inspect_shows_ports_memory_batching_and_the_optimised_graph(self):
        report = self.run_inferd("--inspect", conv_model(["n", 16, 10, 10]), "--kernels", "reference")
        self.assertRegex(report, r"input +x FP32 \[-1,16,10,10\]")
        self.assertRegex(report, r"output +y FP32 \[-1,32,8,8\]")
        self.assertRegex(report, r"weights +18\.\d KiB")  # 32 * 16 * 3 * 3 floats
        self.assertRegex(report, r"arena +[\d.]+ KiB in \d steps, for x \[1,16,10,10\]")
        self.assertRegex(report, r"kernels +reference\nbatching yes\n")
        self.assertRegex(report, r"= Conv\(.*activation=")

    def test_inspect_says_why_a_model_does_not_batch(self):
        graph = Graph()
        graph.output(graph.node("Softmax", graph.input("x", np.float32, ["n", "m"]), axis=0, outputs="y"))
        report = self.run_inferd("--inspect", graph)
        self.assertRegex(report, r"batching no: \S")
        self.assertRegex(report, r"arena +depends on the request")

    def test_inspect_names_all_that_is_unsupported(self):
        graph = Graph()
        x = graph.node("Frobnicate", graph.input("x", np.float32, [1]), domain="com.example")
        graph.output(graph.node("Twiddle", x, domain="com.example", outputs="y"))
        self.assertRegex(self.run_inferd("--inspect", graph, succeeds=False), "(?s)Frobnicate.*Twiddle")

    def test_a_name_cannot_send_escapes_to_the_terminal(self):
        graph = Graph()
        graph.output(graph.node("Relu", graph.input("a\x1b[2J", np.float32, [1]), outputs="y"))
        report = self.run_inferd("--inspect", graph)
        self.assertIn("a?[2J", report)
        self.assertNotIn("\x1b", report)

    def test_the_figures_of_a_profile_agree_with_each_other_and_the_arithmetic(self):
        model = conv_model(["n", 16, "h", "w"])
        report = self.run_inferd("--profile", model, "--shape", "x=2,16,66,66", "--threads", "1")
        peak = float(re.search(r"on 1 thread, with a float peak of ([\d.]+)", report)[1])
        steps, operators = (
            [line.replace("%", "").split() for line in table.splitlines()[1:]] for table in report.split("\n\n")[1:3]
        )

        (conv,) = [row for row in steps if row[1] in ("Conv", "Chain")]  # the size of the cache decides
        us, gflops, of_peak = float(conv[2]), float(conv[4]), float(conv[5])
        operations = 2 * (2 * 64 * 64 * 32) * (16 * 3 * 3)
        self.assertAlmostEqual(operations / us / 1e3, gflops, delta=0.05 + 0.01 * gflops)
        self.assertAlmostEqual(of_peak, 100 * gflops / peak, delta=0.5 + (5 + 0.05 * of_peak) / peak)
        for table in (steps, operators[:-1]):
            self.assertAlmostEqual(sum(float(row[3]) for row in table), 100, delta=0.5)
        self.assertEqual(operators[-1][:2], [str(len(steps)), "total"])

    def test_a_profile_counts_the_work_of_other_operators_in_any_float_type(self):
        graph, weights = Graph(23), np.ones((1, 8, 2), np.float32)
        for name, op_type, dtype, shape, others in [
            ("double", "MatMul", np.float64, [8, 8], ["double"]),
            ("half", "Attention", np.float16, [1, 2, 8, 8], ["half", "half"]),
            ("steps", "LSTM", np.float32, [8, 1, 2], [weights, weights]),
            ("signal", "DFT", np.float32, [1, 8, 1], []),
        ]:
            graph.output(graph.node(op_type, graph.input(name, dtype, shape), *others))
        report = self.run_inferd("--profile", graph, "--threads", "1")
        for step in ("MatMul", "Attend", "Recurrent", "Fourier"):
            self.assertRegex(report, rf"\d +{step} +[\d.]+ +[\d.]+% +[\d.]+ +[\d.]+%")

    def test_a_profile_of_stages_says_why_it_has_no_steps(self):
        graph = Graph()
        graph.output(graph.node("NonZero", graph.input("x", np.float32, [4096]), outputs="y"))
        self.assertIn("runs in stages", self.run_inferd("--profile", graph, "--threads", "1"))

    def test_a_report_that_cannot_be_written_is_a_failure(self):
        with tempfile.TemporaryDirectory() as folder, open("/dev/full", "w") as full:
            command = [os.environ["INFERD"], "--inspect", conv_model([1, 16, 3, 3]).save(Path(folder) / "m.onnx")]
            result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, timeout=60, check=False)
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot write the report", result.stderr)

    def test_profile_refuses_a_bad_shape_with_the_remedy(self):
        for shapes, words in [
            ([], "choose one with --shape x="),
            (["z=1,16,8,8"], "the model has 'x'"),
            (["x=1x16x8x8"], "NAME=1,3,224,224"),
            (["x=1,16,8,"], "NAME=1,3,224,224"),
            (["x=-1,16,8,8"], "NAME=1,3,224,224"),
            (["1,16,8,8"], "NAME=1,3,224,224"),
            (["x=1,16,8,8", "x=1,16,8,8"], "twice"),
            (["x=1,16,100000,100000"], "over 2 GiB"),
            (["x=1,3,8,8"], "[1,3,8,8]"),
        ]:
            with self.subTest(shapes):
                flags = [word for shape in shapes for word in ("--shape", shape)]
                self.assertIn(
                    words, self.run_inferd("--profile", conv_model(["n", 16, "h", "w"]), *flags, succeeds=False)
                )
