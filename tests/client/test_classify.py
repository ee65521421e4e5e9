"""inferctl classify and detect."""

import json
import os
import pty
import subprocess

from support.daemon import PATIENCE_S, Client, wait_until
from support.inferctl import INFERCTL, InferctlTest
from support.serving import ENDLESS_INPUT, PATIENT, endless_model
from support.vision import load_swatch_models, plain, scores_of, swatch

RED, TEAL = (250, 0, 0), (10, 200, 150)


class ImageTest(InferctlTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        load_swatch_models(cls.daemon)
        cls.daemon.load("endless", endless_model())

    def setUp(self):
        super().setUp()
        (self.folder / "red.png").write_bytes(swatch(RED))
        (self.folder / "türkis 1.png").write_bytes(swatch(TEAL))

    def start(self, *arguments, stderr=subprocess.PIPE):
        process = subprocess.Popen(
            [INFERCTL, *arguments], cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, stderr=stderr
        )
        self.addCleanup(process.kill)
        return process

    def check_many_files(self, count):
        for i in range(count):
            (self.folder / f"{i}.png").write_bytes(plain(200 if i % 5 == 0 else 1, 200, (i + 1, 0, 0)))
        names = [f"{i}.png" for i in range(count)]
        lines = [json.loads(line) for line in self.inferctl("classify", "colours", "--json", *names).splitlines()]
        self.assertEqual([line["file"] for line in lines], names)
        for i, line in enumerate(lines):
            self.assertAlmostEqual(line["predictions"][0]["score"], scores_of((i + 1, 0, 0))[0], places=5)


class Commands(ImageTest):
    arguments = ("--threads", 1)

    def test_each_class_gets_a_line(self):
        self.assertEqual(
            self.inferctl("classify", "colours", "red.png", "türkis 1.png", "--top", 1).splitlines(),
            ["red.png       0.859  red", "türkis 1.png  0.569  grün"],
        )
        self.assertEqual(self.inferctl("classify", "bare", "-", "--top", 1, input=swatch(RED)), "-  0.859  class 0\n")

    def test_each_box_gets_a_line(self):
        lines = self.inferctl("detect", "boxes", "red.png").splitlines()
        self.assertEqual([" ".join(line.split()[1:]) for line in lines], ["0.900 2 1 10 3 blue", "0.300 8 0 16 2 red"])
        self.assertEqual(len(self.inferctl("detect", "boxes", "red.png", "--threshold", 0).splitlines()), 3)
        self.assertEqual(self.inferctl("detect", "boxes", "red.png", "--threshold", 1), "red.png  nothing found\n")

    def test_json_is_the_http_answer_with_the_files_name(self):
        for verb, model in (("classify", "colours"), ("classify", "bare"), ("detect", "boxes")):
            answer = json.loads(self.daemon.client.send("POST", f"/v2/models/{model}/{verb}", swatch(RED))[0])
            self.assertEqual(json.loads(self.inferctl(verb, model, "red.png", "--json")), {"file": "red.png", **answer})

    def test_many_files_are_reported_in_their_order(self):
        self.check_many_files(150)

    def test_a_bad_file_does_not_stop_the_rest(self):
        bad = {"a.gif": b"GIF89a", "cut.png": swatch(RED)[:50], "empty.png": b"", "wide.png": plain(65536, 1, RED)}
        for name, data in bad.items():
            (self.folder / name).write_bytes(data)
        process = self.start("--json", "classify", "colours", "absent.png", ".", *bad, "red.png")
        output, complaints = process.communicate(timeout=PATIENCE_S)
        self.assertEqual(
            [json.loads(line).get("code") for line in output.splitlines()],
            ["io", "io", "unsupported_media", "invalid", "invalid", "too_large", None],
        )
        self.assertEqual([line.split(": ")[1] for line in complaints.decode().splitlines()], ["absent.png", ".", *bad])
        self.assertEqual(process.returncode, 7)

    def test_a_fault_that_is_no_files_is_told_once(self):
        for status, words, line in [
            (4, "absent", "classify absent"),
            (1, "call detect", "classify boxes"),
            (3, "cannot connect", "--server unix:nowhere detect boxes"),
        ]:
            complaint = self.inferctl(*line.split(), *["red.png"] * 70, status=status)
            self.assertRegex(complaint, rf"\Ainferctl: .*{words}.*\n\Z")

    def test_a_terminal_sees_progress_while_several_files_wait(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        holder = Client(self.daemon.port)
        self.addCleanup(holder.close)
        holder.begin_infer("endless", ENDLESS_INPUT, parameters=PATIENT)
        stats = self.daemon.client.stats
        wait_until(lambda: stats("endless")["scheduling"]["running"], "the worker to be held")
        with os.fdopen(terminal) as stderr:
            process = self.start("classify", "colours", "--top=1", *["red.png"] * 5, stderr=stderr)
        wait_until(lambda: stats("colours")["scheduling"]["waiting"] == 5, "all the files to wait")
        shown = b""
        while b"]" not in shown:
            shown += os.read(screen, 4096)
        self.assertRegex(shown, rb"\rclassifying \[\.+\]")
        holder.close()
        self.assertEqual(process.communicate(timeout=PATIENCE_S)[0], b"red.png  0.859  red\n" * 5)


class ShortQueue(ImageTest):
    arguments = ("--threads", 2, "--max-queue-length", 1)

    def test_its_own_files_do_not_crowd_each_other_out(self):
        self.check_many_files(40)
