"""Ops that make tensors or move their elements about."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf
from draw import TYPES, Arguments, Draw, Shape, draws

NUMBERS = [dtype for dtype in TYPES if dtype not in (tf.string, tf.bool)]
REALS = [dtype for dtype in NUMBERS if not dtype.is_complex]


def resized(shape: Shape, axis: int, size: int) -> Shape:
    shape = list(shape)
    shape[axis] = size
    return shape


def maybe_negative(d: Draw, axes: Shape, rank: int) -> Shape:
    return [axis - rank * d.chance(0.3) for axis in axes]


@draws("Shape Size Rank StopGradient PreventGradient Snapshot GuaranteeConst Where", slack=0)
def of_input(d: Draw) -> Arguments:
    return {"input": d.special(d.shape(), -1, 1)}


@draws("ZerosLike OnesLike DeepCopy", slack=0)
def of_x(d: Draw) -> Arguments:
    return {"x": d.special(d.shape())}


@draws("ShapeN IdentityN", slack=0)
def several(d: Draw) -> Arguments:
    return {"input": [d.array(d.values(d.shape()), d.dtype) for _ in range(d.int(1, 3))]}


@draws("Reshape", slack=0)
def reshape(d: Draw) -> Arguments:
    shape = d.shape()
    cut = d.int(0, len(shape))
    sizes = d.choice([[*shape[::-1], 1], [math.prod(shape[:cut]), *shape[cut:]], list(shape)])
    if sizes and d.chance():
        sizes[d.axis(len(sizes))] = -1
    return {"tensor": d.values(shape), "shape": sizes}


@draws("Squeeze", slack=0)
def squeeze(d: Draw) -> None:
    shape = [d.choice([1, dim]) for dim in d.shape()]
    ones = [axis for axis, dim in enumerate(shape) if dim == 1 and d.chance()]
    d.call(input=d.values(shape), squeeze_dims=maybe_negative(d, ones, len(shape)))


@draws("ExpandDims", slack=0)
def expand_dims(d: Draw) -> Arguments:
    shape = d.shape()
    return {"input": d.values(shape), "dim": d.axis(len(shape) + 1)}


@draws("EnsureShape", slack=0)
def ensure_shape(d: Draw) -> Arguments:
    shape = d.shape()
    return {"input": d.values(shape), "shape": [d.choice([dim, None]) for dim in shape]}


@draws("Bitcast", slack=0)
def bitcast(d: Draw) -> Arguments:
    ratio = d.types["type"].size // d.dtype.size
    return {"input": d.values(d.shape() + [ratio] * (ratio > 1))}


@draws("BroadcastArgs BroadcastGradientArgs")
def broadcast_args(d: Draw) -> Arguments:
    shape = d.shape()
    if d.op == "BroadcastArgs" and d.chance():
        shape = [-1, *shape]
    return {"s0": d.narrower(shape), "s1": d.narrower(shape)}


@draws("CheckNumerics CheckNumericsV2", slack=0)
def check_numerics(d: Draw) -> Arguments:
    return {"tensor": d.special(d.shape(0, 1)), "message": "checked"}


@draws("Assert")
def assertion(d: Draw) -> Arguments:
    return {"condition": not d.chance(0.3), "data": [d.array(d.values(d.shape()), d.dtype)]}


@draws("Print", slack=0)
def printing(d: Draw) -> Arguments:
    d.spoils = False
    return {"input": d.values(d.shape()), "data": [np.arange(5)], "first_n": 0}


@draws("Slice", slack=0)
def plain_slice(d: Draw) -> Arguments:
    shape = d.shape()
    begin = [d.int(0, dim - 1) for dim in shape]
    size = [
        d.choice([-1, d.int(0, dim - at), dim - at]) for dim, at in zip(shape, begin, strict=False)
    ]
    return {"input": d.values(shape), "begin": begin, "size": size}


def strided(d: Draw, shape: Shape) -> tuple[Arguments, Shape]:
    """The bounds and masks of a strided slice, and the shape of what it picks."""

    def subscript(dim: int) -> Any:
        start, stop = (d.choice([None, None, d.int(-dim - 1, dim + 1)]) for _ in range(2))
        step = d.choice([1, 1, 1, 2, 3, -1, -2])
        return d.axis(dim) if dim and d.chance(0.25) else slice(start, stop, step)

    key = [subscript(dim) for dim in shape]
    start = d.int(0, len(key))
    if d.chance(0.4):
        key[start : d.int(start, len(key))] = [...]
    elif d.chance(0.3):
        key = key[:start]
    while d.chance(0.2):
        key.insert(d.int(0, len(key)), None)
    tests = {
        "begin": lambda item: isinstance(item, slice) and item.start is None,
        "end": lambda item: isinstance(item, slice) and item.stop is None,
        "ellipsis": lambda item: item is ...,
        "new_axis": lambda item: item is None,
        "shrink_axis": lambda item: isinstance(item, int),
    }
    arguments: Arguments = {
        f"{name}_mask": sum(test(item) << place for place, item in enumerate(key))
        for name, test in tests.items()
    }
    spans = [slice(item, item + 1) if isinstance(item, int) else item for item in key]
    for name, part, default in (("begin", "start", 0), ("end", "stop", 0), ("strides", "step", 1)):
        arguments[name] = [getattr(span, part, None) or default for span in spans]
    return arguments, list(np.zeros(shape)[tuple(key)].shape)


@draws("StridedSlice StridedSliceGrad TensorStridedSliceUpdate", slack=0)
def strided_slice(d: Draw) -> Arguments:
    shape = d.shape()
    bounds, picked = strided(d, shape)
    if d.op == "StridedSliceGrad":
        return bounds | {"shape": shape, "dy": d.values(picked)}
    value = {"value": d.values(d.narrower(picked))} if "Update" in d.op else {}
    return bounds | {"input": d.values(shape)} | value


@draws("Concat ConcatV2 ConcatOffset", slack=0)
def concat(d: Draw) -> Arguments:
    shape = d.shape(1)
    axis = d.axis(len(shape))
    shapes = [resized(shape, axis, d.int(0, 3)) for _ in range(d.int(2, 4))]
    if d.op == "ConcatOffset":
        return {"concat_dim": axis, "shape": shapes}
    name = "axis" if d.op == "ConcatV2" else "concat_dim"
    return {name: axis, "values": [d.values(shape) for shape in shapes]}


@draws("ParallelConcat", slack=0, types=[tf.float32, tf.int32])
def parallel_concat(d: Draw) -> Arguments:
    row, count = d.shape(empty=False), d.int(1, 3)
    return {"values": [d.values([1, *row])] * count, "shape": [count, *row]}


@draws("Pack", slack=0)
def pack(d: Draw) -> Arguments:
    shape = d.shape()
    return {"values": [d.values(shape)] * d.int(1, 4), "axis": d.axis(len(shape) + 1)}


@draws("Unpack", slack=0)
def unpack(d: Draw) -> Arguments:
    shape = d.shape(1)
    axis = d.axis(len(shape))
    return {"value": d.values(shape), "num": shape[axis], "axis": axis}


@draws("Split SplitV", slack=0)
def split(d: Draw) -> Arguments:
    shape, count = d.shape(1), d.int(1, 3)
    axis = d.axis(len(shape))
    sizes = [d.int(0, 3)] * count if d.op == "Split" else d.ints([count], 0, 3).tolist()
    value = d.values(resized(shape, axis, sum(sizes)))
    listed = resized(sizes, d.axis(count), -1) if d.chance() else sizes
    extra = {"size_splits": listed} if d.op == "SplitV" else {}
    return {"split_dim": axis, "value": value, "num_split": count} | extra


@draws("Fill", slack=0)
def fill(d: Draw) -> Arguments:
    return {"dims": d.shape(), "value": d.special([])}


@draws("Empty", slack=0)
def empty(d: Draw) -> Arguments:
    return {"shape": d.shape(), "init": True}


@draws("BroadcastTo", slack=0)
def broadcast_to(d: Draw) -> Arguments:
    shape = d.shape()
    return {"input": d.values(d.narrower(shape)), "shape": shape}


@draws("Tile", slack=0)
def tile(d: Draw) -> Arguments:
    shape = d.shape()
    return {"input": d.values(shape), "multiples": [d.choice([1, 1, 2, 2, 3, 0]) for _ in shape]}


@draws("OneHot", slack=0)
def one_hot(d: Draw) -> Arguments:
    shape, depth = d.shape(), d.int(0, 5)
    values = {"on_value": d.values([]), "off_value": d.values([]), "axis": d.int(-1, len(shape))}
    return {"indices": d.ints(shape, -1, depth), "depth": depth} | values


@draws("Transpose ConjugateTranspose", slack=0)
def transpose(d: Draw) -> Arguments:
    shape = [d.int(14, 35), d.int(14, 20)] if d.chance(0.05) else d.shape()
    return {"x": d.values(shape), "perm": d.sample(len(shape), len(shape))}


@draws("InvertPermutation")
def invert_permutation(d: Draw) -> Arguments:
    count = d.int(0, 8)
    return {"x": d.sample(count, count)}


@draws("Reverse ReverseV2", slack=0)
def reverse(d: Draw) -> Arguments:
    shape = d.shape()
    rank = len(shape)
    if d.op == "Reverse":
        return {"tensor": d.values(shape), "dims": d.values([rank])}
    axes = maybe_negative(d, d.sample(d.int(0, rank), rank), rank)
    return {"tensor": d.values(shape), "axis": axes}


@draws("ReverseSequence", slack=0)
def reverse_sequence(d: Draw) -> Arguments:
    shape = d.shape(2, 5)
    batch, time = d.sample(2, len(shape))
    lengths = d.ints([shape[batch]], 0, shape[time])
    return {"input": d.values(shape), "seq_lengths": lengths, "seq_dim": time, "batch_dim": batch}


@draws("Roll", slack=0)
def roll(d: Draw) -> Arguments:
    shape, count = d.shape(1), d.shape(0, 1)
    axes = d.ints(count, -len(shape), len(shape) - 1)
    return {"input": d.values(shape), "shift": d.ints(count, -6, 6), "axis": axes}


@draws("Pad PadV2", slack=0)
def pad(d: Draw) -> Arguments:
    shape = d.shape(0, 4)
    margins = d.ints([len(shape), 2], 0, 2) * d.ints([len(shape), 1], 0, 1)
    value = {"constant_values": d.special([])} if d.op == "PadV2" else {}
    return {"input": d.values(shape), "paddings": margins} | value


@draws("MirrorPad MirrorPadGrad")
def mirror_pad(d: Draw) -> Arguments:
    shape, mode = np.array(d.shape(0, 3), int), d.choice(["REFLECT", "SYMMETRIC"])
    margins = d.ints([len(shape), 2], 0, np.minimum(shape[:, None] - (mode == "REFLECT"), 3))
    shape += margins.sum(axis=1) * (d.op == "MirrorPadGrad")
    return {"input": d.values(shape.tolist()), "paddings": margins, "mode": mode}


@draws("SpaceToDepth DepthToSpace", slack=0)
def depth_blocks(d: Draw) -> Arguments:
    (n, h, w, c), b = d.shape(4, 4), d.int(2, 3)
    shape = [n, h * b, w * b, c] if d.op == "SpaceToDepth" else [n, h, w, c * b * b]
    return {"input": d.values(shape), "block_size": b, "data_format": "NHWC"}


@draws("SpaceToBatch SpaceToBatchND BatchToSpace BatchToSpaceND", slack=0)
def batch_blocks(d: Draw) -> Arguments:
    general = d.op.endswith("ND")
    block = d.ints([d.int(1, 3)], 1, 3) if general else np.array([d.int(2, 3)] * 2)
    counts, rest = d.ints([len(block)], 1, 2), d.shape(0 if general else 1, 1)
    margins = d.ints([len(block), 2], 0, (counts * block // 2)[:, None])
    arguments = {"block_shape": block} if general else {"block_size": int(block[0])}
    if d.op.startswith("Space"):
        shape = [d.int(1, 2), *(counts * block - margins.sum(axis=1)), *rest]
        return arguments | {"input": d.values(shape), "paddings": margins}
    shape = [d.int(1, 2) * block.prod(), *counts, *rest]
    return arguments | {"input": d.values(shape), "crops": margins}


@draws("ExtractImagePatches ExtractVolumePatches", slack=0)
def patches(d: Draw) -> Arguments:
    rank = 2 if d.op == "ExtractImagePatches" else 3
    sizes, strides, rates = ([1, *d.ints([rank], 1, top).tolist(), 1] for top in (5 - rank, 3, 2))
    image = d.values([d.int(1, 2), *d.ints([rank], 3, 12 - 3 * rank), d.int(1, 2)])
    own = {"images": image, "rates": rates} if rank == 2 else {"input": image}
    return own | {"ksizes": sizes, "strides": strides}


@draws("ToBool")
def to_bool(d: Draw) -> Arguments:
    return {"input": d.values(d.choice([[], [], [0], [2]]), 0, d.choice([0, 3]))}


@draws("FakeParam", unspecified=[0])
def fake_param(d: Draw) -> None:
    d.run("Shape", input=d.call(shape=[d.choice([dim, None]) for dim in d.shape()]))


@draws("Diag DiagPart", slack=0)
def diag(d: Draw) -> Arguments:
    shape = [min(dim, 4) for dim in d.shape(1, 2)]
    return {"diagonal": d.values(shape)} if d.op == "Diag" else {"input": d.values(shape * 2)}


@draws("MatrixBandPart", slack=0)
def band_part(d: Draw) -> Arguments:
    shape = d.shape(2)
    lower, upper = (d.int(-1, dim) for dim in shape[-2:])
    if d.spoils:  # TensorFlow's arithmetic overflows on the lowest int64.
        d.types["Tindex"] = tf.int32
    return {"input": d.values(shape), "num_lower": lower, "num_upper": upper}


@draws(
    "MatrixDiag MatrixDiagV2 MatrixDiagV3 MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 "
    "MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3",
    slack=0,
)
def diagonals(d: Draw) -> Arguments:
    batch, rows, columns, banded = d.shape(0, 2), d.int(1, 5), d.int(1, 5), "V" in d.op
    lower = d.int(1 - rows, columns - 1) if banded else 0
    upper = d.int(lower, columns - 1) if banded else 0
    longest = min(rows + min(upper, 0), columns - max(lower, 0))
    packed = d.values(batch + [upper - lower + 1] * (lower < upper) + [longest])
    band = {"k": lower if lower == upper and d.chance() else [lower, upper]} if banded else {}
    padding = {"padding_value": d.values([])} if banded else {}
    matrices = {"input": d.values([*batch, rows, columns])}
    if "Set" in d.op:
        return matrices | band | {"diagonal": packed}
    if "Part" in d.op:
        return matrices | band | padding
    sides = {"num_rows": d.choice([rows, -1]), "num_cols": d.choice([columns, -1])}
    return {"diagonal": packed} | band | padding | (sides if banded else {})


@draws("Gather GatherV2", slack=0)
def gather(d: Draw) -> Arguments:
    shape = d.shape(1)
    axis = d.int(0, len(shape) - 1) if d.op == "GatherV2" else 0
    batch = d.choice([0, d.int(0, axis)])
    indices = d.ints(shape[:batch] + d.shape(0, 2), 0, shape[axis] - 1)
    axes = {
        "axis": axis - len(shape) * d.chance(),
        "batch_dims": batch - indices.ndim * (0 < batch < indices.ndim and d.chance()),
    }
    return {"params": d.values(shape), "indices": indices} | (axes if d.op == "GatherV2" else {})


def points(d: Draw, shape: Shape, outer: Shape, least: int = 1) -> Arguments:
    """Coordinates in an array of this shape, and a policy under which some may lie outside it."""
    depth, policy = d.int(least, len(shape)), d.choice(["", "", "ERROR", "IGNORE"])
    stray = policy == "IGNORE"
    indices = d.ints([*outer, depth], -stray, np.array(shape[:depth], int) - 1 + stray)
    return {"indices": indices, "bad_indices_policy": policy}


@draws("GatherNd", slack=0)
def gather_nd(d: Draw) -> Arguments:
    shape = d.shape(1)
    return {"params": d.values(shape)} | points(d, shape, d.shape(0, 2), least=0)


def scattered(d: Draw, shape: Shape) -> Arguments:
    outer = d.shape(1, 2)
    arguments = points(d, shape, outer)
    return arguments | {"updates": d.values(outer + shape[arguments["indices"].shape[-1] :])}


@draws("ScatterNd TensorScatterAdd TensorScatterSub ScatterNdNonAliasingAdd", types=NUMBERS)
def scatter_nd(d: Draw) -> Arguments:
    shape = d.shape(1)
    name = {"ScatterNd": "shape", "ScatterNdNonAliasingAdd": "input"}.get(d.op, "tensor")
    return {name: shape if name == "shape" else d.values(shape)} | scattered(d, shape)


@draws("TensorScatterUpdate TensorScatterMin TensorScatterMax", slack=0)
def tensor_scatter(d: Draw) -> Arguments:
    shape = d.shape(1)
    return {"tensor": d.values(shape)} | scattered(d, shape)


@draws("InplaceUpdate InplaceAdd InplaceSub", types=NUMBERS)
def in_place(d: Draw) -> Arguments:
    shape, count = d.shape(1, empty=False), d.int(0, 3)
    rows = d.ints([count], -shape[0], shape[0])
    return {"x": d.values(shape), "i": rows, "v": d.values(resized(shape, 0, count))}


@draws("DynamicPartition", slack=0)
def dynamic_partition(d: Draw) -> Arguments:
    outer, count = d.shape(0, 2), d.int(1, 3)
    data, partitions = d.values(outer + d.shape(0, 2)), d.ints(outer, 0, count - 1)
    return {"data": data, "partitions": partitions, "num_partitions": count}


@draws("DynamicStitch ParallelDynamicStitch", slack=0)
def dynamic_stitch(d: Draw) -> Arguments:
    shapes, row = [d.shape(0, 2) for _ in range(d.int(1, 3))], d.shape(0, 2)
    sizes = [math.prod(shape) for shape in shapes]
    runs = np.split(np.array(d.sample(sum(sizes), sum(sizes)), int), np.cumsum(sizes)[:-1])
    indices = [run.reshape(shape) for run, shape in zip(runs, shapes, strict=False)]
    return {"indices": indices, "data": [d.values(shape + row) for shape in shapes]}


@draws("Select SelectV2", slack=0)
def select(d: Draw) -> Arguments:
    shape = d.shape()
    if d.op == "Select":
        condition = d.values(d.choice([shape, shape, shape[:1], []]))
        return {"condition": condition, "t": d.special(shape), "e": d.special(shape)}
    return {name: d.special(d.narrower(shape)) for name in ("condition", "t", "e")}


@draws("Unique UniqueWithCounts UniqueV2 UniqueWithCountsV2", slack=0)
def unique(d: Draw) -> Arguments:
    shape = d.shape(1, 3) if d.op.endswith("V2") else [d.int(0, 12)]
    axis = {"axis": [d.axis(len(shape))]} if d.op.endswith("V2") else {}
    # TensorFlow hashes the two zeros of a 16-bit float apart, though it holds them equal.
    special = d.dtype in (tf.float32, tf.float64)
    return {"x": d.special(shape, 1, 1) if special else d.values(shape, 0, 1)} | axis


@draws("ListDiff", slack=0)
def list_diff(d: Draw) -> Arguments:
    return {"x": d.special([d.int(0, 12)]), "y": d.special([d.int(0, 6)])}


@draws("UnravelIndex")
def unravel_index(d: Draw) -> Arguments:
    dims = d.shape(1, empty=False)
    return {"indices": d.ints(d.shape(0, 1), 0, math.prod(dims) - 1), "dims": dims}
