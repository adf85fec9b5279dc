"""What a generator works with: random shapes and values, and the steps of a case.

A generator gives an op's inputs and attributes by name. Inputs are plain numbers, lists and
arrays, or `Values`; each is cast to a type that TensorFlow has a CPU kernel for. Flags and
enumerations that it leaves out are drawn too.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

Arguments = dict[str, Any]
Shape = list[int]

TYPES = [
    tf.as_dtype(name)
    for name in "float32 float64 float16 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 "
    "uint64 complex64 complex128 bool string".split()
]
ELEMENT_ATTRS = ("T", "dtype", "element_dtype")
WORDS = [b"", b"a", b"b", b"ab", b"Tenon", b" two words ", "\u00e9t\u00e9".encode(), b"\xff\x00"]


@dataclass(frozen=True)
class Values:
    """Random elements, of whatever type the input turns out to have."""

    shape: Sequence[int]
    low: float
    high: float
    special: bool


@dataclass(frozen=True)
class Result:
    """An output of an earlier step. Indexing gives the step's other outputs."""

    step: int
    output: int = 0

    def __getitem__(self, output: int) -> Result:
        return Result(self.step, output)


@dataclass
class Step:
    """One op. An input is an array or a `Result`, or a list of those."""

    op: str
    inputs: Arguments
    attrs: Arguments


@dataclass(frozen=True)
class Generator:
    """Draws the cases of one op."""

    op: str
    draw: Callable[[Draw], Arguments | None]
    slack: float
    unspecified: Sequence[int]
    types: Sequence[Any]

    @property
    def family(self) -> str:
        return self.draw.__module__.rpartition(".")[2]


GENERATORS: dict[str, Generator] = {}


def draws(
    ops: str, slack: float = 1, unspecified: Sequence[int] = (), types: Sequence[Any] = TYPES
) -> Callable[[Callable[[Draw], Arguments | None]], None]:
    """Registers a generator for these ops. It returns their arguments, or uses `Draw.call`.

    `slack` scales the tolerance for floats, and 0 asks for the same bits. Only the type is
    compared of the `unspecified` outputs. `types` narrows the choice of the element type.
    """

    def register(draw: Callable[[Draw], Arguments | None]) -> None:
        for op in ops.split():
            assert op not in GENERATORS, f"{op} has two generators"
            GENERATORS[op] = Generator(op, draw, slack, unspecified, types)

    return register


@functools.cache
def kernel_types(op: str, elements: tuple[Any, ...]) -> list[dict[str, list[Any]]]:
    """For each of TensorFlow's CPU kernels, the choices for each type attribute."""
    attrs = [attr for attr in op_def_registry.get(op).attr if attr.type == "type"]
    found = []
    for kernel in kernels.get_registered_kernels_for_op(op).kernel:
        limits = {limit.name: limit.allowed_values.list.type for limit in kernel.constraint}
        choices = {}
        for attr in attrs:
            sets = [s for s in (attr.allowed_values.list.type, limits.get(attr.name)) if s]
            pool = elements if attr.name in ELEMENT_ATTRS else TYPES
            choices[attr.name] = [t for t in pool if all(t.as_datatype_enum in s for s in sets)]
        if kernel.device_type == "CPU" and not kernel.label and all(choices.values()):
            found.append(choices)
    # The registry's order differs from one process to the next.
    return sorted(found, key=str) or [{attr.name: [tf.float32] for attr in attrs}]


