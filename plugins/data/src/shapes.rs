//! Shape functions that several families use, and their parts.

use tenon_abi::{Dim, Infer, MAX_RANK, Result};

pub const ANY: Dim = Dim::UNKNOWN;

pub fn unknown(_: &mut Infer) -> Result<()> {
    Ok(())
}

pub fn scalars(op: &mut Infer) -> Result<()> {
    op.scalars()
}

pub fn elementwise(op: &mut Infer) -> Result<()> {
    op.same_shape_as(0)
}

pub fn vectors(op: &mut Infer) -> Result<()> {
    (0..op.outputs.len()).try_for_each(|output| op.set_shape(output, [ANY]))
}

/// One dimension of an input.
pub fn dim(op: &Infer, input: usize, axis: usize) -> Dim {
    op.dims(input).and_then(|dims| dims.get(axis).copied()).unwrap_or(ANY)
}

/// A number that is a dimension unless it is negative.
pub fn size_or_any(size: i64) -> Dim {
    if size < 0 { ANY } else { size.into() }
}

/// The shape that an integer vector holds, if at least its length is known.
pub fn held_in(op: &Infer, input: usize) -> Option<Vec<Dim>> {
    let dimension = |&value: &Dim| value.value().map_or(value, size_or_any);
    match op.inputs[input].values() {
        Some(values) => Some(values.iter().map(dimension).collect()),
        None => {
            dim(op, input, 0).size().filter(|&rank| rank <= MAX_RANK).map(|rank| vec![ANY; rank])
        }
    }
}

/// Shapes an output as `leading`, then an input's dimensions from the `skip`th on.
pub fn set_rows(
    op: &mut Infer,
    output: usize,
    leading: &[Dim],
    input: usize,
    skip: usize,
) -> Result<()> {
    let Some(rest) = op.dims(input).and_then(|dims| dims.get(skip..)) else { return Ok(()) };
    op.set_shape(output, [leading, rest].concat())
}

/// Shapes three outputs as the indices, values and shape of a sparse tensor.
pub fn set_sparse(op: &mut Infer, [indices, values, shape]: [usize; 3], rank: Dim) -> Result<()> {
    op.set_shape(indices, [ANY, rank])?;
    op.set_shape(values, [ANY])?;
    op.set_shape(shape, [rank])
}

pub fn sparse_matrix(op: &mut Infer) -> Result<()> {
    set_sparse(op, [0, 1, 2], 2_i64.into())
}

/// The dimension that an integer scalar holds.
pub fn held_size(op: &Infer, input: usize) -> Dim {
    match op.inputs.get(input).and_then(|input| input.values()) {
        Some(&[size]) => size.value().map_or(size, size_or_any),
        _ => ANY,
    }
}
