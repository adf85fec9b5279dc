//! The fused ops' shape functions.

use tenon_abi::{Dim, DimOp, Infer, Result};
use tenon_geometry::Window;

use crate::dims;

pub(super) fn dense(op: &mut Infer) -> Result<()> {
    let (Some([rows @ .., _]), Some(&[k, n])) = (op.dims(0), op.dims(1)) else { return Ok(()) };
    let columns = if op.attr("transpose_b")? { k } else { n };
    broadcast_with_inputs(op, [rows, &[columns]].concat(), 3)
}

pub(super) fn conv(op: &mut Infer) -> Result<()> {
    let Some(&[height, width, _, channels]) = op.dims(1) else { return Ok(()) };
    let product = convolved(op, [height, width], channels)?;
    broadcast_with_inputs(op, product, 3)
}

pub(super) fn depthwise(op: &mut Infer, filter: usize) -> Result<()> {
    let Some(&[height, width, channels, multiplier]) = op.dims(filter) else { return Ok(()) };
    let dims = convolved(op, [height, width], op.combine(DimOp::Mul, channels, multiplier))?;
    op.set_shape(0, dims)
}

pub(super) fn attention(op: &mut Infer) -> Result<()> {
    let (Some(&[batch, queries, heads, _]), Some(&[_, keys, _, depth])) = (op.dims(0), op.dims(2))
    else {
        return Ok(());
    };
    match broadcast(op, vec![batch, heads, queries, keys], 3).as_deref() {
        Some(&[batch, heads, queries, _]) => op.set_shape(0, [batch, queries, heads, depth]),
        _ => Ok(()),
    }
}

pub(super) fn elementwise(op: &mut Infer) -> Result<()> {
    broadcast_with_inputs(op, Vec::new(), 0)
}

pub(super) fn recurrence(op: &mut Infer) -> Result<()> {
    let ([length, batch, _], [units, _]) = (dims::ranked(op, 0)?, dims::ranked(op, 1)?);
    for state in 1..op.outputs.len() {
        // After no step, a state is as it came, even if it would have been broadcast.
        if op.dims(1 + state) == Some(&[batch, units]) {
            op.set_shape(state, [batch, units])?;
        }
    }
    op.set_shape(0, [length, batch, units])
}

fn broadcast_with_inputs(op: &mut Infer, dims: Vec<Dim>, first: usize) -> Result<()> {
    broadcast(op, dims, first).map_or(Ok(()), |dims| op.set_shape(0, dims))
}

/// What `dims` and the inputs from `first` on broadcast to, if their ranks are known.
fn broadcast(op: &Infer, dims: Vec<Dim>, first: usize) -> Option<Vec<Dim>> {
    let mut inputs = first..op.inputs.len();
    inputs.try_fold(dims, |dims, input| dims::broadcast(op, &dims, op.dims(input)?).ok())
}

fn convolved(op: &Infer, taps: [Dim; 2], channels: Dim) -> Result<Vec<Dim>> {
    let [batch, height, width, _] = dims::ranked(op, 0)?;
    let slides = Window::of(op.node, 2)?.slides;
    let height = dims::window_count(op, slides[0], height, taps[0])?;
    let width = dims::window_count(op, slides[1], width, taps[1])?;
    Ok(vec![batch, height, width, channels])
}
