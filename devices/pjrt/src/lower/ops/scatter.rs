//! Writing slices by index, and reducing the rows that share an id.

use tenon_abi::{DType, Result, ensure};

use super::gather::{ignores_bad_indices, positions};
use crate::element::widened;
use crate::hlo::{Combine, Value};
use crate::lower::Op;
use crate::lower::rules::Lower::One;
use crate::lower::rules::{ALL, NUMBERS, REALS, Rules};

pub fn register(rules: &mut Rules) {
    let into_zeros = One(|op| {
        scatter(op, [op.program.zeros(op[1].dtype(), &op.shape()?), op[0], op[1]], |a, b| a + b)
    });
    rules.add("ScatterNd", into_zeros.on(NUMBERS).knowing(&[2]).unless(ignores_bad_indices));
    let into_tensors = [
        ("TensorScatterUpdate", ALL, One(|op| scatter(op, [op[0], op[1], op[2]], |_, new| new))),
        ("TensorScatterAdd", NUMBERS, One(|op| scatter(op, [op[0], op[1], op[2]], |a, b| a + b))),
        (
            "TensorScatterSub",
            REALS,
            One(|op| scatter(op, [op[0], op[1], op[2].like(0.0) - op[2]], |a, b| a + b)),
        ),
    ];
    for (ops, types, lower) in into_tensors {
        rules.add(ops, lower.on(types).unless(ignores_bad_indices));
    }
    let by_segment = [
        ("UnsortedSegmentSum", One(|op| segments(op, op[0].like(0.0), |a, b| a + b))),
        ("UnsortedSegmentProd", One(|op| segments(op, op[0].like(1.0), |a, b| a * b))),
        ("UnsortedSegmentMax", One(|op| segments(op, op[0].finite_bound(-1.0), |a, b| a.max(b)))),
        ("UnsortedSegmentMin", One(|op| segments(op, op[0].finite_bound(1.0), |a, b| a.min(b)))),
    ];
    for (ops, lower) in by_segment {
        rules.add(ops, lower.on(REALS).narrow().knowing(&[2]));
    }
    rules.add("Bincount", One(count).on(REALS).knowing(&[1]));
}

fn scatter<'p>(
    op: &Op<'p>,
    [target, indices, updates]: [Value<'p>; 3],
    combine: Combine,
) -> Result<Value<'p>> {
    let (shape, given) = (target.shape(), indices.shape());
    let (rows, matrix) = positions(op, indices, &shape)?;
    let (outer, depth) = (&given[..given.len() - 1], given[given.len() - 1]);
    let expected = [outer, &shape[depth..]].concat();
    ensure!(*updates.shape() == *expected, "updates must have the shape {expected:?}");
    let updates = updates.reshape(&[rows.len(), matrix[1]]);
    Ok(target.reshape(&matrix).scatter(rows, updates, combine).reshape(&shape))
}

/// Rows with negative ids are dropped.
fn segments<'p>(op: &Op<'p>, identity: Value<'p>, combine: Combine) -> Result<Value<'p>> {
    let (shape, ids) = (op.shape()?, op[1].convert(DType::I64).reshape(&[op[1].len()]));
    ensure!(op[0].shape().starts_with(&op[1].shape()), "the ids' shape must begin the data's");
    op.scalar(2)?;
    op.require_below("the segment id", ids.max(0.0), shape[0]);
    let (wide, width) = (widened(identity.dtype()), shape[1..].iter().product());
    let results = identity.convert(wide).broadcast(&[shape[0], width]);
    Ok(results
        .scatter(ids, op[0].convert(wide).reshape(&[ids.len(), width]), combine)
        .reshape(&shape))
}

fn count<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (values, weights, shape) = (op[0], op[2], op.shape()?);
    let len = op.scalar(1).map(|_| values.len())?;
    ensure!(weights.len() == 0 || weights.shape() == values.shape(), "each value needs a weight");
    op.forbid(values.lt(0.0), "the values must not be negative");
    let weights = if weights.len() == 0 {
        weights.like(1.0).broadcast(&[len, 1])
    } else {
        weights.reshape(&[len, 1])
    };
    let bins = op.program.zeros(weights.dtype(), &[shape[0], 1]);
    Ok(bins.scatter(values.reshape(&[len]), weights, |a, b| a + b).reshape(&shape))
}
