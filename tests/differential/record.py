#!/usr/bin/env python3
"""Draw cases for the ops of `families/`, and record what TensorFlow makes of them.

With no options this rewrites `recorded/`, which `cargo test` replays. For a wider search:

    record.py --out DIR --cases 200 --seed 7 --only 'Conv*' nn
    TENON_CASES=DIR cargo test -p tenon-differential replay
"""

from __future__ import annotations

import argparse
import fnmatch
import gzip
import importlib
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
from pathlib import Path
from typing import BinaryIO

# oneDNN's kernels differ from TensorFlow's own at the edges, and from one processor to the next.
os.environ |= {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3"}

import numpy as np
import oracle
from draw import GENERATORS, Draw, Generator
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session

HERE = Path(__file__).parent
GENERATOR_FAILED = 3


def work(jobs: list[tuple[Generator, str, bool]], cases: BinaryIO, progress: BinaryIO) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    np.seterr(all="ignore")
    for generator, name, spoils in jobs:
        progress.write(b".")
        signal.alarm(20)
        try:
            draw = Draw(generator, random.Random(name), spoils)
            if (arguments := generator.draw(draw)) is not None:
                draw.call(**arguments)
            # Serialized messages that follow one another read as one, with all their nodes.
            cases.write(oracle.record(name, draw).SerializeToString(deterministic=True))
        except Exception:
            print(f"{name}: {traceback.format_exc()}", flush=True)
            os._exit(GENERATOR_FAILED)


def record(jobs: list[tuple[Generator, str, bool]]) -> bytes:
    """Works in a child process, and goes on in another when a case brings TensorFlow down."""
    with tempfile.TemporaryFile(buffering=0) as cases, open(os.devnull, "w") as silence:
        while jobs:
            with tempfile.TemporaryFile(buffering=0) as progress:
                if (child := os.fork()) == 0:
                    os.dup2(silence.fileno(), sys.stderr.fileno())
                    work(jobs, cases, progress)
                    os._exit(0)
                status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
                started = progress.tell()
            if status == GENERATOR_FAILED or not started:
                sys.exit("a generator failed")
            if status:
                print(f"left out {jobs[started - 1][1]}: TensorFlow crashed", flush=True)
            jobs = jobs[started:]
        cases.seek(0)
        return cases.read()


def registry() -> bytes:
    ops = op_def_pb2.OpList.FromString(
        pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    )
    for op in ops.op:
        for prose in ("summary", "description", "deprecation"):
            op.ClearField(prose)
    return bytes(ops.SerializeToString(deterministic=True))


def main() -> None:
    families = sorted(path.stem for path in HERE.glob("families/[a-z]*.py"))
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("families", nargs="*", default=families)
    parser.add_argument("--out", type=Path, default=HERE / "recorded")
    parser.add_argument("--cases", type=int, default=6, help="for each op; a third are damaged")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="*", help="a pattern for the names of ops")
    args = parser.parse_args()

    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "registry.pb.gz").write_bytes(gzip.compress(registry(), mtime=0))
    known = (HERE / "differences.txt").read_text().splitlines()
    for family in args.families:
        importlib.import_module(f"families.{family}")
        jobs = [
            (generator, f"{op} {args.seed}.{index}", index % 3 == 2)
            for op, generator in GENERATORS.items()
            if generator.family == family and fnmatch.fnmatchcase(op, args.only)
            for index in range(args.cases)
            if f"{op} {args.seed}.{index}" not in known
        ]
        (args.out / f"{family}.cases.gz").write_bytes(gzip.compress(record(jobs), 6, mtime=0))


if __name__ == "__main__":
    main()
