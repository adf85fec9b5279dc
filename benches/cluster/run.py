"""Times each pairing of Tenon's and TensorFlow's client and worker, from one C program.

    unshare --map-root-user --net sh -c 'ip link set lo up && python run.py target/release'

TensorFlow's client and worker both listen on every interface, so this runs only where loopback is
the only one.
"""

import argparse
import importlib.util
import itertools
import json
import socket
import statistics
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
COLUMNS = {
    "round_trip": ("op and read, µs", 1e6),
    "queued": ("queued op, µs", 1e6),
    "up": ("100 MB there, ms", 1e3),
    "down": ("100 MB back, ms", 1e3),
}
PORTS = itertools.count(7000, 2)


def build(binaries: Path, scratch: Path) -> dict[str, Path]:
    """Compiles the program once against each library, with the same headers."""
    spec = importlib.util.find_spec("tensorflow")
    assert spec and spec.origin, "TensorFlow is not installed"
    stock = Path(spec.origin).parent
    # A program asks for Tenon's library by its soname.
    for name in ["libtensorflow.so", "libtensorflow.so.2"]:
        (scratch / name).symlink_to(binaries.resolve() / "libtensorflow.so")
    links = {
        "TensorFlow": (stock, ["-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"]),
        "Tenon": (scratch, ["-ltensorflow"]),
    }
    for name, (folder, libraries) in links.items():
        command = ["cc", "-O2", str(HERE / "peer.c"), "-o", str(scratch / name)]
        command += [f"-I{stock}/include", f"-L{folder}", f"-Wl,-rpath,{folder}", *libraries]
        subprocess.run(command, check=True)
    return {name: scratch / name for name in links}


def measure(client: Path, worker: Path, seconds: float) -> dict[str, float]:
    port, own_port = str(next(PORTS)), str(next(PORTS))
    with subprocess.Popen([worker, "serve", port], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout and server.stdout.readline(), "the worker did not start"
            command = [str(client), "time", port, own_port, str(seconds)]
            return json.loads(subprocess.check_output(command, timeout=200))
        finally:
            server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder that holds libtensorflow.so")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure in a round")
    args = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("run this in a network namespace that has only loopback")

    with tempfile.TemporaryDirectory() as scratch:
        programs = build(args.binaries, Path(scratch))
        samples: dict[tuple[str, str], list[dict[str, float]]] = {}
        for _, client, worker in itertools.product(range(args.rounds), programs, programs):
            figures = measure(programs[client], programs[worker], args.seconds)
            samples.setdefault((client, worker), []).append(figures)
    print("| Client | Worker | " + " | ".join(title for title, _ in COLUMNS.values()) + " |")
    print("|---|---|" + "--:|" * len(COLUMNS))
    for (client, worker), rounds in samples.items():
        cells = [
            f"{scale * statistics.median(figures[key] for figures in rounds):.0f}"
            for key, (_, scale) in COLUMNS.items()
        ]
        print(f"| {client} | {worker} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
