"""The config file, inferd.json, --check and reloads."""

import tempfile
from pathlib import Path

import numpy as np
from support.daemon import wait_until
from support.onnx_writer import Graph
from support.repository import (
    MIB,
    RepositoryTest,
    answer_or_status,
    factor_of,
    in_memory,
    put,
    reload,
    run_inferd,
    table_model,
)
from support.serving import rows, scaling_model

# The ways in which editors save a text.
SAVINGS = [
    lambda text: text.replace("\n", "\r\n").encode(),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    lambda text: ("\ufeff" + text).encode("utf-16-be"),
    lambda text: text.encode("utf-16-le"),
    lambda text: text.encode("utf-32"),
]


def text_model():
    graph = Graph()
    ids, mask = (graph.input(name, np.uint8, ["N", "L"]) for name in ("ids", "mask"))
    graph.input("kind", np.float32, ["N", 4])
    graph.output(graph.node("Add", ids, mask, outputs="y"))
    return graph.to_bytes()


class ConfigurationTest(RepositoryTest):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.config = put(self.folder / "inferd.conf", "model-repository = models\n")
        put(self.folder / "models/m/1/model.onnx", scaling_model(2))

    def start_configured(self, *arguments):
        self.start("--config", self.config, *arguments, repository=False)

    def assert_refused(self, *words, commands=(["--check"], [])):
        for command in commands:
            result = run_inferd("--config", self.config, *command)
            self.assertIn(result.returncode, (1, 2), result.stderr)
            for word in words:
                self.assertIn(word, result.stderr)


class ConfigFile(ConfigurationTest):
    def test_it_sets_flags_and_its_paths_start_at_its_folder(self):
        put(self.folder / "more #2/other.onnx", scaling_model(3))
        lines = [
            "# A comment",
            "",
            "model-repository=models  # another",
            '\tmodel-repository = "more #2"',
            "load-on-demand",
            "max-body-size = '1K'",
        ]
        put(self.config, "\n".join(lines))
        self.start_configured()
        self.assertEqual(in_memory(self.daemon), set())
        self.assertEqual([factor_of(self.client, name) for name in ("m", "other")], [2, 3])
        self.assertEqual(answer_or_status(self.client.infer, "m", rows(*range(100))), 413)

    def test_the_command_line_wins_even_over_a_list(self):
        put(self.folder / "others/other.onnx", scaling_model(3))
        put(self.config, "model-repository = models\nload-on-demand = true\n")
        self.start_configured("--load-on-demand=false", "--model-repository", self.folder / "others")
        self.assertEqual(in_memory(self.daemon), {"other"})

    def test_mistakes_get_file_line_and_remedy(self):
        mistakes = {
            "max-batch-row = 8": ("did you mean max-batch-rows?",),
            "max_batch_rows = 8": ("did you mean max-batch-rows?",),
            "--threads = 2": ("did you mean threads?",),
            "colour = red": ("colour", "--help"),
            "threads = many": ("threads", "'many'", "from 1 to"),
            "http-port = 70000": ("'70000'",),  # though the command line overrules it
            "max-queue-wait = 60": ("60s",),
            "socket-mode = 0400": ("'0400'",),
            "model-control-mode = watch": ("poll, explicit or none",),
            "threads": ("threads = N",),
            "threads =": ("threads = N",),
            "threads: 2": ("name = value",),
            "threads 2": ("name = value",),
            "[server]": ("name = value",),
            'socket = "open': ("must end with one",),
            "device = cpu": ("line 2 too",),
            "check = true": ("command line",),
            "config = other.conf": ("command line",),
            "load-model = m": ("explicit",),
            "model-repository = absent": ("absent", "No such file"),
        }
        for line, words in mistakes.items():
            with self.subTest(line):
                put(self.config, f"model-repository = models\ndevice = cpu\n\n{line}\n")
                self.assert_refused(f"{self.config}:4: ", *words)

    def test_a_file_that_is_absent_empty_or_no_text_is_named(self):
        for content, words in ((b"", "model-repository = DIR"), (b"abc\0def", "not text"), (b"#" * 2 * MIB, "1 MiB")):
            put(self.config, content)
            self.assert_refused(str(self.config), words)
        self.config.unlink()
        self.assert_refused(str(self.config), "No such file")

    def test_a_long_run_of_blanks_is_read_at_once(self):
        put(self.config, f"model-repository = models\nid = a{' ' * (MIB - 100)}b  # of a million spaces\n")
        result = run_inferd("--config", self.config, "--check")
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_files_read_the_same_however_they_were_saved(self):
        (self.folder / "models").rename(self.folder / "modèles 🗂")
        settings = self.folder / "modèles 🗂/m/inferd.json"
        for number, save in enumerate(SAVINGS):
            with self.subTest(number):
                put(self.config, save("# Überall\nmodel-repository = modèles 🗂\n"))
                put(settings, save('{\n"versions": [1]\n}\n'))
                result = run_inferd("--config", self.config, "--check")
                self.assertEqual((result.returncode, result.stderr), (0, ""))
                self.assertIn("model 'm' version 1 is good", result.stdout)
                put(settings, save('{\n"pinned": true,\n"größe": 1\n}\n'))
                self.assert_refused('inferd.json:3: "größe"', commands=[["--check"]])


