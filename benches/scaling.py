"""Time loading and optimizing graphs of 1,000 to 100,000 nodes.

    python benches/scaling.py target/release/tenon

Each kind of graph strains other passes. The exit status is 1 if ten times the nodes take more than
--limit times as long. The tensors are tiny, so the run itself counts for little.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import tensorflow as tf

FLOAT = tf.compat.v1.AttrValue(type=tf.float32.as_datatype_enum)
WIDTH = 4


class Graph:
    """A GraphDef written node by node, which is much quicker than tracing one."""

    def __init__(self) -> None:
        self.proto = tf.compat.v1.GraphDef()
        self.rng = np.random.default_rng(0)
        self.proto.node.add(name="x", op="Placeholder", attr={"dtype": FLOAT})

    def add(self, op: str, *inputs: str, **attrs: tf.compat.v1.AttrValue) -> str:
        name = f"n{len(self.proto.node)}"
        typed = attrs if op in ("Const", "NoOp") else {"T": FLOAT, **attrs}
        self.proto.node.add(name=name, op=op, input=inputs, attr=typed)
        return name

    def constant(self, value: np.ndarray) -> str:
        tensor = tf.make_tensor_proto(value)
        wrap = tf.compat.v1.AttrValue
        return self.add("Const", value=wrap(tensor=tensor), dtype=wrap(type=tensor.dtype))

    def weights(self, *shape: int) -> str:
        return self.constant(self.rng.uniform(-0.5, 0.5, shape).astype(np.float32))


def layers(graph: Graph, x: str) -> str:
    """A residual block with a gated activation, for folding and fusion."""
    product = graph.add("MatMul", x, graph.add("Identity", graph.weights(WIDTH, WIDTH)))
    y = graph.add("BiasAdd", product, graph.weights(WIDTH))
    return graph.add("Tanh", graph.add("AddV2", x, graph.add("Mul", y, graph.add("Sigmoid", y))))


def arithmetic(graph: Graph, x: str) -> str:
    """One unbroken chain of elementwise ops, with duplicates, that all read the input."""
    twins = [graph.add("Tanh", x) for _ in range(2)]
    return graph.add("Maximum", graph.add("Mul", *twins), "x")


def shapes(graph: Graph, x: str) -> str:
    """Transposes that cancel, and reshapes that do nothing."""
    order = graph.constant(np.array([1, 0], np.int32))
    y = graph.add("Transpose", graph.add("Sin", graph.add("Transpose", x, order)), order)
    return graph.add("Reshape", y, graph.add("Shape", x))


def controls(graph: Graph, x: str) -> str:
    """Side effects in order, behind control edges."""
    checked = graph.add("CheckNumerics", x, message=tf.compat.v1.AttrValue(s=b"x"))
    barrier = graph.add("NoOp", "^" + graph.add("NoOp", f"^{checked}"))
    return graph.add("Neg", graph.add("Identity", x, f"^{barrier}"))


KINDS: list[Callable[[Graph, str], str]] = [layers, arithmetic, shapes, controls]


def seconds(tenon: str, block: Callable[[Graph, str], str], nodes: int, runs: int) -> float:
    """The least time of several, from the start of the process to its result."""
    graph, last = Graph(), "x"
    while len(graph.proto.node) < nodes:
        last = block(graph, last)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.pb")
        path.write_bytes(graph.proto.SerializeToString())
        command = [tenon, "run", str(path), "--input", f"x={[[0.5] * WIDTH]}", "--output", last]
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - start)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tenon")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--limit", type=float, default=12)
    args = parser.parse_args()
    sizes = (1_000, 10_000, 100_000)
    print("| Graph |", *(f"{size:,} nodes |" for size in sizes), "Worst tenfold step |")
    print("|---|" + "--:|" * (len(sizes) + 1))
    worst = 0.0
    for block in KINDS:
        times = [seconds(args.tenon, block, size, args.runs) for size in sizes]
        step = max(large / small for small, large in pairwise(times))
        worst = max(worst, step)
        print(f"| {block.__name__} |", *(f"{t * 1e3:,.0f} ms |" for t in times), f"{step:.1f}x |")
    return int(worst > args.limit)


if __name__ == "__main__":
    sys.exit(main())
