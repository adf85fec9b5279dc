"""Time what the plugin boundary costs: loading a library, and calling a kernel in one.

cargo build --release
python benches/plugins.py target/release
"""

from __future__ import annotations

import argparse
import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

PLUGINS = ["cpu", "ops", "data", "optimizers", "local"]
STARTS = 21
CHAIN = 2000


def tenon(folder: Path, words: list[str], shared: bool) -> subprocess.CompletedProcess[str]:
    """Run the command with its plugins linked in, or with the same ones as shared libraries."""
    if shared:
        libraries = [f"--plugin={folder}/libtenon_{name}.so" for name in PLUGINS]
        words = [*words, "--without-plugin=all", *libraries]
    return subprocess.run([folder / "tenon", *words], capture_output=True, text=True, check=True)


def load_ms(folder: Path) -> dict[str, float]:
    """The median time to check, open and register each library, in a fresh process."""
    times: dict[str, list[float]] = {name: [] for name in PLUGINS}
    for _ in range(STARTS):
        log = tenon(folder, ["plugins", "--verbose"], shared=True).stderr
        for name, ms in re.findall(r"loaded (\w+) in ([\d.]+) ms", log):
            times[name].append(float(ms))
    return {name: statistics.median(samples) for name, samples in times.items()}


def chain_ms(folder: Path, length: int, shared: bool) -> float:
    """The time of a chain of kernels that only pass their input on, which is all overhead."""
    float32 = "value { type: DT_FLOAT }"
    nodes = [f'node {{ name: "n0" op: "Placeholder" attr {{ key: "dtype" {float32} }} }}']
    attr = f'attr {{ key: "T" {float32} }}'
    nodes += [
        f'node {{ name: "n{i + 1}" op: "StopGradient" input: "n{i}" {attr} }}'
        for i in range(length)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        graph = Path(scratch, "chain.pbtxt")
        graph.write_text("\n".join(nodes))
        words = ["bench", str(graph), "--input=[1]", "--optimizers=none", "--runs=1000", "--json"]
        return float(json.loads(tenon(folder, words, shared).stdout)["median_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path, help="holds tenon and the libtenon_*.so files")
    folder = parser.parse_args().folder
    for name, ms in load_ms(folder).items():
        print(f"loading {name}: {ms:.2f} ms")
    for label, shared in [("linked in", False), ("in a shared library", True)]:
        extra_ms = chain_ms(folder, CHAIN + 1, shared) - chain_ms(folder, 1, shared)
        print(f"a node whose kernel is {label}: {extra_ms / CHAIN * 1e6:.0f} ns")


if __name__ == "__main__":
    main()
