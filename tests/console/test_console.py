"""The console, as a user meets it in a browser."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from console.browser import ENTER, LEFT, Browser
from support.daemon import PATIENCE_S, Client, Daemon, Refused, wait_until
from support.serving import one_node_model, rows, scaling_model
from support.vision import LABELS, load_swatch_models, plain, scores_of, swatch

KEY = "a-key-of-enough-length"
MARKUP = "<img src=x onerror=alert(1)>"
ODD_NAME = "<b>it's 100% $HOME ünï"


def setUpModule():
    global browser  # noqa: PLW0603
    browser = Browser()
    unittest.addModuleCleanup(browser.close)


class ConsoleTest(unittest.TestCase):
    def start(self, *arguments, **options):
        self.daemon = Daemon(*arguments, **options)
        self.addCleanup(self.daemon.stop)
        self.addCleanup(browser.command, "url", url="about:blank")
        self.origin = f"http://127.0.0.1:{self.daemon.port}"
        browser.set_screen(1280, 800)

    def open(self, fragment=""):
        browser.open(f"{self.origin}/ui{fragment}")

    def tearDown(self):
        self.assertEqual(browser.take_complaints(), [])

    def run_curl_line(self, folder=None, **environment):
        line = browser.await_text("#curl", "curl")
        environment = {**os.environ, "no_proxy": "*", **environment}
        done = subprocess.run(
            ["sh", "-c", line], capture_output=True, timeout=PATIENCE_S, check=True, cwd=folder, env=environment
        )
        return json.loads(done.stdout)


class Models(ConsoleTest):
    def setUp(self):
        self.start()
        self.daemon.load("double", scaling_model(2))

    def test_each_model_shows_its_state_shapes_device_and_batching(self):
        self.daemon.load("mixing", one_node_model("Softmax", axis=0))
        self.daemon.add("sleeping", scaling_model(3))
        with self.assertRaises(Refused):
            self.daemon.load("wrong", one_node_model("NoSuchOperator"))
        self.open("#mixing")
        browser.await_text("#facts", "may mix the rows")
        self.assertEqual(browser.texts("#models .name"), ["double", "mixing", "sleeping", "wrong"])
        self.assertEqual(browser.texts("#models .badge"), ["ready", "ready", "on disk", "unavailable"])
        self.assertIn("cpu", browser.texts("#facts dd"))
        self.assertEqual(browser.await_text("#tensors tr", "Input").split("\t"), ["Input", "x", "FP32", "any × 4"])
        self.open("#wrong")
        browser.await_text("#model-trouble", "NoSuchOperator")

    def test_the_page_follows_loads_and_unloads(self):
        self.open()
        browser.await_text("#tensors", "any × 4")
        self.daemon.load("double", scaling_model(2, shape=("N", 7)))
        browser.await_text("#tensors", "any × 7")
        self.daemon.client.unload("double")
        browser.await_text("#facts", "unloaded")
        wait_until(lambda: not browser.texts("#tensors, #charts, #curl, #model-trouble"), "the rest to be hidden")

    def test_the_charts_follow_the_traffic(self):
        self.open()

        def readings_under_load():
            self.daemon.client.infer("double", rows(1, 2, 3))
            readings = browser.texts("#charts b")
            return len(readings) == 4 and "–" not in readings and [float(text.replace(",", "")) for text in readings]

        throughput, latency, batch_size, queue = wait_until(readings_under_load, "a reading on every chart")
        self.assertGreater(min(throughput, latency), 0)
        self.assertEqual(batch_size, 3)
        self.assertLessEqual(queue, 1)
        lengths = browser.run(
            "return [...document.querySelectorAll('#charts .line')].map(e => e.getAttribute('d').length)"
        )
        self.assertGreater(min(lengths), 0)

    def test_names_are_text_and_curl_lines_work_in_a_shell(self):
        for name, width in ((ODD_NAME, 4), (MARKUP, 300)):  # the zeros are spelt out, or piped in
            graph_bytes = one_node_model("Add", np.float32(5), shape=("N", width))
            self.daemon.load(name, graph_bytes)
            self.open()
            browser.await_text("#models .name", name)
            browser.run("[...document.links].find(link => link.text.includes(arguments[0])).click()", name)
            browser.await_text("#model-name", name)
            browser.await_text("#tensors", f"any × {width}")
            reply = self.run_curl_line()
            self.assertEqual((reply["model_name"], reply["outputs"][0]["data"]), (name, [5] * width))
            self.assertEqual(browser.run("return document.querySelectorAll('nav img, nav b').length"), 0)

    def test_the_keyboard_chooses_a_model_and_copies_its_line(self):
        self.daemon.load("triple", scaling_model(3))
        self.open()
        browser.await_text("#model-name", "double")
        browser.devtools("Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
        browser.tab_to("a[href='#triple']")
        self.daemon.load("another", scaling_model(4))
        browser.await_text("#models .name", "another")  # which must not take the focus away
        browser.press(ENTER)
        line = browser.await_text("#curl", "/triple/infer")
        browser.tab_to("#copy")
        browser.press(ENTER)
        browser.await_text("#copied", "Copied")
        self.assertEqual(browser.run("return navigator.clipboard.readText()"), line)

    def test_text_is_legible_and_fits_in_either_scheme_and_any_width(self):
        self.daemon.load("long" * 40, scaling_model(3))
        self.open(f"#{'long' * 40}")
        browser.await_text("#curl", "curl")
        for width, scheme in ((1280, "light"), (800, "dark"), (320, "dark"), (320, "light")):
            browser.set_screen(width, 800, scheme)
            self.assertLessEqual(browser.run("return document.documentElement.scrollWidth"), width)
            page, *texts = map(luminance, browser.run(COLOURS))
            self.assertEqual(page < 0.5, scheme == "dark")
            for text in texts:  # WCAG's level AA
                self.assertGreaterEqual((max(text, page) + 0.05) / (min(text, page) + 0.05), 4.5)

    def test_nothing_comes_from_elsewhere(self):
        self.open()
        browser.await_text("#curl", "curl")
        fetched = browser.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
        self.assertIn(f"{self.origin}/ui/main.js", fetched)
        self.assertEqual([url for url in fetched if not url.startswith(f"{self.origin}/")], [])
        self.assertIn("default-src 'none'", self.daemon.client.send("GET", "/ui")[1]["Content-Security-Policy"])


COLOURS = """return [getComputedStyle(document.body).backgroundColor,
    ...[...document.querySelectorAll('body *')].filter(e => e.checkVisibility()).map(e => getComputedStyle(e).color)]"""


def luminance(colour):
    shares = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    return np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]


class Photos(ConsoleTest):
    def setUp(self):
        self.start()
        load_swatch_models(self.daemon)
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.photo = Path(folder.name, "photo.jpg")  # the name in the curl line, whatever the content

    def try_photo(self, model, content, give=lambda path: browser.drop_file("#drop", path)):
        self.photo.write_bytes(content)
        self.open(f"#{model}")
        browser.await_text("#drop", "Drop")
        give(self.photo)

    def test_a_dropped_photo_gets_its_labels_as_text(self):
        (self.daemon.repository / "colours" / "labels.txt").write_text(f"red\n{MARKUP}\nblue\n")
        self.daemon.client.load("colours")
        self.try_photo("colours", swatch((10, 250, 90)))
        red, green, blue = (f"{score:.0%}" if score > 0.1 else f"{score:.1%}" for score in scores_of((10, 250, 90)))
        self.assertEqual(browser.await_text("#marks .tag", "%"), f"{MARKUP} {green}")
        self.assertEqual(browser.texts("#findings li"), [f"{MARKUP}\n{green}", f"blue\n{blue}", f"red\n{red}"])
        self.assertEqual(self.run_curl_line(self.photo.parent)["predictions"][0]["label"], MARKUP)

    def test_boxes_lie_on_the_upright_photo(self):
        for content, aspect in ((plain(300, 100), 3), (plain(300, 100, orientation=6), 1 / 3)):
            self.try_photo("boxes", content, lambda path: browser.choose_file("#file", path))
            browser.await_text(".box", f"{LABELS[2]} 90%")
            picture, box = browser.rectangle("#preview"), browser.rectangle(".box")
            self.assertAlmostEqual(picture["width"] / picture["height"], aspect, delta=0.01)
            for side, origin, size, share in (
                ("left", "x", "width", 10 / 80),
                ("top", "y", "height", 20 / 80),
                ("right", "x", "width", 50 / 80),
                ("bottom", "y", "height", 60 / 80),
            ):
                self.assertAlmostEqual(box[side], picture[origin] + share * picture[size], delta=1)

    def test_the_keyboard_reaches_the_chooser_and_sifts_boxes(self):
        self.try_photo("boxes", swatch((0, 0, 0)))
        browser.await_text("#sifted", "1 at 50%")
        browser.tab_to("#file")
        browser.tab_to("#least-score")
        browser.press(LEFT * 5)
        browser.await_text("#sifted", "2 at 25%")
        browser.await_text(".box", "%")  # none shows until the browser has decoded the photo
        self.assertEqual(len(browser.texts(".box")), 2)

    def test_refusals_are_explained(self):
        self.try_photo("colours", b"GIF89a" + bytes(40))
        browser.await_text("#photo-status", "GIF")
        self.daemon.load("floats", one_node_model("ReduceMean", shape=("N", 3, 32, 32), axes=[2, 3], keepdims=0))
        self.open("#floats")
        browser.await_text("#photo-status", "inferd.json")
        self.assertEqual(browser.texts("#drop"), [])


class Access(ConsoleTest):
    def test_nothing_shows_without_a_key(self):
        with tempfile.NamedTemporaryFile("w") as keys:
            Path(keys.name).write_text(f"{KEY} manage\n")
            self.start("--api-keys", keys.name, key=KEY)
        self.daemon.load("double", scaling_model(2))
        self.open()
        browser.await_text("#key-form", "needs an API key")
        browser.press(f"wrong-{KEY}{ENTER}")
        browser.await_text("#trouble", "key")
        self.assertNotIn("double", browser.run("return document.body.textContent"))

        browser.press(KEY + ENTER)
        self.assertNotIn(KEY, browser.await_text("#curl", "curl"))
        self.assertEqual(self.run_curl_line(INFERD_API_KEY=KEY)["model_name"], "double")
        browser.tab_to("#forget-key")
        browser.press(ENTER)
        browser.await_text("#key-form", "needs an API key")
        self.assertEqual(browser.run("return sessionStorage.length"), 0)

    def test_looking_loads_no_model(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "double.onnx").write_bytes(scaling_model(2))
            self.start("--model-repository", folder, "--load-on-demand", repository=False)
            self.open()
            browser.await_text("#facts", "on demand")
            with Client(self.daemon.port) as client:
                self.assertEqual(client.get("/v2/models/stats")["model_stats"], [])
                client.infer("double", rows(1))
            browser.await_text("#facts", "ready")

    def test_a_server_that_has_gone_is_reported(self):
        with Daemon() as daemon:
            browser.open(f"http://127.0.0.1:{daemon.port}/ui/")
            browser.await_text("#no-models", "None yet")
        browser.await_text("#health", "unreachable")
