//! Reading slices by index.

use tenon_abi::{DType, Node, Result, TensorInfo, bail, ensure};
use tenon_geometry::gather_axes;

use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::rules::Lower::One;
use crate::lower::rules::{Rule, Rules};

pub fn register(rules: &mut Rules) {
    rules.add("Gather", One(|op| gather(op, 0, 0)));
    rules.add("GatherV2", One(|op| gather(op, op.int(2)?, op.attr("batch_dims")?)).knowing(&[2]));
    rules.add("GatherNd", Rule::from(One(gather_points)).unless(ignores_bad_indices));
    rules.add("ReverseSequence", One(reverse_sequence));
}

pub fn ignores_bad_indices(node: &Node, _: &[&TensorInfo]) -> Option<&'static str> {
    let policy: String = node.attr("bad_indices_policy").ok()?;
    let refuses = ["", "DEFAULT", "ERROR"].contains(&&policy[..]);
    (!refuses).then_some("only a bad_indices_policy that refuses has a translation to XLA")
}

fn product(dims: &[usize]) -> usize {
    dims.iter().product()
}

fn gather<'p>(op: &Op<'p>, axis: i64, batch_dims: i64) -> Result<Value<'p>> {
    let (params, indices, shape) = (op[0], op[1], op[0].shape());
    let (axis, batch) = gather_axes(axis, batch_dims, params.rank(), indices.rank())?;
    ensure!(indices.shape().starts_with(&shape[..batch]), "the batches of the inputs differ");
    op.require_below("the index", indices, shape[axis]);
    if batch == 0 {
        return Ok(params.take(axis, indices));
    }
    let [batch, planes, block] =
        [&shape[..batch], &shape[batch..axis], &shape[axis + 1..]].map(product);
    let params = params.reshape(&[batch, planes, shape[axis], block]).move_axis(1, 2);
    let taken = take_in_batch(params, indices.reshape(&[batch, indices.len() / batch]));
    Ok(taken.move_axis(2, 1).reshape(&op.shape()?))
}

/// For each position of the first axis, takes along the second by its own row of indices.
fn take_in_batch<'p>(x: Value<'p>, indices: Value<'p>) -> Value<'p> {
    let shape = x.shape();
    let firsts = x.program.iota(DType::I64, &indices.shape(), 0) * shape[1] as f64;
    let rows = x.reshape(&[&[shape[0] * shape[1]], &shape[2..]].concat());
    rows.take(0, indices.convert(DType::I64) + firsts)
}

/// Reads the last axis of `indices` as coordinates in the first axes of `shape`. Returns their
/// row-major positions, and the shape of a matrix with a row for every such position.
pub fn positions<'p>(
    op: &Op<'p>,
    indices: Value<'p>,
    shape: &[usize],
) -> Result<(Value<'p>, [usize; 2])> {
    let given = indices.shape();
    let Some((&depth, outer)) = given.split_last().filter(|(depth, _)| **depth <= shape.len())
    else {
        bail!(InvalidArgument, "indices of shape {given:?} cannot index {shape:?}");
    };
    let (dims, slice) = shape.split_at(depth);
    let points = indices.convert(DType::I64).reshape(&[product(outer), depth]);
    let mut positions = op.program.zeros(DType::I64, &[product(outer)]);
    for (axis, &size) in dims.iter().enumerate() {
        let coordinates = points.pick(1, axis);
        op.require_below("the index", coordinates, size);
        positions = positions * size as f64 + coordinates;
    }
    Ok((positions, [product(dims), product(slice)]))
}

fn gather_points<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (positions, matrix) = positions(op, op[1], &op[0].shape())?;
    Ok(op[0].reshape(&matrix).take(0, positions).reshape(&op.shape()?))
}

fn reverse_sequence<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (x, [count]) = (op[0], op.dims(1)?);
    let (batch_axis, time_axis): (usize, usize) = (op.attr("batch_dim")?, op.attr("seq_dim")?);
    let fits = batch_axis != time_axis
        && time_axis < x.rank()
        && x.shape().get(batch_axis) == Some(&count);
    ensure!(fits, "batch_dim, seq_dim and the lengths do not suit the shape {:?}", x.shape());
    let others = (0..x.rank()).filter(|&axis| axis != batch_axis && axis != time_axis);
    let order: Vec<usize> = [batch_axis, time_axis].into_iter().chain(others).collect();
    let (steps, lengths) = (x.shape()[time_axis], op[1].convert(DType::I64).along(0, 2));
    op.require_below("the length", lengths, steps + 1);
    let times = op.program.iota(DType::I64, &[count, steps], 1);
    let reversed =
        take_in_batch(x.transpose(&order), times.lt(lengths).select(lengths - times - 1.0, times));
    let mut back = x.axes();
    back.sort_by_key(|&axis| order[axis]);
    Ok(reversed.transpose(&back))
}
