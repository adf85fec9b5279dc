"""Runs the `tenon` command with tf-host and some of TensorFlow's plugins."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).parents[4]
DIGITS = REPOSITORY / "examples/digits"
BINARIES = Path(os.environ["TENON_BINARIES"])
PUBLISHED = Path(os.environ["PUBLISHED_PLUGINS"])


@dataclass
class Run:
    outputs: dict[str, np.ndarray]
    # The op and the plugin of each node.
    kernels: set[tuple[str, str]]


@dataclass
class Tenon:
    flags: Sequence[str | Path]
    environment: Mapping[str, str] | None = None

    def __call__(self, *words: str | Path) -> str:
        adapter = ["--plugin", BINARIES / "libtenon_tf_host.so"]
        command = [str(word) for word in (BINARIES / "tenon", *words, *adapter, *self.flags)]
        done = subprocess.run(
            command, capture_output=True, text=True, env=self.environment, timeout=120
        )
        # A pass that fails is only a warning.
        if done.returncode or "going on without" in done.stderr:
            told = f"{done.stdout}{done.stderr}"
            raise AssertionError(f"{' '.join(command)} ended with {done.returncode}:\n{told}")
        return done.stdout

    def run(
        self, model: str | Path, inputs: Mapping[str, Path], outputs: Sequence[str], *flags: str
    ) -> Run:
        with tempfile.TemporaryDirectory() as folder:
            files = {name: Path(folder, f"{index}.npy") for index, name in enumerate(outputs)}
            words = [f"--input={name}={file}" for name, file in inputs.items()]
            words += [f"--output={name}={file}" for name, file in files.items()]
            told = json.loads(self("run", model, *words, *flags, "--explain", "--json"))
            kernels = {(node["op"], node["plugin"]) for node in told["nodes"]}
            return Run({name: np.load(file) for name, file in files.items()}, kernels)

    def read_digit(self, model: str | Path = DIGITS / "saved_model", *flags: str) -> Run:
        run = self.run(model, {"image": DIGITS / "digit.npy"}, ["probabilities"], *flags)
        assert_close(run.outputs["probabilities"], np.load(DIGITS / "expected.npy"))
        return run


def assert_close(got: np.ndarray, want: np.ndarray) -> None:
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4 * np.abs(want).max(), strict=True)
