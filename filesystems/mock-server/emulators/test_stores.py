"""The built command and plugins against gcp-storage-emulator and moto. `.ci/stores` runs this.

TENON_BINARIES is the folder with `tenon`, `libtenon_gcs.so` and `libtenon_s3.so`. TENON_MODELS may
name a folder written by benches/export.py, whose models are then run through the faults too.
"""

from __future__ import annotations

import filecmp
import os
import pty
import random
import ssl
import subprocess
import tempfile
import termios
import threading
import unittest
from contextlib import AbstractContextManager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import servers
from proxy import FAULTS, Proxy, Reply, Request, Service, upstream
from rules import StrictGcs, StrictS3

BINARIES = Path(os.environ["TENON_BINARIES"]).resolve()
DIGITS = Path(__file__).resolve().parents[3] / "examples" / "digits"
ODD_NAMES = ["a b", "a+b", "a%20b", "a#b", "a?b", "é漢", "d +%/x"]


class CommandTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.variables = {
            "TENON_PLUGIN_PATH": str(self.scratch / "plugins"),
            "TENON_FS_TIMEOUT_SECS": "3",
        }
        (self.scratch / "plugins").mkdir()
        (self.scratch / "plugins" / "libtenon_s3.so").symlink_to(BINARIES / "libtenon_s3.so")

    def start(self, url: str, *words: str | Path) -> subprocess.Popen[str]:
        environment = servers.environment(url) | self.variables
        return subprocess.Popen(
            [BINARIES / "tenon", *words],
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def tenon(self, url: str, *words: str | Path, status: int = 0) -> str:
        with self.start(url, *words) as process:
            output = process.communicate()[0]
        self.assertEqual(process.returncode, status, output)
        return output

    def check_model(
        self, url: str, model: str, inputs: dict[str, Path], expected: dict[str, Path]
    ) -> None:
        words = [f"--input={name}={file}" for name, file in inputs.items()]
        words += [f"--output={name}={self.scratch}/{name}.npy" for name in expected]
        self.tenon(url, "run", model, *words)
        for name, file in expected.items():
            want = np.load(file)
            got = np.load(self.scratch / f"{name}.npy")
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3 * np.abs(want).max())

    def check_digits(self, url: str, model: str) -> None:
        self.check_model(
            url, model, {"image": DIGITS / "digit.npy"}, {"probabilities": DIGITS / "expected.npy"}
        )


class StoreTests(CommandTest):
    """What both stores must do."""

    scheme: str
    plugin: str
    port: int

    @staticmethod
    def emulator() -> AbstractContextManager[int]:
        raise NotImplementedError

    def strict(self) -> Service:
        raise NotImplementedError

    @classmethod
    def setUpClass(cls) -> None:
        cls.port = cls.enterClassContext(cls.emulator())

    def setUp(self) -> None:
        super().setUp()
        self.root = f"{self.scheme}://bkt/{self.id().rpartition('.')[2]}"
        self.direct = f"http://127.0.0.1:{self.port}"

    def proxy(self, service: Service, faulty: bool = False) -> Proxy:
        proxy = self.enterContext(Proxy(service, faulty=faulty))
        self.addCleanup(proxy.shutdown)
        return proxy

    def test_conformance(self) -> None:
        self.variables = {}
        library = BINARIES / f"libtenon_{self.plugin}.so"
        for url in (self.direct, self.proxy(self.strict()).url):
            output = self.tenon(url, "plugin", "check", library, "--root", self.root)
            self.assertRegex(output, r"\d{3} passed, 0 not supported, 0 failed")

    def test_100_mb_through_faults(self) -> None:
        proxy = self.proxy(self.strict(), faulty=True)
        source, back = self.scratch / "source", self.scratch / "back"
        source.write_bytes(random.Random(0).randbytes(100_000_000))
        # Until every kind of fault has struck twice.
        while proxy.faults.total() < 2 * len(FAULTS):
            self.tenon(proxy.url, "fs", "cp", source, self.root)
            self.tenon(proxy.url, "fs", "cp", self.root, back)
            self.assertTrue(filecmp.cmp(source, back, shallow=False))
            back.unlink()

    def test_models_through_faults(self) -> None:
        proxy = self.proxy(self.strict(), faulty=True)
        self.tenon(proxy.url, "fs", "cp", "-r", DIGITS / "saved_model", f"{self.root}/digits/7")
        before = proxy.faults.total()
        while proxy.faults.total() < before + len(FAULTS):
            self.check_digits(proxy.url, f"{self.root}/digits")
        exported = os.environ.get("TENON_MODELS")
        for folder in sorted(Path(exported).iterdir()) if exported else []:
            with self.subTest(folder.name):
                model = f"{self.root}/{folder.name}"
                self.tenon(self.direct, "fs", "cp", "-r", folder / "saved_model", model)
                inputs, expected = (
                    {file.stem: file for file in (folder / side).iterdir()}
                    for side in ("inputs", "expected")
                )
                self.check_model(proxy.url, model, inputs, expected)

    def test_odd_names_survive_copies_and_moves(self) -> None:
        tree, back = self.scratch / "tree", self.scratch / "back"
        for name in ODD_NAMES:
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_text(name)
        (tree / "empty").mkdir()
        url = self.proxy(self.strict()).url
        self.tenon(url, "fs", "cp", "-r", tree, f"{self.root}/first")
        self.tenon(url, "fs", "mv", f"{self.root}/first", f"{self.root}/second")
        self.assertEqual(self.tenon(url, "fs", "cat", f"{self.root}/s*/a[+#]b"), "a#ba+b")
        self.tenon(url, "fs", "mv", f"{self.root}/second", back)
        self.assertEqual([(back / name).read_text() for name in ODD_NAMES], ODD_NAMES)
        self.assertTrue((back / "empty").is_dir())
        self.assertIn(self.root, self.tenon(url, "fs", "ls", self.root, status=1))

    def test_a_killed_upload_leaves_the_old_object(self) -> None:
        source = self.scratch / "source"
        source.write_text("old")
        self.tenon(self.direct, "fs", "cp", source, self.root)
        os.truncate(source, 70 << 20)
        half_way, killed = threading.Event(), threading.Event()

        def pause_after_one_chunk(request: Request) -> Reply:
            reply = upstream(self.port)(request)
            if len(request.body) > 1 << 20:
                half_way.set()
                killed.wait()
            return reply

        with self.start(
            self.proxy(pause_after_one_chunk).url, "fs", "cp", source, self.root
        ) as process:
            self.assertTrue(half_way.wait(60))
            process.kill()
        killed.set()
        self.assertEqual(self.tenon(self.direct, "fs", "cat", self.root), "old")


