"""What a sample model is: a function, and how to draw its inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

#: A dimension: a number, or the name of one that changes from one run to the next.
Dim = int | str
SIZES = [{"batch": 1, "time": 6, "side": 12}, {"batch": 3, "time": 11, "side": 17}]


@dataclass(frozen=True)
class Input:
    """Floats, or with `below` the integers under that number."""

    dims: Sequence[Dim]
    below: int = 0

    def spec(self, name: str) -> Any:
        shape = [dim if isinstance(dim, int) else None for dim in self.dims]
        return tf.TensorSpec(shape, tf.int32 if self.below else tf.float32, name)

    def draw(self, random: np.random.Generator, sizes: dict[str, int]) -> np.ndarray:
        shape = [dim if isinstance(dim, int) else sizes[dim] for dim in self.dims]
        if self.below:
            return random.integers(0, self.below, shape, np.int32)
        return random.standard_normal(shape, np.float32)


ROWS = Input(["batch", 8])
SEQUENCE = Input(["batch", "time", 4])
TOKENS = Input(["batch", "time"], below=7)
IMAGE = Input(["batch", "side", "side", 4])
PHOTO = Input(["batch", "side", "side", 3])
VOLUME = Input(["batch", "time", 6, 6, 2])


@dataclass(frozen=True)
class Model:
    """`function` returns tensors in any nesting, and may make its weights on the first call."""

    function: Callable[..., Any]
    inputs: Sequence[Input]
    #: Whether to build it as a TF1 graph, with reference variables and dataflow loops.
    tf1: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    #: The lookup tables that it reads, which have to be saved with it.
    tables: Sequence[Any] = ()


#: Models by name. Each is built only if it is wanted.
Group = dict[str, Callable[[], Model]]
