"""Time Tenon through PJRT beside TensorFlow's XLA: python xla.py BINARIES LIBRARY OUT_DIR [NAME...]

BINARIES holds tenon, libtenon_jit.so and libtenon_pjrt.so. LIBRARY is a PJRT library, and OUT_DIR
is what export.py wrote. Answers are checked against TensorFlow's before they are timed. The two
take turns, and each keeps its best median. The result is the table in docs/xla.md.
"""

from __future__ import annotations

import argparse
import math
import sys
from pathlib import Path

import gpu
import peers
import race


def tensorflow_ms(folder: Path, threads: int) -> float:
    row = peers.evaluate("tf-xla", folder, threads)
    if "failed" in row:
        sys.exit(f"TensorFlow does not run {folder.name}: {row['failed']}")
    return float(row["median_ms"])


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("binaries", type=Path)
    parser.add_argument("library")
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, default=2, help="how many cores both may use")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--worst", type=float, default=math.inf, help="fail above this ratio")
    args = parser.parse_intermixed_args()

    tenon = str(args.binaries / "tenon")
    plugins = [args.binaries / "libtenon_jit.so", args.binaries / "libtenon_pjrt.so", args.library]
    loading = [f"--plugin={plugin}" for plugin in plugins]
    listing = gpu.output_of([tenon, "plugins", *loading]).splitlines()
    print(*(line for line in listing if line.startswith("XLA:0")))
    print("\n| Model | Tenon, ms | TensorFlow with XLA, ms | Ratio |\n|---|--:|--:|--:|")

    flags = [*loading, "--device=xla:0", "--no-fallback"]
    ratios = []
    for name in args.names or race.exported(args.out_dir):
        folder, ours, theirs = args.out_dir / name, math.inf, math.inf
        with race.pinned(args.threads):
            for _ in range(args.rounds):
                ours = min(ours, gpu.median_ms(tenon, folder, 1, args.runs, flags))
                theirs = min(theirs, tensorflow_ms(folder, args.threads))
        ratios.append(ours / theirs)
        print(f"| {name} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} |", flush=True)
    return int(max(ratios) > args.worst)


if __name__ == "__main__":
    sys.exit(main())
