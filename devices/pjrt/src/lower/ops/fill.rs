//! Tensors that are made from a few numbers.

use tenon_abi::{DType, Element, Result, ensure};

use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::{One, Unary};
use crate::lower::rules::{FLOATS, Rules};

pub fn register(rules: &mut Rules) {
    rules.add("Fill", One(|op| Ok(op[1].reshape(&[]).broadcast(&op.shape()?))).knowing(&[0]));
    rules.add("ZerosLike", Unary(|x| x.like(0.0).broadcast(&x.shape())));
    rules.add("OnesLike", Unary(|x| x.like(1.0).broadcast(&x.shape())));
    let counts = |dtype| matches!(dtype, DType::I32 | DType::I64 | DType::F32 | DType::F64);
    rules.add("Range", One(range).on(counts).knowing(&[0, 1, 2]));
    rules.add("LinSpace", One(even_steps).on(FLOATS).knowing(&[2]));
    rules.add("OneHot", One(one_hot).knowing(&[1]));
}

fn range<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (start, delta) = (op[0].reshape(&[]), op[2].reshape(&[]));
    let count = match op.outputs[0].dtype {
        DType::F32 => step_count(op, |[start, limit, delta]: [f32; 3]| (limit - start) / delta)?,
        DType::F64 => step_count(op, |[start, limit, delta]: [f64; 3]| (limit - start) / delta)?,
        _ => op.shape()?[0],
    };
    Ok(op.program.iota(start.dtype(), &[count], 0) * delta + start)
}

/// The length of a range of floats, which the shape function leaves open.
fn step_count<T: Element + Copy + Into<f64>>(op: &Op, steps: fn([T; 3]) -> T) -> Result<usize> {
    let [start, limit, delta] = [0, 1, 2].map(|input| op.constant(input)?.item::<T>().copied());
    let (start, limit, delta) = (start?, limit?, delta?);
    let count: f64 = steps([start, limit, delta]).into();
    let leads_there = (0.0..i64::MAX as f64).contains(&count);
    ensure!(leads_there, "steps of {delta:?} lead not from {start:?} to {limit:?}");
    Ok(count.ceil() as usize)
}

fn even_steps<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (start, stop, shape) = (op.scalar(0)?, op.scalar(1)?, op.shape()?);
    let (counts, last) = (op.program.iota(start.dtype(), &shape, 0), shape[0] as f64 - 1.0);
    let steps = counts * ((stop - start) / last) + start;
    Ok(steps.unless(counts.eq(last), stop).unless(counts.eq(0.0), start))
}

fn one_hot<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (indices, axis) = (op[0].convert(DType::I64), op.attr::<i64>("axis")?);
    ensure!(axis >= -1, "the axis cannot be {axis}");
    let axis = tenon_geometry::axis(axis, indices.rank() + 1)?;
    let is_hot = op.program.iota(DType::I64, &op.shape()?, axis).eq(indices.expand(axis));
    Ok(is_hot.select(op.scalar(2)?, op.scalar(3)?))
}
