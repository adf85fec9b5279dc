"""A proxy on loopback that adds delays and faults, and the rules that an emulator leaves out."""

from __future__ import annotations

import http.client
import random
import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

FAULTS = ("429", "503", "reset", "stall", "corrupt")


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


Service = Callable[[Request], Reply]


def upstream(port: int) -> Service:
    """The server on this port of loopback. If it hangs up, the reply is 502."""

    def forward(request: Request) -> Reply:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        try:
            connection.request(request.method, request.target, request.body, request.headers)
            response = connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            return Reply(response.status, response.read(), headers)
        except (ConnectionError, http.client.HTTPException):
            return Reply(502)
        finally:
            connection.close()

    return forward


class Proxy(ThreadingHTTPServer):
    """Serves `service`. A faulty proxy fails one request in five, taking each fault in turn."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, service: Service, delay: float = 0, faulty: bool = False) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.service, self.delay, self.faulty = service, delay, faulty
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = 0
        self.open_requests = 0
        self.most_at_once = 0
        self.faults: Counter[str] = Counter()
        self.lock = threading.Lock()
        self._random = random.Random(0)
        self._plan: list[bool] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def admit(self) -> str | None:
        """Counts a request, and chooses its fault."""
        with self.lock:
            self.requests += 1
            self.open_requests += 1
            self.most_at_once = max(self.most_at_once, self.open_requests)
            self._plan = self._plan or self._random.sample([True] + [False] * 4, 5)
            if not (self._plan.pop() and self.faulty):
                return None
            fault = FAULTS[self.faults.total() % len(FAULTS)]
            self.faults[fault] += 1
            return fault


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def log_message(self, format: str, *args: object) -> None:
        """The tests report what matters."""

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def relay(self) -> None:
        fault = self.server.admit()
        try:
            time.sleep(self.server.delay)
            self.exchange(fault)
        finally:
            with self.server.lock:
                self.server.open_requests -= 1

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def exchange(self, fault: str | None) -> None:
        """A fault strikes the request's body if that is a file's content, else the reply's."""
        length = int(self.headers.get("content-length", 0))
        is_upload = length > 4096
        if is_upload and fault in ("reset", "stall"):
            self.rfile.read(length // 2)
            return self.break_off(fault)
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError
        if is_upload and fault == "corrupt":
            body, fault = corrupted(body), None
        headers = {name.lower(): value for name, value in self.headers.items()}
        if fault in ("429", "503"):
            reply = Reply(int(fault))
        else:
            reply = self.server.service(Request(self.command, self.path, headers, body))
        self.send_response_only(reply.status)
        for name, value in ({"content-length": str(len(reply.body))} | reply.headers).items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        if fault in ("reset", "stall"):
            if reply.body:
                self.end_headers()
                self.wfile.write(reply.body[: len(reply.body) // 2])
            return self.break_off(fault)
        self.end_headers()
        self.wfile.write(corrupted(reply.body) if fault == "corrupt" else reply.body)

    def break_off(self, fault: str) -> None:
        self.close_connection = True
        if fault == "stall":
            self.rfile.read()  # Until the client gives up.
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def corrupted(body: bytes) -> bytes:
    if not body:
        return body
    changed = bytearray(body)
    changed[len(body) // 2] ^= 0xFF
    return bytes(changed)
