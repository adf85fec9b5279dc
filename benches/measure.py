"""Measure everything in docs/performance.md, and rewrite its tables and chart.

    python measure.py TENON OUT_DIR [NAME...] [--only PART]... [--rounds N]

OUT_DIR is what export.py wrote, and tenon-bench-lengths must be beside TENON. Figures are kept
in results.json, so a part or a model can be measured again alone.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import peers
import race
import report

THREADS = 2
BATCH = 8
TEXT_MODELS = ("lstm", "minilm", "distilbert-sst2", "distilgpt2")
MIB = 2**20


@dataclass(frozen=True)
class Bench:
    tenon: str
    rounds: int

    def latency(self, folder: Path) -> race.Times:
        self.check(folder)
        return race.race(self.tenon, folder, [*race.FASTEST, "tf"], THREADS, self.rounds)

    def one_thread(self, folder: Path) -> race.Times:
        return race.race(self.tenon, folder, race.FASTEST, 1, self.rounds)

    def batch(self, folder: Path) -> race.Times:
        folder = batched(folder)
        self.check(folder)
        return race.race(self.tenon, folder, race.FASTEST, THREADS, self.rounds)

    def footprint(self, folder: Path) -> dict[str, float]:
        run = race.tenon_command(self.tenon, "run", folder, THREADS)
        bench = race.tenon_command(self.tenon, "bench", folder, THREADS)
        weights = sum(file.stat().st_size for file in folder.glob("saved_model/variables/*"))
        with race.pinned(THREADS):
            return {
                "first_s": min(seconds(run) for _ in range(5)),
                "peak_mib": peak_mib([*bench, "--runs", "10"]),
                "weights_mib": weights / MIB,
            }

    def lengths(self, folder: Path) -> dict[str, float] | None:
        if folder.name not in TEXT_MODELS:
            return None
        program = Path(self.tenon).with_name("tenon-bench-lengths")
        with race.pinned(THREADS):
            return dict(json.loads(subprocess.check_output([program, folder])))

    def check(self, folder: Path) -> None:
        """Hold Tenon to the accuracy that the peers are held to."""
        expected = peers.read_tensors(folder / "expected")
        with tempfile.TemporaryDirectory() as scratch:
            command = race.tenon_command(self.tenon, "run", folder, THREADS)
            for name in expected:
                command += ["--output", f"{name}={scratch}/{name}.npy"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            verdict = peers.compare(peers.read_tensors(Path(scratch)), expected)
        if not verdict["correct"]:
            sys.exit(f"Tenon is wrong on {folder}, by {verdict['error']:.1e}")


PARTS: dict[str, Callable[[Bench, Path], Any]] = {
    "latency": Bench.latency,
    "footprint": Bench.footprint,
    "lengths": Bench.lengths,
    "one-thread": Bench.one_thread,
    "batch": Bench.batch,
}


def batched(folder: Path) -> Path:
    """The same model, with its example repeated."""
    copy = folder / f"batch-{BATCH}" / folder.name
    for part in ("inputs", "expected"):
        (copy / part).mkdir(parents=True, exist_ok=True)
        for name, value in peers.read_tensors(folder / part).items():
            # The example is one item, and not every output has its batch first.
            repeated = np.concatenate([value] * BATCH, value.shape.index(1))
            np.save(copy / part / f"{name}.npy", repeated)
    if not (copy / "saved_model").is_symlink():
        (copy / "saved_model").symlink_to("../../saved_model")
    return copy


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def peak_mib(command: list[str]) -> float:
    """Read from /proc, since the figure that `wait` gives counts this script's memory too."""
    peak_kib = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(IndexError, OSError):  # The process has just ended.
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
            time.sleep(0.001)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak_kib / 1024


def processor() -> str:
    info = Path("/proc/cpuinfo").read_text()
    names = re.findall(r"model name\s*: (.*)", info) or ["an unnamed processor"]
    return str(names[0]) + (" with AVX-512" if "avx512f" in info else "")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tenon")
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--only", action="append", choices=list(PARTS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_intermixed_args()
    results = report.load()
    if results.get("processor") != processor():
        results = {"processor": processor()}
    bench = Bench(args.tenon, args.rounds)
    for part in args.only or PARTS:
        print(f"{part}:", flush=True)
        for name in args.names or race.exported(args.out_dir):
            if figures := PARTS[part](bench, args.out_dir / name):
                results.setdefault(part, {})[name] = figures
                report.write(results)


if __name__ == "__main__":
    main()