@dataclass
class Draw:
    """The source of one case."""

    generator: Generator
    random: random.Random
    #: Whether to damage one argument of the op under test.
    spoils: bool
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.op = self.generator.op
        self.numpy = np.random.default_rng(self.random.getrandbits(64))
        choices = kernel_types(self.op, tuple(self.generator.types))
        common = [choice for choice in choices if [tf.float32] in choice.values()]
        kernel = self.choice(common if common and self.chance(0.25) else choices)
        #: The type attributes of the op under test, which a generator may change.
        self.types = {name: self.choice(types) for name, types in kernel.items()}
        named = [self.types[name] for name in ELEMENT_ATTRS if name in self.types]
        #: The element type, which other steps share.
        self.dtype = named[0] if named else self.choice(self.generator.types)

    def int(self, low: Any, high: Any) -> Any:
        """From `low` to `high`, both included."""
        return self.random.randint(low, max(low, high))

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def choice(self, items: Sequence[Any]) -> Any:
        return self.random.choice(items)

    def sample(self, count: Any, of: Any) -> Shape:
        """So many different numbers below `of`, in any order."""
        return self.random.sample(range(of), count)

    def shape(self, low: Any = 0, high: Any = None, empty: bool = True) -> Shape:
        """A shape of rank `low` to `high`: mostly small, and now and then long or empty."""
        rank = self.int(low, self.choice([3, 3, 4, 6]) if high is None else high)
        shape = [self.int(1, 4 if rank < 5 else 2) for _ in range(rank)]
        if 0 < rank < 4 and self.chance(0.1):
            shape[self.int(0, rank - 1)] = self.int(5, 40)
        if rank and empty and self.chance(0.1):
            shape[self.int(0, rank - 1)] = 0
        return shape

    def narrower(self, shape: Sequence[Any]) -> Shape:
        """A shape that broadcasts to this one."""
        kept = shape[self.int(0, len(shape)) :] if self.chance(0.4) else shape
        return [1 if self.chance(0.25) else dim for dim in kept]

    def axis(self, rank: Any) -> Any:
        """An axis, counted from either end."""
        return self.int(-rank, rank - 1)

    def ints(self, shape: Sequence[Any], low: Any, high: Any) -> np.ndarray:
        """Integers from `low` to `high`, both included. The bounds may be arrays."""
        return self.numpy.integers(low, np.maximum(low, high), tuple(shape), endpoint=True)

    def values(self, shape: Sequence[Any], low: float = -4, high: float = 4) -> Values:
        return Values(shape, low, high, special=False)

    def special(self, shape: Sequence[Any], low: float = -4, high: float = 4) -> Values:
        """As `values`, but often with zeros, infinities, NaNs or the type's extremes."""
        return Values(shape, low, high, special=self.chance())

    def array(self, value: Any, dtype: Any) -> np.ndarray:
        """`Values`, or anything that NumPy takes, as an array of this type."""
        if not isinstance(value, Values):
            if dtype == tf.string:
                return np.array(value, dtype=object)
            return np.asarray(value).astype(dtype.as_numpy_dtype)
        shape, low, high = tuple(value.shape), value.low, value.high
        if dtype == tf.string:
            return self.array(np.array(WORDS, dtype=object)[self.ints(shape, 0, 7)], dtype)
        if dtype == tf.bool:
            return self.array(self.ints(shape, 0, 1), dtype)
        if dtype.is_complex:
            pair = Values([*shape, 2], low, high, value.special)
            return self.array(pair, dtype.real_dtype).view(dtype.as_numpy_dtype).reshape(shape)
        if dtype.is_integer:
            plain = self.ints(shape, max(np.ceil(low), dtype.min), min(high, dtype.max))
            specials = [0, 1, dtype.min, dtype.max]
        else:
            plain = self.numpy.uniform(low, high, shape)
            specials = [0, -0.0, 1, -1, 0.5, 2.5, 1e-4, 300, np.inf, -np.inf, np.nan]
        elements = self.array(plain, dtype)
        rare = np.array(specials, dtype.as_numpy_dtype)[self.ints(shape, 0, len(specials) - 1)]
        return np.where(self.numpy.random(shape) < 0.3 * value.special, rare, elements)

    def call(self, **arguments: Any) -> Result:
        """Adds the op under test."""
        step = self._step(self.op, self.types, arguments)
        for attr in op_def_registry.get(self.op).attr:
            if attr.type == "bool":
                step.attrs.setdefault(attr.name, self.chance())
            elif options := attr.allowed_values.list.s:
                step.attrs.setdefault(attr.name, self.choice(options).decode())
        if self.spoils:
            self._spoil(step)
        return Result(len(self.steps) - 1)

    def run(self, op: str, /, **arguments: Any) -> Result:
        """Adds another op, to set the scene or to look at a list or a variable afterwards."""
        types = {}
        for attr in op_def_registry.get(op).attr:
            usual = attr.default_value.type or [*attr.allowed_values.list.type, tf.int32][0]
            if attr.type == "type":
                types[attr.name] = self.dtype if attr.name in ELEMENT_ATTRS else tf.as_dtype(usual)
        self._step(op, types, arguments)
        return Result(len(self.steps) - 1)

    def _step(self, op: str, types: Arguments, arguments: Arguments) -> Step:
        def typed(value: Any, dtype: Any) -> Any:
            return value if isinstance(value, Result) else self.array(value, dtype)

        step = Step(op, {}, types | arguments)
        for arg in op_def_registry.get(op).input_arg:
            value = step.attrs.pop(arg.name)
            if arg.type_list_attr:  # These come typed, from `array`.
                step.inputs[arg.name] = list(value)
                continue
            dtype = step.attrs[arg.type_attr] if arg.type_attr else tf.as_dtype(arg.type)
            many = [typed(item, dtype) for item in value] if arg.number_attr else None
            step.inputs[arg.name] = typed(value, dtype) if many is None else many
        self.steps.append(step)
        return step

    def _spoil(self, step: Step) -> None:
        places: list[tuple[Any, Any]] = []
        for name, value in step.inputs.items():
            if name == "flow_in":  # It only orders ops, and is never read.
                continue
            many = isinstance(value, list)
            places += [(value, i) for i in range(len(value))] if many else [(step.inputs, name)]
        places = [(owner, key) for owner, key in places if isinstance(owner[key], np.ndarray)]
        kinds = {attr.name: attr.type for attr in op_def_registry.get(step.op).attr}
        places += [(step.attrs, name) for name in step.attrs if kinds[name] in ("int", "list(int)")]
        if places:
            owner, key = self.choice(places)
            if owner is step.attrs:
                owner[key] = self._renumbered(np.array(owner[key], np.int64), []).tolist()
            elif owner[key].dtype.kind == "i" and self.chance(0.6):
                limits = np.iinfo(owner[key].dtype)
                # The largest int32 would be a size that takes gigabytes and is still allowed.
                huge = [limits.min, limits.max] if limits.bits == 64 else [limits.min]
                owner[key] = self._renumbered(owner[key], huge)
            else:
                owner[key] = self._reshaped(owner[key])

    def _renumbered(self, array: np.ndarray, extremes: Sequence[Any]) -> np.ndarray:
        array = array.copy()
        if array.size:
            place = self.int(0, array.size - 1)
            array.flat[place] = self.choice([-7, -2, -1, 0, 1, 2, 3, 5, 50, *extremes])
        return array

    def _reshaped(self, array: np.ndarray) -> np.ndarray:
        shape, axis = list(array.shape), self.int(0, array.ndim - 1)
        dim = shape[axis : axis + 1]
        shape[axis : axis + 1] = self.choice([[], [0], [1, *dim], [sum(dim) + 1], [*dim, 2]])
        filler = np.array(b"" if array.dtype == object else 0, array.dtype)
        return np.resize(array if array.size else filler, shape)
