"""Starts gcp-storage-emulator and moto on loopback, each with the bucket `bkt`."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from proxy import Request, upstream
from rules import AWS_KEYS


@contextmanager
def running(module: str, *arguments: str) -> Iterator[int]:
    """Runs a Python module that takes `--port`, and yields the port once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", module, *arguments, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 60
            while upstream(port)(Request("GET", "/")).status == 502:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{' '.join(command)} did not start")
                time.sleep(0.2)
            yield port
        finally:
            server.kill()


@contextmanager
def gcs_emulator() -> Iterator[int]:
    with running("gcp_storage_emulator", "start", "--in-memory", "--default-bucket", "bkt") as port:
        yield port


@contextmanager
def moto() -> Iterator[int]:
    with running("moto.server") as port:
        upstream(port)(Request("PUT", "/bkt"))
        yield port


def environment(url: str) -> dict[str, str]:
    """Variables that make `url` every store and metadata server, with no real credentials."""
    return {
        "PATH": os.environ["PATH"],
        "STORAGE_EMULATOR_HOST": url,
        "GCE_METADATA_HOST": url.removeprefix("http://"),
        "NO_GCE_CHECK": "true",
        "AWS_ENDPOINT_URL": url,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": url,
        "AWS_ACCESS_KEY_ID": AWS_KEYS[0],
        "AWS_SECRET_ACCESS_KEY": AWS_KEYS[1],
    }
