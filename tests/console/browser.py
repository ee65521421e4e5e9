"""Headless Chromium, through ChromeDriver's WebDriver protocol."""

import base64
import http.client
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.daemon import PATIENCE_S, wait_until

TAB, ENTER, LEFT = "\ue004", "\ue007", "\ue012"
ARGUMENTS = [
    "--headless",
    "--no-sandbox",  # which root cannot have; it opens only our own page
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
]


class Browser:
    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="inferd-browser-"))
        log = self.home / "log"
        with log.open("wb") as file:
            self.driver = subprocess.Popen(["chromedriver", "--port=0"], stdout=file, stderr=subprocess.STDOUT)
        self.session = None
        try:
            port = wait_until(lambda: re.search(r"successfully on port (\d+)\.", log.read_text()), "ChromeDriver")[1]
            self.connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=2 * PATIENCE_S)
            options = {"args": [*ARGUMENTS, f"--user-data-dir={self.home / 'profile'}"]}
            wishes = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}
            self.session = self._call("POST", "/session", {"capabilities": {"alwaysMatch": wishes}})["sessionId"]
        except BaseException:
            self.close()
            raise

    def _call(self, method, path, body=None):
        self.connection.request(method, path, None if body is None else json.dumps(body))
        response = self.connection.getresponse()
        value = json.load(response)["value"]
        assert response.status == 200, value["message"]
        return value

    def command(self, path, **body):
        return self._call("POST", f"/session/{self.session}/{path}", body)

    def devtools(self, method, **parameters):
        return self.command("goog/cdp/execute", cmd=method, params=parameters)

    def open(self, url):
        self.command("url", url="about:blank")  # else a change of fragment would keep the page
        self.command("url", url=url)

    def run(self, script, *arguments):
        """Run a function's body in the page, and await what it returns."""
        return self.command("execute/sync", script=script, args=arguments)

    def texts(self, selector):
        """The text of each match that the user can see."""
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.innerText)"
        )
        return self.run(script, selector)

    def await_text(self, selector, words):
        """Wait for a visible match that holds these words, and return its text."""
        return wait_until(lambda: [text for text in self.texts(selector) if words in text], f"{words!r} in {selector}")[
            0
        ]

    def rectangle(self, selector):
        return self.run("return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)

    def press(self, keys):
        """Type into whatever has the focus."""
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.command("actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    def tab_to(self, selector):
        for _ in range(30):
            self.press(TAB)
            if self.run("return document.activeElement.matches(arguments[0])", selector):
                return
        raise AssertionError(f"the Tab key does not reach {selector}")

    def choose_file(self, selector, path):
        (reference,) = self.command("element", using="css selector", value=selector).values()
        self.command(f"element/{reference}/value", text=str(path))

    def drop_file(self, selector, path):
        place = self.rectangle(selector)
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            self.devtools("Input.dispatchDragEvent", type=kind, x=place["x"] + 9, y=place["y"] + 9, data=data)

    def set_screen(self, width, height, scheme="light", scale=1):
        self.devtools(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale, mobile=False
        )
        self.devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self._call("GET", f"/session/{self.session}/screenshot")))

    def take_complaints(self):
        """What scripts and the content security policy have logged since the last call."""
        return [entry["message"] for entry in self.command("se/log", type="browser") if entry["source"] != "network"]

    def close(self):
        try:
            if self.session:
                self._call("DELETE", f"/session/{self.session}")
        finally:
            self.driver.terminate()
            self.driver.wait()
            shutil.rmtree(self.home, ignore_errors=True)