class Gcs(StoreTests):
    scheme, plugin = "gs", "gcs"
    emulator = staticmethod(servers.gcs_emulator)

    def strict(self) -> Service:
        return StrictGcs(upstream(self.port))

    def test_a_model_is_fetched_once_and_all_at_once(self) -> None:
        self.tenon(self.direct, "fs", "cp", "-r", DIGITS / "saved_model", self.root)
        together = threading.Barrier(3, timeout=60)

        def answer_in_threes(request: Request) -> Reply:
            together.wait()
            return upstream(self.port)(request)

        proxy = self.proxy(answer_in_threes)
        self.check_digits(proxy.url, self.root)
        self.assertEqual(proxy.requests, 6)

    def test_a_terminal_shows_a_bar_for_copies_and_models(self) -> None:
        model = self.scratch / "large.pb"
        model.write_bytes(bytes(3 << 20))
        self.tenon(self.direct, "fs", "cp", model, f"{self.root}/")
        uri, variables = f"{self.root}/large.pb", servers.environment(self.direct)
        for words in ["fs", "cp", uri, str(model)], ["inspect", uri]:
            screen, terminal = pty.openpty()
            termios.tcsetwinsize(terminal, (24, 100))
            command = [str(BINARIES / "tenon"), *words]
            shown = b""
            with subprocess.Popen(command, env=variables | {"TERM": "xterm"}, stderr=terminal):
                os.close(terminal)
                with suppress(OSError):  # That is how a terminal ends.
                    while piece := os.read(screen, 4096):
                        shown += piece
            os.close(screen)
            self.assertRegex(shown.decode(), r"large\.pb .*/3\.00 MiB")


class S3(StoreTests):
    scheme, plugin = "s3", "s3"
    emulator = staticmethod(servers.moto)

    def strict(self) -> Service:
        return StrictS3(upstream(self.port))


del StoreTests


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """The tests report what matters."""


class Https(CommandTest):
    def test_a_model_runs_from_a_trusted_server_only(self) -> None:
        key, certificate = self.scratch / "key.pem", self.scratch / "certificate.pem"
        request = (
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        )
        leaf = [
            "-addext",
            "basicConstraints=CA:FALSE",
            "-keyout",
            str(key),
            "-out",
            str(certificate),
        ]
        subprocess.run(["openssl", *request.split(), *leaf], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        handler = partial(QuietFiles, directory=str(DIGITS))
        server = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        url = f"https://127.0.0.1:{server.server_port}"

        self.assertIn("SSL_CERT_FILE", self.tenon(url, "fs", "stat", f"{url}/digit.npy", status=1))
        self.variables["SSL_CERT_FILE"] = str(certificate)
        self.check_digits(url, f"{url}/saved_model")
