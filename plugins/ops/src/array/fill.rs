//! Ops that make a tensor by repeating elements.

use tenon_abi::{Dim, DimOp, Infer, Registrar, Result, ensure};
use tenon_geometry::axis;

use super::ANY;
use crate::define::define;
use crate::dims::{merge, scalar};
use crate::rules::{followed_count, known, set_values, shaped_by};

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        Fill "(dims: index_type, value: T) -> (output: T)"
            [ANY, "index_type: {int32, int64} = int32"]
            => |op| repeat(op, sizes(op, 0)?, op.inputs[1].values());
        Empty "(shape: int32) -> (output: dtype)"
            ["dtype: type; init: bool = false"] => |op| sizes(op, 0);
        FakeParam "() -> (output: dtype)" ["dtype: type; shape: shape"] => |_| Ok(());
        ZerosLike "(x: T) -> (y: T)" [ANY] => |op| like(op, 0);
        OnesLike "(x: T) -> (y: T)"
            ["T: {realnumbertype, complex64, complex128, bool}"] => |op| like(op, 1);
        BroadcastTo "(input: T, shape: Tidx) -> (output: T)"
            [ANY, "Tidx: {int32, int64} = int32"] => broadcast_to;
        Tile "(input: T, multiples: Tmultiples) -> (output: T)"
            [ANY, "Tmultiples: {int32, int64} = int32"] => tile;
        OneHot "(indices: TI, depth: int32, on_value: T, off_value: T) -> (output: T)"
            ["axis: int = -1; T: type; TI: {uint8, int8, int32, int64} = int64"] => one_hot;
    }
}

/// An input that lists sizes, none of which may be negative.
fn sizes(op: &Infer, input: usize) -> Result<Vec<Dim>> {
    let sizes = shaped_by(op, input)?;
    ensure!(
        sizes.iter().all(|size| size.value().is_none_or(|size| size >= 0)),
        "a size is negative"
    );
    Ok(sizes)
}

/// Sets the shape, and fills it with `pattern` over and over.
fn repeat(op: &mut Infer, dims: Vec<Dim>, pattern: Option<&[Dim]>) -> Result<()> {
    op.set_shape(0, dims)?;
    let count = known(followed_count(&op.outputs[0]))?;
    let values: Vec<Dim> = known(pattern)?.iter().copied().cycle().take(count).collect();
    ensure!(values.len() == count, "there are no elements to repeat");
    set_values(op, 0, &values)
}

fn like(op: &mut Infer, value: i64) -> Result<()> {
    repeat(op, known(op.dims(0))?.to_vec(), Some(&[value.into()]))
}

/// The first input's values, if repeating it along its axes only ever starts it over.
fn cyclic<'a>(op: &Infer<'a>) -> Option<&'a [Dim]> {
    op.inputs[0].values().filter(|_| op.dims(0).is_some_and(|dims| dims.len() <= 1))
}

fn broadcast_to(op: &mut Infer) -> Result<()> {
    let mut dims = sizes(op, 1)?;
    let input = op.dims(0).unwrap_or_default();
    ensure!(input.len() <= dims.len(), "cannot broadcast {input:?} to {dims:?}");
    for (dim, &from) in dims.iter_mut().rev().zip(input.iter().rev()) {
        if from.size().is_some_and(|size| size != 1) {
            *dim = merge(*dim, from)?;
        }
    }
    repeat(op, dims, cyclic(op))
}

fn tile(op: &mut Infer) -> Result<()> {
    let multiples = sizes(op, 1)?;
    let unknown = vec![Dim::UNKNOWN; multiples.len()];
    let input = op.dims(0).unwrap_or(&unknown);
    ensure!(input.len() == multiples.len(), "multiples must have {} entries", input.len());
    let dims = input.iter().zip(multiples).map(|(&dim, times)| op.combine(DimOp::Mul, dim, times));
    repeat(op, dims.collect(), cyclic(op))
}

fn one_hot(op: &mut Infer) -> Result<Vec<Dim>> {
    let mut dims = known(op.dims(0))?.to_vec();
    let depth = scalar(op, 1);
    ensure!(depth.value().is_none_or(|depth| depth >= 0), "the depth is negative");
    dims.insert(axis(op.attr("axis")?, dims.len() + 1)?, depth);
    Ok(dims)
}
