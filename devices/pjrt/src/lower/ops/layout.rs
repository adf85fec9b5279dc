//! Reshaping, transposing, joining, repeating and padding.

use tenon_abi::{Result, ensure};

use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::One;
use crate::lower::rules::{Rule, Rules};

pub fn register(rules: &mut Rules) {
    let reshape = One(|op| Ok(op[0].reshape(&op.shape()?)));
    rules.add("Reshape ExpandDims Squeeze EnsureShape", reshape.knowing(&[1]));
    rules.add("BroadcastTo", One(|op| Ok(op[0].broadcast(&op.shape()?))).knowing(&[1]));
    rules.add("Transpose ConjugateTranspose", One(transpose).knowing(&[1]));
    rules.add("ReverseV2", One(|op| Ok(op[0].reverse(&op.axes(1, op[0].rank())?))).knowing(&[1]));
    let pack = One(|op| {
        Ok(Value::stack(&op.inputs, tenon_geometry::axis(op.attr("axis")?, op[0].rank() + 1)?))
    });
    rules.add("Pack", pack);
    rules.add("ConcatV2", One(|op| concat(op, op.inputs.len() - 1)).knowing(&[-1]));
    rules.add("Concat", One(|op| concat(op, 0)).knowing(&[0]));
    let rows = One(|op| {
        ensure!(op[0].shape().first() == Some(&1), "each input must be one row");
        join(&op.inputs, 0)
    });
    rules.add("ParallelConcat", Rule::from(rows).alike(usize::MAX));
    rules.add("Tile", One(tile).knowing(&[1]));
    rules.add("Roll", One(roll).knowing(&[1, 2]));
    rules.add("Pad PadV2", One(pad).knowing(&[1]));
    rules.add("MirrorPad", One(mirror_pad).knowing(&[1]));
}

fn transpose<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (rank, order) = (op[0].rank(), op.axes(1, op[0].rank())?);
    ensure!(order.len() == rank, "{order:?} is no order of {rank} axes");
    let y = op[0].transpose(&order);
    Ok(if op.is("ConjugateTranspose") { y.conjugate() } else { y })
}

fn concat<'p>(op: &Op<'p>, axis_input: usize) -> Result<Value<'p>> {
    let mut parts = op.inputs.clone();
    parts.remove(axis_input);
    join(&parts, op.lone_int(axis_input)?)
}

fn join<'p>(parts: &[Value<'p>], axis: i64) -> Result<Value<'p>> {
    let rank = parts[0].rank();
    ensure!(parts.iter().all(|part| part.rank() == rank), "the inputs differ in rank");
    Ok(Value::concat(parts, tenon_geometry::axis(axis, rank)?))
}

fn tile<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (shape, times) = (op[0].shape(), op.dims::<1>(1).and(op.sizes(1))?);
    let spaced: Vec<usize> = shape.iter().flat_map(|&size| [1, size]).collect();
    let repeated: Vec<usize> =
        times.iter().zip(&*shape).flat_map(|(&times, &size)| [times, size]).collect();
    Ok(op[0].reshape(&spaced).broadcast(&repeated).reshape(&op.shape()?))
}

fn roll<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (shifts, axes) = (op.ints(1)?, op.ints(2)?);
    ensure!(op[1].shape() == op[2].shape(), "shift and axis must have one shape");
    shifts.into_iter().zip(axes).try_fold(op[0], |x, (shift, axis)| {
        let axis = tenon_geometry::axis(axis, x.rank())?;
        let len = x.shape()[axis];
        let moved = shift.rem_euclid(len as i64) as usize;
        Ok(Value::concat(
            &[x.narrow(axis, len - moved, moved), x.narrow(axis, 0, len - moved)],
            axis,
        ))
    })
}

/// An input with a size before and a size after each of so many axes.
pub fn margins(op: &Op, input: usize, count: usize) -> Result<Vec<[usize; 2]>> {
    ensure!(
        *op[input].shape() == [count, 2],
        "expected {count} pairs, not {:?}",
        op[input].shape()
    );
    Ok(op.sizes(input)?.as_chunks().0.to_vec())
}

fn pad<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let filler = if op.is("PadV2") { op.scalar(2)? } else { op[0].like(0.0) };
    let margins = margins(op, 1, op[0].rank())?.into_iter();
    Ok(op[0].pad(
        filler,
        &Vec::from_iter(margins.map(|[before, after]| [before as i64, after as i64, 0])),
    ))
}

fn mirror_pad<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let skipped = usize::from(op.attr::<String>("mode")? == "REFLECT");
    let margins = margins(op, 1, op[0].rank())?.into_iter().enumerate();
    margins.filter(|(_, margins)| *margins != [0, 0]).try_fold(
        op[0],
        |x, (axis, [before, after])| {
            let room = x.shape()[axis].saturating_sub(skipped);
            ensure!(before.max(after) <= room, "axis {axis} can mirror only {room} elements");
            let mirrored = |start, count| x.narrow(axis, start, count).reverse(&[axis]);
            Ok(Value::concat(&[mirrored(skipped, before), x, mirrored(room - after, after)], axis))
        },
    )
}