class ModelSettings(ConfigurationTest):
    def setUp(self):
        super().setUp()
        put(self.folder / "models/text/1/model.onnx", text_model())
        self.settings = self.folder / "models/text/inferd.json"

    def test_every_key_is_accepted(self):
        settings = {
            "device": "cpu",
            "precision": "fp16",
            "max_batch_rows": 8,
            "batch_delay": "500us",
            "max_queue_length": 10,
            "max_queue_wait": "2min",
            "pad": {"fill": {"ids": 255, "mask": 0}, "axis": 1},
            "warm_up": [{"ids": [2, 5], "mask": [2, 5], "kind": [2, 4]}, {"ids": [1, 9], "mask": [1, 9]}],
            "versions": {"latest": 2},
            "pinned": True,
            "idle_lifetime": "1h",
        }
        put(self.settings, settings)
        self.assertEqual(run_inferd("--config", self.config, "--check").returncode, 0)
        self.start_configured("--load-on-demand")
        self.assertEqual(in_memory(self.daemon), {"text"})

    def test_mistakes_get_file_line_and_remedy(self):
        """Each stands on the fifth line, after members that a count of lines could trip over."""
        mistakes = {
            '"max_batch_size": 8': ('did you mean "max_batch_rows"?',),
            '"colour": null': ("the keys are device, precision",),
            '"device": "gpu"': ('"cuda:N", not "gpu"',),
            '"precision": 16': ('"fp16", not 16',),
            '"max_batch_rows": 0': ("from 1 to",),
            '"max_batch_rows": "8"': ('not "8"',),
            '"max_queue_length": 1.5': ("not 1.5",),
            '"max_queue_length": 99999999999999999999': ("write a smaller number",),
            '"batch_delay": 2': ('"2ms"',),
            '"idle_lifetime": "0s"': ("above 0",),
            '"pinned": "yes"': ("true or false",),
            '"pinned": true,}': ("comma",),
            '"pinned": true // why': ("no comments",),
            '"versions": "all"': ("duplicate", "keep one"),
            '"pad": {"axis": 1}': ("both keys",),
            '"pad": {"axis": 0, "fill": {"ids": 0}}': ("from 1 to 7",),
            '"pad": {"axis": 1, "fill": {"id": 0}}': ('unknown input; did you mean "ids"?',),
            '"pad": {"axis": 1, "fill": {"ids": 256}}': ('"ids"', "256"),
            '"pad": {"axis": 1, "fill": {"kind": 0}}': ("[-1,4]", "does not vary"),
            '"pad": {"axis": 2, "fill": {"ids": 0}}': ("does not vary",),
            '"warm_up": {"ids": [1, 2]}': ("a list",),
            '"pad": {"axis": 1, "fill": {}}': ("a value by input",),
            f'"warm_up": {[{}] * 65}': ("at most 64 warm-ups",),
            '"warm_up": [[1, 2]]': ("shapes by input",),
            '"warm_up": [{"ids": 2}]': ("a shape of up to 8 sizes",),
            '"warm_up": [{"ids": [1, -1]}]': ("not -1",),
            '"warm_up": [{"ids": [1, 2]}]': ('"mask"', "add a shape"),
            '"warm_up": [{"kind": [1, 5]}]': ("[1,5] contradicts the model", "[-1,4]"),
            '"warm_up": [{"ids": [1, 2], "mask": [1, 3]}]': ("cannot run on these",),
        }
        for member, words in mistakes.items():
            with self.subTest(member):
                put(self.settings, f'{{"versions": [\n1, 1],\n"max_queue_w\\u0061it":\n"1s",\n{member}\n}}')
                self.assert_refused(f"{self.settings}:5: ", *words)

    def test_a_fault_deep_inside_gets_its_own_line(self):
        put(self.settings, '{"warm_up": [\n{"ids": [1, 2], "mask": [1, 2]},\n{"ids": [1, 2],\n"mask": [1,\ntrue]}]}')
        self.assert_refused("inferd.json:5: ", "not true")
        put(self.settings, '{"pinned": false,\n"versions": [1, 7]}')
        self.assert_refused("inferd.json:2: ", "version 7")

    def test_the_check_lists_every_fault(self):
        put(self.settings, "")
        put(self.folder / "models/junk.onnx", b"junk")
        put(self.folder / "models/m/inferd.json", "[]")
        words = ("text/inferd.json:1", "junk.onnx: not an ONNX", "m/inferd.json:1", "3 faults")
        self.assert_refused(*words, commands=[["--check"]])

    def test_a_loose_file_has_its_settings_beside_it(self):
        places = {
            "a.v2.onnx": "a.v2.inferd.json",
            "b/model.onnx": "b/model.inferd.json",
            "c/model.onnx": "c/inferd.json",
        }
        for model, settings in places.items():
            put(self.folder / settings, {"pined": True})
            result = run_inferd("--check", put(self.folder / model, scaling_model(1)))
            self.assertEqual(result.returncode, 1)
            self.assertIn(f"{settings}:2", result.stderr)


