//! The largest values, and order statistics. NaN counts as the largest.

use tenon_abi::{DType, Result, ensure};

use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::{Many, One};
use crate::lower::rules::{REALS, Rules};

pub fn register(rules: &mut Rules) {
    rules.add("TopKV2", Many(top).on(REALS).knowing(&[1]));
    rules.add("NthElement", One(nth).on(REALS).knowing(&[1]));
    rules.add("InTopKV2", One(is_in_top));
}

/// Each row from its largest element down, where each was, and the rows' axis.
fn descending<'p>(x: Value<'p>, needed: usize) -> Result<([Value<'p>; 2], usize)> {
    let (shape, lengths) = (x.shape(), needed..=i32::MAX as usize);
    let fits = shape.last().is_some_and(|len| lengths.contains(len));
    ensure!(fits, "the last axis of {shape:?} must have at least {needed} elements");
    Ok((x.sort(|a, b| a.gt(b) | (a.is_nan() & !b.is_nan())), shape.len() - 1))
}

fn top<'p>(op: &Op<'p>) -> Result<Vec<Value<'p>>> {
    let k = op.int(1)? as usize;
    let (sorted, axis) = descending(op[0], k)?;
    Ok(sorted.map(|part| part.narrow(axis, 0, k)).to_vec())
}

fn nth<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let n = op.int(1)? as usize;
    let ([sorted, _], axis) = descending(op[0], n.saturating_add(1))?;
    Ok(sorted.pick(axis, if op.attr("reverse")? { n } else { sorted.shape()[axis] - 1 - n }))
}

fn is_in_top<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (scores, targets, k) = (op[0], op[1].along(0, 2), op.scalar(2)?);
    let is_target = op.program.iota(targets.dtype(), &op.dims::<2>(0)?, 1).eq(targets);
    let own = is_target.select(scores, 0.0).sum(&[1]).expand(1);
    let ahead = scores.gt(own).convert(DType::I64).sum(&[1]);
    let is_judged = is_target.largest(&[1]) & scores.is_finite().smallest(&[1]);
    Ok(is_judged & ahead.lt(k.convert(DType::I64)))
}
