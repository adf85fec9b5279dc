"""Time gs:// with 30 ms added to each request: python stores.py TENON MODEL_FOLDER

MODEL_FOLDER is one model written by export.py, such as resnet50. Needs gcsfs and the packages in
filesystems/mock-server/emulators/requirements.txt, and 4 GB of temporary disk space.
"""

from __future__ import annotations

import argparse
import base64
import filecmp
import importlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import google_crc32c

sys.path.append(str(Path(__file__).resolve().parents[1] / "filesystems/mock-server/emulators"))
from proxy import Proxy, Reply, Request, upstream
from servers import environment, gcs_emulator

DELAY = 0.030
MODEL = "gs://bkt/model"


def run(command: list[str], variables: dict[str, str]) -> None:
    subprocess.run(command, env=variables, check=True, stdout=subprocess.DEVNULL)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def gcsfs_seconds(url: str, target: str) -> float:
    """Leaves out starting Python and importing gcsfs."""
    # Its experimental half talks to Google's servers whatever the endpoint.
    os.environ.update(environment(url), GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false")
    gcsfs = importlib.import_module("gcsfs")
    store = gcsfs.GCSFileSystem(token="anon", endpoint_url=url, skip_instance_cache=True)
    return seconds(lambda: store.get(MODEL, target, recursive=True))


def load(tenon: str, folder: Path, rounds: int) -> None:
    """Contestants take turns, and each keeps its best time."""
    inputs = [f"--input={file.stem}={file}" for file in (folder / "inputs").glob("*.npy")]
    local = str(folder / "saved_model")
    with gcs_emulator() as port:
        run([tenon, "fs", "cp", "-r", local, MODEL], environment(f"http://127.0.0.1:{port}"))
        proxy = Proxy(upstream(port), DELAY)

        def timed(*words: str) -> float:
            return seconds(lambda: run([tenon, *words], environment(proxy.url)))

        contestants: dict[str, Callable[[str], float]] = {
            "gcsfs get": lambda target: gcsfs_seconds(proxy.url, target),
            "tenon fs cp -r": lambda target: timed("fs", "cp", "-r", MODEL, target),
            "tenon inspect --nodes": lambda _: timed("inspect", MODEL, "--nodes"),
            "tenon run, from gs://": lambda _: timed("run", MODEL, *inputs),
            "tenon run, from disk": lambda _: timed("run", local, *inputs),
        }
        results: dict[str, list[tuple[float, int, int]]] = {name: [] for name in contestants}
        for _ in range(rounds):
            for name, contestant in contestants.items():
                proxy.requests = proxy.most_at_once = 0
                with tempfile.TemporaryDirectory() as scratch:
                    taken = contestant(f"{scratch}/copy")
                results[name].append((taken, proxy.requests, proxy.most_at_once))
    peer = min(results["gcsfs get"])[0]
    for name, rows in results.items():
        taken, requests, at_once = min(rows)
        traffic = f"{requests} requests, {at_once} at once"
        print(f"{name:22} {taken:5.2f} s, {taken / peer:4.2f} of gcsfs; {traffic}")


class Shelf:
    """One object, kept in a file. The emulator copies a whole object for each chunk of it."""

    def __init__(self, path: Path) -> None:
        self.path, self.size, self.crc = path, 0, 0

    def __call__(self, request: Request) -> Reply:
        if request.method == "POST":
            return Reply(200, headers={"location": f"http://{request.headers['host']}/session"})
        if request.method == "PUT":
            with self.path.open("ab") as file:
                self.size += file.write(request.body)
            self.crc = google_crc32c.extend(self.crc, request.body)
            if request.headers["content-range"].endswith("*"):
                return Reply(308, headers={"range": f"bytes=0-{self.size - 1}"})
        elif "range" in request.headers:
            first, last = map(int, re.findall(r"\d+", request.headers["range"]))
            with self.path.open("rb") as file:
                body = os.pread(file.fileno(), last + 1 - first, first)
            return Reply(206, body, {"content-range": f"bytes {first}-{last}/{self.size}"})
        # As a listing, this is an empty one.
        crc = base64.b64encode(self.crc.to_bytes(4, "big")).decode()
        resource = {"name": "large", "generation": 1, "size": self.size, "crc32c": crc}
        return Reply(200, json.dumps(resource).encode())


def peak_megabytes(command: list[str], variables: dict[str, str]) -> float:
    """Read from /proc, since a child's own account of its peak includes its parent's."""
    peak = 0
    with subprocess.Popen(command, env=variables) as process:
        while process.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(found[1]) if found else peak
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak * 1024 / 1e6


def copy(tenon: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, back = Path(scratch, "source"), Path(scratch, "back")
        with source.open("wb") as file:
            for offset in range(0, 2 << 30, 1 << 20):
                os.pwrite(file.fileno(), os.urandom(16), offset)
            file.truncate(2 << 30)
        variables = environment(Proxy(Shelf(Path(scratch, "shelf")), DELAY).url)
        for way, ends in ("up", [source, "gs://bkt/large"]), ("down", ["gs://bkt/large", back]):
            peak = peak_megabytes([tenon, "fs", "cp", *map(str, ends)], variables)
            print(f"2 GiB {way:4}: {peak:.0f} MB of memory at most")
        if not filecmp.cmp(source, back, shallow=False):
            sys.exit("the copy differs from its source")


def no_credentials(tenon: str) -> None:
    """The worst case: a metadata address that takes the request and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        variables = environment(Proxy(lambda _: Reply(200, b"{}"), DELAY).url)
        variables |= {
            "NO_GCE_CHECK": "",
            "GCE_METADATA_HOST": f"127.0.0.1:{silent.getsockname()[1]}",
        }
        taken = seconds(lambda: run([tenon, "fs", "ls", "gs://bkt"], variables))
    print(f"listing a public bucket with no credentials: {taken:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tenon")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["load", "copy", "credentials"])
    args = parser.parse_args()
    if args.only in (None, "load"):
        load(args.tenon, args.folder, args.rounds)
    if args.only in (None, "copy"):
        copy(args.tenon)
    if args.only in (None, "credentials"):
        no_credentials(args.tenon)


if __name__ == "__main__":
    main()
