"""Fills fuzz/corpus with sound inputs from the repository, for the fuzzer to damage."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
LARGEST = 16_000


def files(*patterns: str) -> Iterator[Path]:
    for folder in ["core", "examples", "frontends", "plugins"]:
        for pattern in patterns:
            yield from (ROOT / folder).rglob(pattern)


def checkpoints() -> Iterator[bytes]:
    for path in files("*.index"):
        shard = path.with_suffix(".data-00000-of-00001")
        table, data = path.read_bytes(), shard.read_bytes() if shard.exists() else b""
        # The footer starts with where the data blocks end, as a varint.
        low, high = table[-48:-46]
        end = low if low < 128 else low - 128 + (high << 7)
        for index in [table, table[: end - 4]]:
            yield (len(index) % 65536).to_bytes(2, "little") + index + data[:4000] + b"4 4 0,2:-"


def definitions() -> Iterator[bytes]:
    for path in (ROOT / "plugins/ops/src").rglob("*.rs"):
        for name, args, attrs in re.findall(r'(\w+) "(\(.*\))"\s+\[.*?"(.*)"\]', path.read_text()):
            yield f"{name}{args}\n{attrs}".encode()


SEEDS = {
    "arrays": [*map(Path.read_bytes, files("*.npy", "*.npz")), b'[[1, 2.5e3], [true, "a"]]'],
    "attributes": [
        *definitions(),
        b"\x12\x07MaxPool\x1a\x01x*\x11\n\x05ksize\x12\x08\n\x06\x1a\x04\1\2\2\1",
    ],
    "checkpoints": list(checkpoints()),
    "graphs": list(map(Path.read_bytes, files("*.pb", "*.pbtxt"))),
    "kernels": [op.to_bytes(2, "big") + bytes(14) for op in range(1024)],
    "paths": [
        b"ram://top/open/*/[a-c]/?y\\z\nram://top/open/y",
        b"RAM://top/open/../secret\n/x",
    ],
}

for target, seeds in SEEDS.items():
    folder = ROOT / "fuzz/corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        if len(seed) <= LARGEST:
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
