"""Time the GPU device beside the CPU device: python gpu.py TENON PLUGIN OUT_DIR [NAME...]

OUT_DIR is what export.py wrote. A device's answers are checked against TensorFlow's before it is
timed. The result is the table in docs/gpu.md.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import peers
import race


def output_of(command: list[str]) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def repeated(folder: Path, batch: int) -> peers.Tensors:
    tensors = peers.read_tensors(folder)
    return {name: np.concatenate([value] * batch) for name, value in tensors.items()}


def median_ms(tenon: str, folder: Path, batch: int, runs: int, flags: list[str]) -> float:
    """Exits if the answers are wrong."""
    expected = repeated(folder / "expected", batch)
    with tempfile.TemporaryDirectory() as inputs, tempfile.TemporaryDirectory() as outputs:
        words = [str(folder / "saved_model"), *flags]
        for name, value in repeated(folder / "inputs", batch).items():
            np.save(f"{inputs}/{name}.npy", value)
            words += ["--input", f"{name}={inputs}/{name}.npy"]
        files = [f"--output={name}={outputs}/{name}.npy" for name in expected]
        output_of([tenon, "run", *words, *files])
        verdict = peers.compare(peers.read_tensors(Path(outputs)), expected)
        if not verdict["correct"]:
            sys.exit(f"{folder.name} is wrong by {verdict['error']:.1e} with {flags}")
        report = output_of([tenon, "bench", *words, "--runs", str(runs), "--json"])
    return float(json.loads(report)["median_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tenon")
    parser.add_argument("plugin")
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--gpu", type=int, default=0, help="which adapter to use")
    parser.add_argument("--batch", type=int, default=1, help="how often to repeat the example")
    parser.add_argument("--runs", type=int, default=10)
    args = parser.parse_intermixed_args()

    listing = output_of([args.tenon, "plugins", "gpu", "--plugin", args.plugin]).splitlines()
    print(*(line.strip() for line in listing if f"GPU:{args.gpu} " in line))
    print("\n| Model | Batch | CPU, ms | GPU, ms | GPU / CPU |\n|---|--:|--:|--:|--:|")
    on_gpu = ["--plugin", args.plugin, "--device", f"gpu:{args.gpu}"]
    for name in args.names or race.exported(args.out_dir):
        cpu, gpu = (
            median_ms(args.tenon, args.out_dir / name, args.batch, args.runs, flags)
            for flags in ([], on_gpu)
        )
        print(f"| {name} | {args.batch} | {cpu:.3f} | {gpu:.3f} | {gpu / cpu:.2f} |", flush=True)


if __name__ == "__main__":
    main()
