"""Starts workers and clients. .ci/cluster runs these tests."""

import os
import socket
import subprocess
import sys
import unittest
from pathlib import Path

# TensorFlow's servers, and its clients too, listen on every interface.
if [name for _, name in socket.if_nameindex()] != ["lo"]:
    raise RuntimeError("these tests need a network namespace with only loopback: use .ci/cluster")

BINARIES = Path(os.environ["TENON_BINARIES"])
CHECKOUT = Path(__file__).resolve().parents[4]
DIGITS = CHECKOUT / "examples/digits"
TENON = str(BINARIES / "tenon")
PLUGIN = ["--plugin", str(BINARIES / "libtenon_remote.so")]
FIRST = "/job:worker/replica:0/task:0/device:CPU:0"
SECOND = "/job:worker/replica:0/task:1/device:CPU:0"
PATIENCE = 120

STOCK_WORKER = """
import sys, tensorflow as tf
cluster = {"worker": sys.argv[1:]}
servers = [tf.distribute.Server(cluster, "worker", task) for task in range(len(sys.argv) - 1)]
print("listening on", ",".join(sys.argv[1:]), flush=True)
servers[0].join()
"""


class Worker:
    """A process that is killed when the tests' module ends."""

    def __init__(self, command: list[str], env: dict[str, str] | None = None) -> None:
        environment = os.environ | (env or {})
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        unittest.addModuleCleanup(self.kill)
        assert self.process.stdout
        with self.process.stdout as output:
            greeting = output.readline()
        assert greeting.startswith("listening on "), f"{command[0]} did not start"
        self.address = greeting.split()[-1]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def tenon_worker(*flags: str, listen: str = "127.0.0.1:0") -> Worker:
    return Worker([TENON, "worker", *PLUGIN, "--listen", listen, *flags])


def stock_workers(*ports: int) -> Worker:
    """One process with a task at each port."""
    return Worker([sys.executable, "-c", STOCK_WORKER, *(f"127.0.0.1:{port}" for port in ports)])


def tenon(*words: str, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [TENON, *words],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        env=os.environ | (env or {}),
    )


def on(addresses: str) -> list[str]:
    """The flags that send a run to the first of these workers."""
    return [*PLUGIN, "--cluster", f"worker={addresses}", "--device", FIRST]


CLASSIFY = ["run", str(DIGITS / "saved_model"), "--input", str(DIGITS / "digit.npy")]
CLASSIFY += ["--output", "digit"]
