"""Ops on sparse and ragged tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf
from draw import Arguments, Draw, Shape, draws

from families.text import row_splits


def coordinates(d: Draw, shape: Shape, ordered: bool = True) -> np.ndarray:
    total = math.prod(shape)
    offsets = d.sample(d.int(0, min(total, 9)), total)
    everywhere = np.argwhere(np.ones(shape))
    return everywhere[sorted(offsets) if ordered else offsets]


def sparse(d: Draw, names: str, shape: Shape, ordered: bool = True) -> Arguments:
    """The indices, values and shape, under these three names."""
    indices = coordinates(d, shape, ordered)
    return dict(zip(names.split(), [indices, d.values([len(indices)]), shape], strict=True))


@draws("SparseToDense", slack=0)
def to_dense(d: Draw) -> Arguments:
    given = sparse(d, "sparse_indices sparse_values output_shape", d.shape(1, 3), d.chance(0.8))
    if len(given["output_shape"]) == 1 and d.chance():
        given["sparse_indices"] = given["sparse_indices"][:, 0]
    scalar = {"sparse_values": d.values([])} if d.chance(0.3) else {}
    return given | scalar | {"default_value": d.values([])}


@draws("SparseReshape")
def reshape(d: Draw) -> Arguments:
    shape = d.shape(1, 4)
    cut = d.int(0, len(shape))
    new = d.choice([[*shape[::-1], 1], [math.prod(shape[:cut]), *shape[cut:]], list(shape)])
    if d.chance():
        new[d.axis(len(new))] = -1
    return {"input_indices": coordinates(d, shape), "input_shape": shape, "new_shape": new}


@draws("SparseReorder", slack=0)
def reorder(d: Draw) -> Arguments:
    return sparse(d, "input_indices input_values input_shape", d.shape(1, 4), ordered=False)


@draws("SparseSlice", slack=0)
def sparse_slice(d: Draw) -> Arguments:
    shape = d.shape(1, 3)
    bounds = {"start": d.ints([len(shape)], 0, 2), "size": d.ints([len(shape)], 0, 5)}
    return sparse(d, "indices values shape", shape) | bounds


@draws("SparseConcat", slack=0)
def concat(d: Draw) -> Arguments:
    shape, parts = d.shape(1, 3), []
    axis = d.axis(len(shape))
    for _ in range(d.int(2, 3)):
        shape[axis] = d.int(0, 4)
        parts.append(sparse(d, "indices values shapes", list(shape)))
    return {name: [part[name] for part in parts] for name in parts[0]} | {"concat_dim": axis}


@draws("SparseFillEmptyRows", slack=0)
def fill_rows(d: Draw) -> Arguments:
    given = sparse(d, "indices values dense_shape", d.shape(1, 3), d.chance())
    return given | {"default_value": d.values([])}


@draws("RaggedFillEmptyRows", slack=0)
def fill_ragged_rows(d: Draw) -> Arguments:
    count, rows = d.int(0, 6), d.int(1, 5)
    ids = {"value_rowids": np.sort(d.ints([count], 0, rows - 1)), "nrows": rows}
    return ids | {"values": d.values([count]), "default_value": d.values([])}


@draws("SparseTensorDenseAdd")
def add_to_dense(d: Draw) -> Arguments:
    shape = d.shape(1, 4)
    return sparse(d, "a_indices a_values a_shape", shape, d.chance()) | {"b": d.values(shape)}


@draws("SparseReduceSum SparseReduceMax SparseReduceSumSparse SparseReduceMaxSparse", slack=3)
def reduce_sum(d: Draw) -> Arguments:
    shape = d.shape(1, 3)
    axes = [axis - len(shape) * d.chance() for axis in d.sample(d.int(1, len(shape)), len(shape))]
    return sparse(d, "input_indices input_values input_shape", shape) | {"reduction_axes": axes}


@draws("SparseSoftmax")
def softmax(d: Draw) -> Arguments:
    return sparse(d, "sp_indices sp_values sp_shape", d.shape(2, 3), d.chance())


@draws("SparseSplit", slack=0)
def split(d: Draw) -> Arguments:
    shape = d.shape(1, 3, empty=False)
    axis = d.axis(len(shape))
    parts = {"split_dim": axis, "num_split": d.int(1, min(shape[axis], 4))}
    return sparse(d, "indices values shape", shape) | parts


@draws("SparseSparseMaximum SparseSparseMinimum", slack=0)
def extremes(d: Draw) -> Arguments:
    shape = d.shape(1, 3)
    a, b = (sparse(d, f"{x}_indices {x}_values {x}_shape", shape) for x in "ab")
    return a | b


@draws("SparseDenseCwiseDiv")
def over_dense(d: Draw) -> Arguments:
    shape = d.shape(1, 3, empty=False)
    divisors = d.values(d.narrower(shape), 1, 3)
    return sparse(d, "sp_indices sp_values sp_shape", shape) | {"dense": divisors}


@draws("SparseDenseCwiseAdd SparseDenseCwiseMul")
def with_dense(d: Draw) -> Arguments:
    shape = d.shape(1, 3, empty=False)
    return sparse(d, "sp_indices sp_values sp_shape", shape) | {
        "dense": d.values(d.narrower(shape))
    }


@draws("SparseAdd")
def add(d: Draw) -> Arguments:
    shape = d.shape(1, 3)
    d.types["Treal"] = d.dtype.real_dtype
    a, b = (sparse(d, f"{x}_indices {x}_values {x}_shape", shape) for x in "ab")
    return a | b | {"thresh": d.choice([0, 2])}


@draws("SparseTensorDenseMatMul", slack=3)
def matmul(d: Draw) -> Arguments:
    m, k, n = d.shape(3, 3)
    n += d.choice([0, 16, 33])
    flip_a, flip_b = d.chance(), d.chance()
    a = sparse(d, "a_indices a_values a_shape", [k, m] if flip_a else [m, k], d.chance())
    b = d.values([n, k] if flip_b else [k, n])
    return a | {"b": b, "adjoint_a": flip_a, "adjoint_b": flip_b}


@draws(
    " ".join(
        f"SparseSegment{kind}{end}"
        for kind in ("Sum", "Mean", "SqrtN")
        for end in ("", "WithNumSegments")
    ),
    slack=3,
)
def segments(d: Draw) -> Arguments:
    rows, count = d.int(1, 5), d.int(0, 12)
    ids = {"indices": d.ints([count], 0, rows - 1), "segment_ids": np.sort(d.ints([count], 0, 4))}
    total = {"num_segments": d.int(4, 7)} if d.op.endswith("Segments") else {}
    return {"data": d.values([rows, *d.shape(0, 2)])} | ids | total


@draws("SparseBincount RaggedBincount")
def bincount(d: Draw) -> Arguments:
    shape = d.shape(1, 2, empty=False)
    indices = coordinates(d, shape)
    count = len(indices)
    rows = {"splits": row_splits(d, d.int(1, 3), count)}
    layout = rows if d.op.startswith("Ragged") else {"indices": indices, "dense_shape": shape}
    weights = d.values([d.choice([0, count])])
    return layout | {"values": d.ints([count], 0, 5), "size": d.int(1, 6), "weights": weights}


@draws("DenseCountSparseOutput RaggedCountSparseOutput SparseCountSparseOutput")
def count_sparsely(d: Draw) -> Arguments:
    shape = d.shape(1, 2, empty=False)
    layout: Arguments = {}
    if d.op.startswith("Sparse"):
        layout = {"indices": coordinates(d, shape), "dense_shape": shape}
        shape = [len(layout["indices"])]
    elif d.op.startswith("Ragged"):
        layout, shape = {"splits": row_splits(d, d.int(1, 3), shape[0])}, shape[:1]
    lengths = {"minlength": d.choice([-1, 9]), "maxlength": d.choice([-1, -1, 3])}
    weights = d.values(d.choice([[0], shape]))
    return layout | lengths | {"values": d.ints(shape, 0, 5), "weights": weights}


def feature(d: Draw, shape: Shape) -> np.ndarray:
    return d.array(d.values(shape, -9, 2**40), d.choice([tf.int64, tf.string]))


def types_of(arrays: Any) -> list[Any]:
    return [tf.as_dtype(array.dtype) for array in arrays]


def columns(d: Draw, batch: int, names: str) -> Arguments:
    """Sparse columns under these three names, and dense ones."""
    indices = [coordinates(d, [batch, 3]) for _ in range(d.int(1, 2))]
    parts = [indices, [feature(d, [len(i)]) for i in indices], [[batch, 3] for _ in indices]]
    dense = [feature(d, [batch, d.int(1, 2)]) for _ in range(d.int(0, 1))]
    count, types = ("Nsparse", "sparse_values_types") if "Ragged" in d.op else ("N", "sparse_types")
    lists = {count: len(indices), types: types_of(parts[1]), "dense_types": types_of(dense)}
    return dict(zip(names.split(), parts, strict=True)) | {"dense_inputs": dense} | lists


def hashing(d: Draw, out_type: str) -> Arguments:
    hashed = d.chance()
    key = {"num_buckets": d.choice([0, 100]), "hash_key": d.choice([956888297470, -3])}
    return key | {"hashed_output": hashed, out_type: tf.int64 if hashed else tf.string}


@draws("SparseCross SparseCrossV2 SparseCrossHashed")
def cross(d: Draw) -> Arguments:
    given = columns(d, d.int(1, 3), "indices values shapes")
    if d.op == "SparseCrossV2":
        return given | {"sep": d.choice(["", "_X_"])}
    if d.op == "SparseCrossHashed":
        # TensorFlow's strong hash takes a dense number for an address.
        strong = d.chance() and all(dense.dtype == object for dense in given["dense_inputs"])
        return given | {"num_buckets": d.choice([0, 100]), "strong_hash": strong, "salt": [5, 77]}
    internal = tf.int64 if tf.int64 in given["sparse_types"] + given["dense_types"] else tf.string
    return given | hashing(d, "out_type") | {"internal_type": internal}


@draws("RaggedCross")
def ragged_cross(d: Draw) -> Arguments:
    batch, count = d.int(1, 3), d.int(0, 5)
    given = columns(d, batch, "sparse_indices sparse_values sparse_shape")
    order = [*"R", *"S" * len(given["sparse_values"]), *"D" * len(given["dense_inputs"])]
    d.random.shuffle(order)
    splits = d.array(row_splits(d, batch, count), d.types["out_row_splits_type"])
    values = [feature(d, [count])]
    rows = {"ragged_values": values, "ragged_values_types": types_of(values)}
    rows |= {"ragged_row_splits": [splits], "ragged_splits_types": types_of([splits])}
    return given | rows | hashing(d, "out_values_type") | {"input_order": "".join(order)}


def nested(d: Draw, depth: int) -> tuple[list[list[int]], Shape]:
    """Splits, outermost first, and the shape of the values that they group."""
    levels, rows = [], d.int(1, 4)
    for _ in range(depth):
        inner = d.int(0, 7) if rows else 0
        levels.append(row_splits(d, rows, inner))
        rows = inner
    return levels, [rows, *d.shape(0, d.choice([0, 2]), empty=False)[:2]]


@draws("RaggedRange")
def ragged_range(d: Draw) -> Arguments:
    shape = [d.int(0, 4)]
    starts, limits = (d.values(d.choice([[], shape]), -6, 6) for _ in range(2))
    deltas = np.array([-2, 0.75, 1, 1, 3])[d.ints(d.choice([[], shape]), 0, 4)]
    return {"starts": starts, "limits": limits, "deltas": deltas}


@draws("RaggedTensorToSparse", slack=0)
def ragged_to_sparse(d: Draw) -> Arguments:
    levels, shape = nested(d, d.int(1, 3))
    return {"rt_nested_splits": levels, "rt_dense_values": d.values(shape)}


@draws("RaggedTensorToTensor", slack=0)
def ragged_to_tensor(d: Draw) -> Arguments:
    levels, shape = nested(d, d.int(1, 3))
    parts: list[tuple[str, Any]] = [("ROW_SPLITS", splits) for splits in levels]
    if d.chance():
        ids = [np.repeat(np.arange(len(splits) - 1), np.diff(splits)) for splits in levels]
        parts = [("FIRST_DIM_SIZE", len(levels[0]) - 1), *(("VALUE_ROWIDS", i) for i in ids)]
    outer = [d.choice([-1, d.int(0, 5)]) for _ in range(len(levels) + 1)]
    return {
        "shape": d.choice([-1, outer + [d.choice([-1, dim]) for dim in shape[1:]]]),
        "values": d.values(shape),
        "default_value": d.values(d.choice([[], d.narrower(shape[1:])])),
        "row_partition_types": [kind for kind, _ in parts],
        "row_partition_tensors": [tensor for _, tensor in parts],
    }


@draws("RaggedGather", slack=0)
def ragged_gather(d: Draw) -> Arguments:
    (levels, shape), outer = nested(d, d.int(1, 2)), d.shape(1, 2)
    return {
        "params_nested_splits": levels,
        "params_dense_values": d.values(shape),
        "indices": d.ints(outer, 0, len(levels[0]) - 2),
        "OUTPUT_RAGGED_RANK": len(levels) + len(outer) - 1,
    }


@draws("RaggedTensorToVariant RaggedTensorFromVariant", slack=0)
def ragged_variant(d: Draw) -> None:
    (levels, shape), batched = nested(d, d.int(1, 3)), d.chance()
    pack = {"rt_nested_splits": levels, "rt_dense_values": d.values(shape)}
    pack |= {"batched_input": batched} | d.types
    inner = d.choice([-1, len(levels) - batched])
    unpack = {"input_ragged_rank": inner, "output_ragged_rank": len(levels)} | d.types
    if d.op == "RaggedTensorToVariant":
        d.run("RaggedTensorFromVariant", encoded_ragged=d.call(**pack), **unpack)
    else:
        d.call(encoded_ragged=d.run("RaggedTensorToVariant", **pack), **unpack)
