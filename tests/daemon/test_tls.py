"""HTTPS: large bodies, stalled handshakes, renewed certificates and bad files."""

import http.client
import json
import os
import re
import shutil
import socket
import ssl
import tempfile
import time
import unittest
from pathlib import Path

import numpy as np
from support.certificates import make_pair, openssl
from support.daemon import PATIENCE_S, Client, Daemon, encode_request
from support.machine import cpu_seconds
from support.observing import read_metrics, reload_daemon
from support.serving import ServingTest, await_closing, count_descriptors


def client_hello(context):
    outgoing = ssl.MemoryBIO()
    try:
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="127.0.0.1").do_handshake()
    except ssl.SSLWantReadError:
        return outgoing.read()
    raise AssertionError("a handshake with nobody")


@unittest.skipUnless(shutil.which("openssl"), "the certificates are made by openssl")
class Tls(ServingTest):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        cls.old, cls.new = make_pair(cls.folder, "old", 2), make_pair(cls.folder, "new", 90)
        cls.live = cls.folder / "live.crt", cls.folder / "live.key"
        cls.install(cls.old)
        cls.tls = cls.trusting()
        cls.arguments = ("--tls-cert", cls.live[0], "--tls-key", cls.live[1])
        super().setUpClass()

    @classmethod
    def trusting(cls):
        return ssl.create_default_context(cadata=cls.old[0].read_text() + cls.new[0].read_text())

    @classmethod
    def install(cls, pair):
        for source, target in zip(pair, cls.live, strict=True):
            shutil.copy(source, target)

    def presented_name(self):
        client = self.connect()
        client.get("/v2")
        return client.connection.sock.getpeercert()["subject"][0][0][1]

    def test_bodies_of_many_records_both_ways_in_both_versions(self):
        older = self.trusting()
        older.maximum_version = ssl.TLSVersion.TLSv1_2
        for context, version in ((self.tls, "TLSv1.3"), (older, "TLSv1.2")):
            with Client(self.daemon.port, tls=context) as client:
                for count in (1, 1010, 1024, 8200, 400_000):
                    x = np.random.default_rng(count).random((count, 4), np.float32)
                    np.testing.assert_array_equal(client.infer("double", {"x": x})["y"], x * 2)
                self.assertEqual(client.connection.sock.version(), version)

    def test_a_stream_and_an_early_refusal(self):
        x = np.arange(8000, dtype=np.float32).reshape(-1, 4)
        lines = self.client.send("POST", "/v2/models/double/infer_stream", *encode_request({"x": x}, False))[0]
        pieces = [json.loads(line)["outputs"][0]["data"] for line in lines.splitlines()]
        np.testing.assert_array_equal(np.concatenate(pieces), 2 * x.ravel())
        for body in (bytes(8 << 20), iter([bytes(1 << 20)] * 8)):  # whole, then chunked
            with self.refusal(404, "not_found"):
                self.connect().send("POST", "/v2/models/absent/infer", body)

    def test_requests_that_wait_decrypted_are_not_forgotten(self):
        with self.tls.wrap_socket(self.raw_socket(), server_hostname="127.0.0.1") as stream:
            stream.sendall(b"GET /v2/models/stats HTTP/1.1\r\nHost: x\r\n\r\n" * 300)
            replies = b""
            while replies.count(b"model_stats") < 300:
                replies += stream.recv(1 << 16) or self.fail("the connection was closed")

    def test_stalled_handshakes_cost_no_time(self):
        hello = client_hello(self.tls)
        for data in (b"", hello[:3], hello[:100], hello):
            self.raw_socket().sendall(data)
        with self.tls.wrap_socket(self.raw_socket(), server_hostname="127.0.0.1") as stream:
            os.write(stream.fileno(), b"\x17\x03\x03\x01\x00half a record")
            self.client.get("/v2")

            def rests():
                before = cpu_seconds(self.daemon.process.pid)
                time.sleep(0.2)
                return cpu_seconds(self.daemon.process.pid) - before < 0.002

            self.assertTrue(any(rests() for _ in range(10)), "the daemon spins")

    def test_a_handshake_may_come_in_pieces(self):
        raw, incoming, outgoing = self.raw_socket(), ssl.MemoryBIO(), ssl.MemoryBIO()
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream = self.tls.wrap_bio(incoming, outgoing, server_hostname="127.0.0.1")

        def drive(step):
            while True:
                try:
                    return step()
                except ssl.SSLWantReadError:
                    while piece := outgoing.read(40):
                        raw.sendall(piece)
                        time.sleep(0.002)
                    incoming.write(raw.recv(1 << 16) or self.fail("the connection was closed"))

        drive(stream.do_handshake)
        stream.write(b"GET /v2/health/live HTTP/1.1\r\nHost: x\r\n\r\n")
        self.assertRegex(drive(stream.read), b"^HTTP/1.1 200")

    def test_plain_http_gets_nothing(self):
        with Client(self.daemon.port) as client, self.assertRaises((OSError, http.client.HTTPException)):
            client.get("/v2")

    def test_a_reload_renews_the_certificate_and_keeps_connections(self):
        def days_left():
            expiry = read_metrics(self.client).value("inferd_tls_certificate_expiry_timestamp_seconds")
            return round((expiry - time.time()) / 86400)

        self.assertEqual((self.presented_name(), days_left()), ("old", 2))
        self.install((self.new[0], self.old[1]))  # a renewal that is half done
        self.assertIn("does not belong", reload_daemon(self.daemon))
        self.assertEqual(self.presented_name(), "old")
        self.install(self.new)
        self.assertIsNone(reload_daemon(self.daemon))
        self.assertEqual((self.presented_name(), days_left()), ("new", 90))
        self.assertEqual(self.client.connection.sock.getpeercert()["subject"][0][0][1], "old")

    def test_limits_speak_tls_and_credentials_may_hold_the_files(self):
        both = self.old[1].read_text() + self.old[0].read_text()
        for name in ("inferd.tls-cert", "inferd.tls-key"):
            (self.folder / name).write_bytes(b"\xef\xbb\xbf" + both.replace("\n", "\r\n").encode())
        environment = {"CREDENTIALS_DIRECTORY": str(self.folder)}
        with Daemon("--max-header-time", "1s", environment=environment, tls=self.tls) as daemon:
            baseline = count_descriptors(daemon)
            with (
                socket.create_connection(("127.0.0.1", daemon.port), PATIENCE_S) as shaking,
                socket.create_connection(("127.0.0.1", daemon.port), PATIENCE_S) as raw,
                self.tls.wrap_socket(raw, server_hostname="127.0.0.1") as stream,
            ):
                shaking.sendall(client_hello(self.tls)[:100])
                stream.sendall(b"GET /v2 HTT")
                self.assertRegex(stream.recv(4096), b"(?s)^HTTP/1.1 408.*--max-header-time")
                self.assertNotIn(b"HTTP", shaking.recv(4096))
                await_closing(daemon, baseline)

    def test_the_daemon_stops_with_handshakes_under_way(self):
        with Daemon(*self.arguments, tls=self.tls) as daemon:
            raw = socket.create_connection(("127.0.0.1", daemon.port), PATIENCE_S)
            self.addCleanup(raw.close)
            raw.sendall(client_hello(self.tls))
            self.assertTrue(raw.recv(4096))

    def test_a_reload_cannot_turn_it_off(self):
        config = self.folder / "inferd.conf"
        config.write_text("tls-cert = old.crt\ntls-key = old.key\n")
        with Daemon("--config", config, tls=self.tls) as daemon:
            config.write_text("")
            self.assertIn("turning TLS on or off needs a restart", reload_daemon(daemon))

    def test_a_certificate_out_of_its_dates_gets_a_warning(self):
        """Its dates are overwritten, which spoils only the signature, and a server does not check its own."""
        self.assertNotIn("the certificate in", self.daemon.log())
        chain, key = self.old
        dated = self.folder / "dated.crt"
        for years, warning in (((b"01", b"02"), "has expired"), ((b"48", b"49"), "is not valid yet")):
            validity = b"".join(b"\x17\x0d" + year + b"0101000000Z" for year in years)  # two UTCTimes
            binary = ssl.PEM_cert_to_DER_cert(chain.read_text())
            dated.write_text(ssl.DER_cert_to_PEM_cert(re.sub(rb"(\x17\x0d\d{12}Z){2}", validity, binary)))
            with Daemon("--grpc-use-ssl", "--grpc-server-cert", dated, "--grpc-server-key", key) as daemon:
                self.assertIn(f"the certificate in {dated} {warning}", daemon.log())

    def test_bad_files_are_named_with_the_cause(self):
        chain, key = self.old
        locked, binary, cut = (self.folder / name for name in ("locked.key", "binary.crt", "cut.crt"))
        openssl("pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", locked)
        openssl("x509", "-in", chain, "-outform", "der", "-out", binary)
        cut.write_text(chain.read_text()[:300])
        cases = {
            (self.folder / "absent", key): "absent: .*No such file",
            (key, chain): "old.key: it must be a PEM file with a -----BEGIN CERTIFICATE",
            (binary, key): "binary.crt: it must be a PEM",
            (chain, chain): "old.crt: it must be a PEM file with a -----BEGIN PRIVATE KEY",
            (chain, locked): "locked.key: the key has a passphrase",
            (chain, self.new[1]): "new.key does not belong to the first certificate in .*old.crt",
            (cut, key): "cut.crt or .* is damaged",
        }
        for (chain_file, key_file), pattern in cases.items():
            with self.assertRaisesRegex(AssertionError, pattern):
                Daemon("--tls-cert", chain_file, "--tls-key", key_file)
        with self.assertRaisesRegex(AssertionError, "needs both"):
            Daemon("--tls-cert", chain)