class Reloads(ConfigurationTest):
    def setUp(self):
        super().setUp()
        put(self.folder / "others/other.onnx", table_model(3))
        self.start_configured("--model-control-mode", "none")

    def test_a_reload_takes_new_settings_and_files(self):
        put(self.config, "model-repository = models\nmodel-repository = others\n")
        self.assertEqual(reload(self.daemon), {"succeeded": 1, "failed": 0})
        self.assertEqual(in_memory(self.daemon), {"m", "other"})
        self.assertEqual(self.daemon.log().count("model 'm' version 1 loaded"), 1)

        put(self.folder / "models/m/2/model.onnx", scaling_model(4))
        put(self.config, "model-repository = models\n")
        reload(self.daemon)
        self.assertEqual((in_memory(self.daemon), factor_of(self.client, "m")), ({"m"}, 4))

    def test_new_defaults_and_budgets_reach_the_loaded_models(self):
        put(self.config, "model-repository = models\nmodel-repository = others\nmax-batch-rows = 1\n")
        reload(self.daemon)
        self.assertFalse(self.client.stats("m")["scheduling"]["merges"])
        put(self.config, self.config.read_text() + "max-model-memory = 64K\n")
        reload(self.daemon)
        wait_until(lambda: "other" not in in_memory(self.daemon), "the eviction")

    def test_it_says_what_needs_a_restart(self):
        put(self.config, "model-repository = models\nevent-loops = 7\nmax-json-depth = 9\nthreads = 9\n")
        for _ in range(2):
            self.assertEqual(reload(self.daemon)["needs_restart"], "event-loops, max-json-depth")
        self.assertIn("only a restart will change event-loops", self.daemon.log())
        put(self.config, "model-repository = models\n")
        self.assertNotIn("needs_restart", reload(self.daemon))

    def test_a_reload_that_is_bad_in_any_way_changes_nothing(self):
        good = "model-repository = models\nmodel-repository = others\n"
        settings = self.folder / "models/m/inferd.json"
        faults = (
            (good + "thread = 2\n", {}, "inferd.conf:3"),
            (good + "model-repository = absent\n", {}, "inferd.conf:3"),
            ("", {}, "names no models"),
            (good, {"pined": True}, "inferd.json:2"),
            (good, {"warm_up": [{"x": [1, 5]}]}, "contradicts"),
        )
        for number, (config, model_settings, words) in enumerate(faults):
            put(self.config, config)
            put(settings, model_settings)
            status = reload(self.daemon)
            self.assertEqual((status["succeeded"], status["failed"]), (0, number + 1))
            self.assertIn(words, status["error"])
            self.assertEqual((in_memory(self.daemon), factor_of(self.client, "m")), ({"m"}, 2))
        settings.unlink()
        self.assertNotIn("error", reload(self.daemon))
        self.assertEqual(in_memory(self.daemon), {"m", "other"})
