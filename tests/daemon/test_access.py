"""API keys on both TCP listeners, the rights on the Unix socket, and the guard against web pages."""

import grp
import os
import re
import socket
import stat
import subprocess
import tempfile
import unittest
from pathlib import Path

from support.daemon import PATIENCE_S, Client, Daemon, Refused, encode_request
from support.frames import HELLO, LIST, LOAD, UNLOAD, field, frame, infer_frame
from support.inferctl import INFERCTL
from support.observing import read_metrics, reload_daemon
from support.serving import ServingTest, rows
from support.socket_serving import SocketTest

USER, MANAGER, NEWCOMER = "user-0123456789abcdef", "manager-0123456789abcdef", "newcomer-0123456789abcdef"
KEYS = f"# cameras\n{USER}\n\n{MANAGER} manage  # deployment\n"


def temporary_folder(add_cleanup):
    folder = tempfile.TemporaryDirectory()
    add_cleanup(folder.cleanup)
    return Path(folder.name)


def status_of(client, method, path, body=None, headers=None):
    try:
        client.send(method, path, body, headers)
    except Refused as refused:
        return refused.status
    return 200


class Keys(SocketTest):
    key = MANAGER

    @classmethod
    def setUpClass(cls):
        cls.file = temporary_folder(cls.addClassCleanup) / "keys"
        cls.file.write_text(KEYS)
        cls.arguments = ("--api-keys", cls.file, "--socket-port", 0, "--log-level", "debug")
        super().setUpClass()

    def tearDown(self):
        self.assertNotIn("0123456789abcde", self.daemon.log())

    def holder_of(self, key):
        client = Client(self.daemon.port, key)
        self.addCleanup(client.close)
        return client

    def greet(self, **key):
        connection = self.dial(tcp=True, greets=False)
        connection.send(frame(HELLO, 99, protocol=1, **key))
        return connection

    def rewrite(self, text):
        self.addCleanup(lambda: (self.file.write_text(KEYS), reload_daemon(self.daemon)))
        self.file.write_text(text)
        return reload_daemon(self.daemon)

    def inferctl(self, *arguments, key=None, **options):
        port = re.search(r"listening on tcp:127.0.0.1:(\d+)", self.daemon.log())[1]
        environment = {**os.environ, "INFERD_API_KEY": key or ""}
        command = [INFERCTL, "--server", f"tcp:127.0.0.1:{port}", *arguments]
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S, check=False, **options
        )
        return done.returncode, done.stderr

    def test_each_route_needs_its_right(self):
        body = encode_request(rows(1), binary=False)[0]
        probes = [("GET", "/v2/health/live"), ("GET", "/v2/health/ready")]
        uses = [("GET", path) for path in ("/v2", "/metrics", "/v2/models", "/v2/models/stats")]
        uses += [("GET", f"/v2/models/double{end}") for end in ("", "/ready", "/stats")]
        uses += [("POST", f"/v2/models/double/{end}", body) for end in ("infer", "infer_stream")]
        uses += [("POST", "/v2/repository/index")]
        changes = [("POST", f"/v2/repository/models/double/{end}") for end in ("unload", "load")]
        for key, statuses in {None: (200, 401, 401), USER: (200, 200, 403), MANAGER: (200, 200, 200)}.items():
            client = self.holder_of(key)
            for requests, status in zip((probes, uses, changes), statuses, strict=True):
                for request in requests:
                    self.assertEqual(status_of(client, *request), status, (key, request))

    def test_a_stranger_learns_nothing_of_what_exists(self):
        for path in ("/v2/models/absent", "/nowhere", "/v2/health/../models", "/v2/health/live/x"):
            with self.refusal(401, "unauthenticated", "Authorization: Bearer") as caught:
                self.holder_of(None).get(path)
            self.assertEqual(caught.exception.headers["WWW-Authenticate"], 'Bearer realm="inferd"')

    def test_only_the_whole_key_will_do(self):
        client = self.holder_of(None)
        wrong = [USER[:-1], USER + "0", USER.upper(), f"{MANAGER} manage", "manage", "#", "", USER * 100]
        for value in [f"Bearer {key}" for key in wrong] + [USER, f"Basic {USER}"]:
            self.assertEqual(status_of(client, "GET", "/v2", headers={"Authorization": value}), 401, value)
        self.assertEqual(status_of(client, "GET", "/v2", headers={"authorization": f"bearer  {USER} "}), 200)
        self.assertEqual(status_of(client, "GET", "/v2"), 401, "a connection must not remember a key")

    def test_the_sockets_port_needs_a_key_in_hello(self):
        for key in ({}, {"key": USER[:-1]}):
            connection = self.greet(**key)
            connection.send(infer_frame(1, "double", rows(1)))
            self.assert_dismissed(connection, "unauthenticated")
        connection = self.dial(tcp=True, greets=False)
        connection.send(frame(HELLO, 1, field(999, b"", required=True), protocol=1) + frame(LIST, 2))
        self.assert_dismissed(connection, "unauthenticated")

        user, manager = self.greet(key=USER), self.greet(key=MANAGER)
        self.assertEqual([user.read().protocol, manager.read().protocol], [1, 1])
        for change in (UNLOAD, LOAD):
            self.assert_error(user.call(change, model="double"), "forbidden", "manage")
            self.assertIsNone(manager.call(change, model="double").error)
        self.assert_serves(user)

    def test_a_stranger_cannot_take_memory_with_a_large_head(self):
        connection = self.dial(tcp=True, greets=False)
        connection.send(frame(HELLO, 1, field(999, bytes(100_000)), protocol=1)[:64])
        self.assert_dismissed(connection, "too_large")

    def test_the_unix_socket_needs_no_key(self):
        self.assertIsNone(self.dial().call(LOAD, model="double").error)

    def test_a_reload_adds_and_revokes_even_on_open_connections(self):
        client, connection = self.holder_of(USER), self.greet(key=USER)
        connection.read()
        client.get("/v2")
        self.assertIsNone(self.rewrite(f"{MANAGER} manage\n{NEWCOMER}\n"))
        self.assertEqual(status_of(client, "GET", "/v2"), 401)
        self.assertEqual(status_of(self.holder_of(NEWCOMER), "GET", "/v2"), 200)
        connection.send(frame(LIST, 1))
        self.assert_dismissed(connection, "unauthenticated")

    def test_a_bad_reload_keeps_the_keys(self):
        self.assertIn("keys:2:", self.rewrite(f"{NEWCOMER}\nshort\n"))
        self.assertIn("no key", self.rewrite(""))
        statuses = [status_of(self.holder_of(key), "GET", "/v2") for key in (USER, NEWCOMER, None)]
        self.assertEqual(statuses, [200, 401, 401])
        self.assertEqual(read_metrics(self.client).value("inferd_last_reload_failed"), 1)

    def test_inferctl_takes_the_key_from_a_file_a_pipe_or_the_environment(self):
        self.assertEqual(self.inferctl("models")[0], 1)
        self.assertIn("needs an API key", self.inferctl("models")[1])
        self.assertEqual(self.inferctl("models", key=USER), (0, ""))
        self.assertEqual(self.inferctl("--key-file", self.file, "status"), (0, ""))
        self.assertIn("manage", self.inferctl("--key-file", self.file, "load", "double", key=MANAGER)[1])
        piped = self.inferctl("--key-file", "/dev/stdin", "load", "double", input=f"\ufeff{MANAGER}\r\n")
        self.assertEqual(piped, (0, ""))
        self.assertEqual(self.inferctl("--key-file", "/absent", "models")[0], 7)

    def test_with_keys_any_host_will_do_but_no_other_sites_page(self):
        self.assertEqual(status_of(self.client, "GET", "/v2", headers={"Host": "infer.example"}), 200)
        self.assertEqual(status_of(self.client, "GET", "/v2", headers={"Origin": "https://page.example"}), 403)


