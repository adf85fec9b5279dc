#!/usr/bin/env python3
"""Run the cases that export.py wrote through the `tenon` command, with and without optimizers.

check.py TENON FOLDER
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def fault(tenon: str, case: Path, flags: list[str]) -> str | None:
    spec = json.loads((case / "case.json").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        command = [tenon, "run", str(case / spec["model"]), *flags]
        command += [f"--input={name}={case / file}" for name, file in spec["inputs"].items()]
        command += [f"--output={name}={scratch}/{file}" for name, file in spec["outputs"].items()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        if done.returncode:
            return done.stderr.strip()
        for name, file in spec["outputs"].items():
            ours, theirs = np.load(Path(scratch, file)), np.load(case / file)
            if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
                return f"{name} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
            share = {"float16": 2e-2, "float32": 1e-4}.get(theirs.dtype.name, 0)
            expected, got = theirs.astype(float), ours.astype(float)
            allowed = share * np.abs(expected[np.isfinite(expected)]).max(initial=0)
            if not np.allclose(got, expected, share, allowed, equal_nan=True):
                return f"{name} is out by up to {np.abs(got - expected).max():.3g}"
    return None


def main(tenon: str, folder: str) -> int:
    cases = sorted(spec.parent for spec in Path(folder).glob("*/case.json"))
    runs = [(case, flags) for case in cases for flags in ([], ["--optimizers=none"])]
    faults = [(case, flags, why) for case, flags in runs if (why := fault(tenon, case, flags))]
    for case, flags, why in faults:
        print(f"{' '.join([case.name, *flags])}: {why}")
    print(f"{len(runs) - len(faults)} of {len(runs)} runs agree with TensorFlow")
    return int(bool(faults) or not runs)


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
