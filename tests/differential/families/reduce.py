"""Reductions and scans, over axes and over segments; counting, ranking and searching."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from draw import TYPES, Arguments, Draw, draws

from families.array import maybe_negative


def reduction(d: Draw) -> tuple[list[int], list[int] | int]:
    shape = d.shape()
    axes = maybe_negative(d, d.sample(d.int(0, len(shape)), len(shape)), len(shape))
    return shape, axes[0] if len(axes) == 1 and d.chance() else axes


@draws("EuclideanNorm", slack=4, types=[t for t in TYPES if t.is_floating or t.is_complex])
def norm(d: Draw) -> Arguments:
    shape, axes = reduction(d)
    return {"input": d.values(shape), "reduction_indices": axes}


@draws("Sum Mean Prod", slack=4)
def total(d: Draw) -> Arguments:
    shape, axes = reduction(d)
    reach = 1.5 if d.op == "Prod" or d.dtype.size == 1 else 4
    return {"input": d.values(shape, -reach, reach), "reduction_indices": axes}


@draws("Max Min All Any")
def extreme(d: Draw) -> Arguments:
    shape, axes = reduction(d)
    return {"input": d.special(shape), "reduction_indices": axes}


@draws("ArgMax ArgMin")
def position(d: Draw) -> Arguments:
    d.types["Tidx"] = d.choice([tf.int32, tf.int64])  # TensorFlow reads past the end of an int16.
    shape = d.shape(1)
    return {
        "input": d.choice([d.values(shape), d.ints(shape, 0, 2)]),
        "dimension": d.axis(len(shape)),
    }


@draws("Cumsum Cumprod CumulativeLogsumexp", slack=4)
def scan(d: Draw) -> Arguments:
    shape = d.shape(1)
    return {"x": d.values(shape, -2, 2), "axis": d.axis(len(shape))}


@draws("SegmentSum SegmentMean SegmentProd SegmentMin SegmentMax", slack=4)
def segments(d: Draw) -> Arguments:
    shape = d.shape(1)
    return {"data": d.values(shape, -2, 2), "segment_ids": np.sort(d.ints(shape[:1], 0, 5))}


@draws("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax", slack=4)
def unsorted(d: Draw) -> Arguments:
    shape, count = d.shape(), d.int(0, 5)
    ids = d.ints(shape[: d.int(0, len(shape))], -1, count - 1)
    return {"data": d.values(shape, -2, 2), "segment_ids": ids, "num_segments": count}


@draws("Bincount DenseBincount")
def bincount(d: Draw) -> Arguments:
    shape = d.shape(1, 2)
    name = "arr" if d.op == "Bincount" else "input"
    return {
        name: d.ints(shape, 0, 7),
        "size": d.int(0, 6),
        "weights": d.values(d.choice([shape, [0]])),
    }


@draws("HistogramFixedWidth")
def histogram(d: Draw) -> Arguments:
    low = d.int(-4, 1)
    return {
        "values": d.values(d.shape()),
        "value_range": [low, low + d.int(1, 6)],
        "nbins": d.int(1, 7),
    }


@draws("TopKV2", slack=0)
def top_k(d: Draw) -> Arguments:
    shape = d.shape(1)
    values = d.choice([d.values(shape), d.ints(shape, 0, 3)])
    # Unless they are sorted, their order is not defined.
    return {"input": values, "k": d.int(0, shape[-1]), "sorted": True}


@draws("NthElement", slack=0)
def nth_element(d: Draw) -> Arguments:
    shape = d.shape(1)
    return {"input": d.values(shape), "n": d.int(0, shape[-1] - 1)}


@draws("InTopK InTopKV2")
def in_top_k(d: Draw) -> Arguments:
    shape = d.shape(2, 2)
    predictions = d.choice([d.special(shape), d.ints(shape, 0, 2)])
    return {
        "predictions": predictions,
        "targets": d.ints(shape[:1], -1, shape[1]),
        "k": d.int(0, 4),
    }


@draws("LowerBound UpperBound")
def bound(d: Draw) -> Arguments:
    shape = d.shape(2, 2)
    values = (
        d.ints([shape[0], d.int(0, 5)], 0, 7) if d.dtype != tf.float32 else d.special([shape[0], 5])
    )
    return {"sorted_inputs": np.sort(d.ints(shape, 0, 6)), "values": values}