class KeyFiles(unittest.TestCase):
    def setUp(self):
        self.folder = temporary_folder(self.addCleanup)

    def test_mistakes_name_the_line_and_never_the_key(self):
        cases = {
            "": "holds no key",
            f"{USER}\n{'s' * 15}": "keys:2: a line must begin with a key of 16 to 512 characters, not 15",
            "s" * 513: "not 513",
            "\n".join(f"{number:k>16}" for number in range(1025)): "keys:1025: there may be 1024 keys",
            f"{USER} admin": "keys:1: only the word manage",
            f"{USER} {MANAGER}": "keys:1: only the word manage",
            f"{MANAGER},manage": "keys:1: character 25",
            f'"{USER}"': "keys:1: character 1",
            f"{USER}\r\n\r\n{USER} manage": "keys:3: an earlier line",
        }
        for text, words in cases.items():
            (self.folder / "keys").write_text(text)
            command = [os.environ["INFERD"], "--model-repository", self.folder, "--api-keys", self.folder / "keys"]
            command += ["--http-port", "0", "--socket", "none"]
            done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
            self.assertEqual(done.returncode, 1)
            self.assertIn(words, done.stderr)
            self.assertNotIn("0123456789", done.stderr)

    def test_the_check_reads_the_keys(self):
        command = [os.environ["INFERD"], "--check", "--model-repository", self.folder, "--api-keys", self.folder / "k"]
        for text, status in ((KEYS, 0), ("short", 1)):
            (self.folder / "k").write_text(text)
            done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
            self.assertEqual((done.returncode, "k:1:" in done.stderr), (status, bool(status)), done.stderr)

    def test_a_credential_saved_on_windows(self):
        text = f"{'s' * 16}\r\n{'l' * 512}\tMANAGE"
        (self.folder / "inferd.api-keys").write_bytes(text.encode("utf-16"))
        with Daemon(environment={"CREDENTIALS_DIRECTORY": str(self.folder)}) as daemon:
            for key, status in ((None, 401), ("s" * 16, 403), ("l" * 512, 404)):
                with Client(daemon.port, key) as client:
                    self.assertEqual(status_of(client, "POST", "/v2/repository/models/absent/load"), status)
            (self.folder / "inferd.api-keys").unlink()
            with Client(daemon.port, "s" * 16) as client:
                self.assertIn("needs a restart", reload_daemon(daemon, client))
            self.assertEqual(status_of(daemon.client, "GET", "/v2"), 401)

    def test_listeners_that_others_can_reach_warn_without_keys(self):
        (self.folder / "keys").write_text(KEYS)
        exposed = ("--http-address", "0.0.0.0", "--socket-address", "0.0.0.0", "--socket-port", 0)
        for arguments, count in ((exposed, 2), ((*exposed, "--api-keys", self.folder / "keys"), 0), (exposed[4:], 0)):
            with Daemon(*arguments) as daemon:
                self.assertEqual(daemon.log().count("warning: other machines can reach"), count)


