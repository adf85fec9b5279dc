#!/usr/bin/env python3
"""Time single ops of every family, at about a million elements, beside TensorFlow.

    ops.py TENON [FAMILY...] [--only PATTERN] [-- FLAGS FOR TENON]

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

import numpy as np
import tensorflow as tf
from op_cases import FAMILIES, Case

LIMIT = 2.0
#: Smaller inputs are constants of the graph, as shapes and axes are in real models.
FED_BYTES = 256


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
    run()
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 20 and len(times) < 25):
        start = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times), len(times)


def time_tenon(case: Case, tenon: list[str], runs: int, folder: Path) -> float:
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
    flags += [f"--output={output.name}", f"--runs={runs}", "--optimizers=none", "--json"]
    command = [tenon[0], "bench", str(folder / "op.pb"), *flags, *tenon[1:]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(f"{case.name}: {result.stderr.strip()}", file=sys.stderr)
        return float("inf")
    return float(json.loads(result.stdout)["median_ms"])


def main() -> int:
    words = sys.argv[1:]
    cut = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tenon")
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--only", default="*", help="patterns for names, separated by commas")
    args = parser.parse_args(words[:cut])

    slow = 0
    with tempfile.TemporaryDirectory() as folder:
        for family in args.families:
            ratios = []
            for case in FAMILIES[family]():
                if not any(fnmatch.fnmatchcase(case.name, only) for only in args.only.split(",")):
                    continue
                theirs, runs = time_tensorflow(case)
                ours = time_tenon(case, [args.tenon, *words[cut + 1 :]], runs, Path(folder))
                ratios.append(ours / theirs)
                mark = "  SLOW" * (ratios[-1] > LIMIT)
                print(f"{case.name:52}{ours:9.3f} ms {theirs:9.3f} ms {ratios[-1]:6.2f}{mark}")
            if ratios:
                over = sum(ratio > LIMIT for ratio in ratios)
                median, worst = statistics.median(ratios), max(ratios)
                summary = f"median {median:.2f}, worst {worst:.2f}, {over} over {LIMIT}"
                print(f"== {family}: {len(ratios)} cases, {summary}", flush=True)
                slow += over
    return int(slow > 0)


if __name__ == "__main__":
    sys.exit(main())
