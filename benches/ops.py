#!/usr/bin/env python3
"""Time single ops of every family, at about a million elements, beside TensorFlow.

    ops.py TENON [FAMILY...] [--only PATTERN] [--rounds N] [-- FLAGS FOR TENON]

The exit status is 1 if any takes over twice TensorFlow's time.
"""

from __future__ import annotations

import argparse
import fnmatch
import inspect
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# NumPy's threads would spin for a while after making a case, and take a core from its timing.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import tensorflow as tf
from op_cases import FAMILIES, Case

LIMIT = 2.0
#: Smaller inputs are constants of the graph, as shapes and axes are in real models.
FED_BYTES = 256
#: As long as `tenon bench` warms up, in which time the system spreads the threads over the cores.
WARM_UP_MS = 100
TIMED_MS = 50


def call(case: Case, tensor: Any) -> Any:
    """Applies the op to what `tensor` makes of each array."""
    op = getattr(tf.raw_ops, case.op)
    names = inspect.signature(op).parameters
    inputs = [[*map(tensor, x)] if isinstance(x, tuple) else tensor(x) for x in case.inputs]
    arguments = dict(zip(names, inputs, strict=False)) | case.attrs
    return lambda: op(**arguments)


def time_tensorflow(case: Case) -> tuple[float, int]:
    """The median in milliseconds, and how many runs it is of."""
    run = call(case, lambda x: tf.constant(x) if isinstance(x, np.ndarray) else x)

    def repeat(at_least: int, total_ms: float) -> list[float]:
        times: list[float] = []
        while len(times) < at_least or sum(times) < total_ms:
            start = time.perf_counter()
            run()
            times.append(1000 * (time.perf_counter() - start))
        return times

    repeat(1, WARM_UP_MS)
    times = repeat(3, TIMED_MS)
    return statistics.median(times), len(times)


def export(case: Case, folder: Path) -> list[str]:
    """Writes a graph of the op and its inputs, and returns the arguments that run it."""
    flags: list[str] = []

    def feed(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.nbytes < FED_BYTES:
            return value
        name = f"x{len(flags)}"
        np.save(folder / name, value)
        flags.append(f"--input={name}={folder / name}.npy")
        return tf.compat.v1.placeholder(tf.as_dtype(value.dtype), value.shape, name)

    with tf.Graph().as_default() as graph:
        output = tf.nest.flatten(call(case, feed)())[0]
    (folder / "op.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return [str(folder / "op.pb"), *flags, f"--output={output.name}", "--optimizers=none"]


def time_tenon(command: list[str], runs: int) -> float:
    command = [*command, f"--runs={runs}", "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stderr.strip(), file=sys.stderr)
        return float("inf")
    return float(json.loads(result.stdout)["median_ms"])


def race(case: Case, command: list[str], rounds: int) -> tuple[float, float]:
    """The best medians of Tenon and TensorFlow. Whatever else runs can only add to a time."""
    ours = theirs = float("inf")
    for _ in range(rounds):
        median, runs = time_tensorflow(case)
        ours, theirs = min(ours, time_tenon(command, runs)), min(theirs, median)
    return ours, theirs


def main() -> int:
    words = sys.argv[1:]
    cut = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tenon")
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--only", default="*", help="patterns for names, separated by commas")
    parser.add_argument("--rounds", type=int, default=3, help="how many turns each side takes")
    args = parser.parse_args(words[:cut])

    slow, table = 0, ["| Family | Cases | Median | Worst | Worst case |", "|---|--:|--:|--:|---|"]
    with tempfile.TemporaryDirectory() as folder:
        for family in args.families:
            ratios: list[tuple[float, str]] = []
            for case in FAMILIES[family]():
                if not any(fnmatch.fnmatchcase(case.name, only) for only in args.only.split(",")):
                    continue
                command = [args.tenon, "bench", *export(case, Path(folder)), *words[cut + 1 :]]
                ours, theirs = race(case, command, args.rounds)
                ratios.append((ratio := ours / theirs, case.name))
                slow += ratio > LIMIT
                mark = "  SLOW" * (ratio > LIMIT)
                print(
                    f"{case.name:52}{ours:9.3f} ms {theirs:9.3f} ms {ratio:6.2f}{mark}", flush=True
                )
            if ratios:
                median, (worst, name) = statistics.median(r for r, _ in ratios), max(ratios)
                table.append(f"| {family} | {len(ratios)} | {median:.2f} | {worst:.2f} | {name} |")
    print("", *table, "", f"{slow} over {LIMIT}", sep="\n")
    return int(slow > 0)


if __name__ == "__main__":
    sys.exit(main())