class WebPages(ServingTest):
    arguments = ("--allow-host", "Proxy.example", "--allow-host", "https://app.example:8443/")

    def status(self, method="POST", client=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        path = "/v2/repository/index" if method == "POST" else "/v2/models"
        return status_of(client or self.client, method, path, headers=headers)

    def test_a_page_of_another_site_is_refused(self):
        port = self.daemon.port
        origins = ["https://page.example", "null", "", f"http://127.0.0.1:{port + 1}", "http://localhost:3000"]
        origins += [f"http://127.0.0.1:{port}.page.example", "https://proxy.example.page.example"]
        for origin in origins:
            self.assertEqual([self.status(method, Origin=origin) for method in ("POST", "GET")], [403, 403], origin)
        for site in ("cross-site", "same-site"):
            for destination in ("image", "script", "iframe"):
                self.assertEqual(self.status("GET", Sec_Fetch_Site=site, Sec_Fetch_Dest=destination), 403)
        with self.refusal(403, "forbidden", "page.example", "--allow-host"):
            self.client.send("POST", "/v2/repository/models/double/unload", headers={"Origin": origins[0]})

    def test_a_rebound_name_is_refused(self):
        for name in (
            "page.example",
            "localhost.page.example",
            "127.0.0.1.page.example",
            "page.",
            "a" * 300 + ".example",
        ):
            host = f"{name}:{self.daemon.port}"
            self.assertEqual(self.status(Host=host, Origin=f"http://{host}"), 403, name)
            self.assertEqual(self.status("GET", Host=host), 403, name)
        self.assertEqual(self.status(Host="page", Origin="http://page"), 403)
        self.assertEqual(status_of(self.client, "GET", "/v2/health/ready", headers={"Host": "page.example"}), 200)

    def test_the_daemons_own_pages_links_and_programs_pass(self):
        for name in ("127.0.0.1", "[::1]", "localhost", "LOCALHOST.", "inferd.localhost"):
            host = f"{name}:{self.daemon.port}"
            self.assertEqual(self.status(Host=host, Origin=f"http://{host}", Sec_Fetch_Site="same-origin"), 200, name)
        self.assertEqual(self.status("GET", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document"), 200)

    def test_programs_may_use_names_that_the_internet_cannot_resolve(self):
        names = ["gpubox", "gpubox.Local", "localhost.localdomain", "host.docker.internal", "gpubox.home.arpa."]
        for name in (*names, "inferd.default.svc.cluster.local"):
            self.assertEqual(self.status(Host=f"{name}:80"), 200, name)
            self.assertEqual(self.status(Host=name, Origin=f"http://{name}"), 403, name)
        self.assertEqual(self.status(Host=socket.gethostname()), 200)
        for name in ("page.local.example", "page.notlocal", f"{socket.gethostname()}.page.example"):
            self.assertEqual(self.status(Host=name), 403, name)

    def test_a_name_that_could_never_match_is_a_mistake(self):
        for name in ("a.example,b.example", "a.example b.example", "*.example", ""):
            with self.assertRaisesRegex(AssertionError, "--allow-host takes one whole name"):
                Daemon("--allow-host", name)

    def test_a_proxy_may_keep_or_rewrite_the_host(self):
        self.assertEqual(self.status(Host="proxy.example"), 200)
        self.assertEqual(self.status(Host="proxy.example", Origin="https://proxy.example:444"), 200)
        self.assertEqual(self.status(Origin="https://app.example:8443"), 200)

    def test_on_a_network_or_with_a_star_programs_may_use_any_name(self):
        rebound = {"Host": "page.example", "Origin": "http://page.example"}
        for arguments, status in ((("--http-address", "0.0.0.0"), 403), (("--allow-host", "*"), 200)):
            with Daemon(*arguments) as daemon:
                self.assertEqual(self.status(client=daemon.client, Host="infer.example"), 200)
                self.assertEqual(self.status(client=daemon.client, **rebound), status)
                for origin in ("http://page.example", "http://*"):
                    self.assertEqual(self.status(client=daemon.client, Origin=origin), 403)


class SocketRights(unittest.TestCase):
    def rights(self, *arguments):
        with Daemon(*arguments) as daemon:
            status = (daemon.home / "inferd.sock").stat()
        return stat.S_IMODE(status.st_mode), status.st_gid

    def test_mode_and_group(self):
        own = os.getegid()
        other = 4242 if os.geteuid() == 0 else max([*os.getgroups(), own])
        self.assertEqual(self.rights("--socket-mode", "0666"), (0o666, own))
        self.assertEqual(self.rights("--socket-group", other), (0o660, other))
        self.assertEqual(self.rights("--socket-group", grp.getgrgid(own).gr_name, "--socket-mode", 600), (0o600, own))

    def test_an_unknown_group_stops_the_start(self):
        with self.assertRaisesRegex(AssertionError, "there is no group 'no such'"):
            Daemon("--socket-group", "no such")

    def test_the_check_looks_the_group_up(self):
        command = [os.environ["INFERD"], "--check", "--model-repository", temporary_folder(self.addCleanup)]
        for group, status in ((str(os.getegid()), 0), ("no such", 1)):
            done = subprocess.run(
                [*command, "--socket-group", group], capture_output=True, text=True, timeout=PATIENCE_S, check=False
            )
            self.assertEqual((done.returncode, "no group" in done.stderr), (status, bool(status)), done.stderr)
