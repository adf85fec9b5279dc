//! `ops.h`: shape functions. A handle holds a copy of its shape, symbols and all.

use std::ffi::c_int;

use tenon_abi::{DType, Dim, Infer, MAX_RANK, PartialShape, Result, ensure, status};
use tenon_c_types::{StatusOut, TF_Status, Text, guard};

pub type ShapeFunction = extern "C" fn(&mut Infer, &mut TF_Status);

pub fn infer(function: ShapeFunction, op: &mut Infer) -> Result<()> {
    TF_Status::check(|status| function(op, status))
}

/// A pointer to a handle. One call may be given the same handle twice.
type ShapeHandle<'a> = &'a std::cell::RefCell<PartialShape>;
type OwnedShape = Box<std::cell::RefCell<PartialShape>>;

fn handle(shape: PartialShape) -> OwnedShape {
    Box::new(shape.into())
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewShapeHandle() -> OwnedShape {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteShapeHandle(_shape: Option<OwnedShape>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_NewDimensionHandle() -> Box<Dim> {
    Box::new(Dim::UNKNOWN)
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteDimensionHandle(_dim: Option<Box<Dim>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_DimensionHandleValueKnown(dim: &Dim) -> c_int {
    dim.value().is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DimensionHandleValue(dim: &Dim) -> i64 {
    dim.value().unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextNumInputs(op: &Infer) -> i64 {
    op.inputs.len() as i64
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextGetInput(
    op: &Infer,
    index: c_int,
    result: ShapeHandle,
    status: StatusOut,
) {
    result.replace(guard(status, || {
        let input = op.inputs.get(index as usize);
        Ok(input
            .ok_or_else(|| status!(InvalidArgument, "there is no input {index}"))?
            .shape
            .clone())
    }));
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextSetOutput(
    op: &mut Infer,
    index: c_int,
    shape: ShapeHandle,
    status: StatusOut,
) {
    guard(status, || {
        let output = op.outputs.get_mut(index as usize);
        let output =
            output.ok_or_else(|| status!(InvalidArgument, "there is no output {index}"))?;
        output.shape = shape.borrow().clone();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextSetUnknownShape(op: &mut Infer, status: StatusOut) {
    op.outputs.iter_mut().for_each(|output| output.shape = PartialShape::default());
    guard(status, || Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContext_GetAttrType(
    op: &Infer,
    name: Text,
    value: &mut DType,
    status: StatusOut,
) {
    *value = guard(status, || op.attr(name.to_str()?));
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextScalar(_: &Infer) -> OwnedShape {
    handle(PartialShape::of_rank(0))
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextVectorFromSize(_: &Infer, size: usize) -> OwnedShape {
    handle(PartialShape::from_iter([size]))
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextRank(_: &Infer, shape: ShapeHandle) -> i64 {
    shape.borrow().rank().map_or(-1, |rank| rank as i64)
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextRankKnown(_: &Infer, shape: ShapeHandle) -> c_int {
    shape.borrow().rank().is_some().into()
}

/// The shape, unless its rank is known and outside the bounds.
fn within(shape: ShapeHandle, least: i64, most: i64) -> Result<PartialShape> {
    let shape = shape.borrow().clone();
    let fits = shape.rank().is_none_or(|rank| (least..=most).contains(&(rank as i64)));
    ensure!(fits, "the shape {shape:?} must have a rank from {least} to {most}");
    Ok(shape)
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextWithRank(
    _: &Infer,
    shape: ShapeHandle,
    rank: i64,
    result: ShapeHandle,
    status: StatusOut,
) {
    result.replace(guard(status, || {
        ensure!((0..=MAX_RANK as i64).contains(&rank), "no tensor has rank {rank}");
        let shape = within(shape, rank, rank)?;
        Ok(if shape.rank().is_some() { shape } else { PartialShape::of_rank(rank as usize) })
    }));
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextWithRankAtLeast(
    _: &Infer,
    shape: ShapeHandle,
    rank: i64,
    result: ShapeHandle,
    status: StatusOut,
) {
    result.replace(guard(status, || within(shape, rank, MAX_RANK as i64)));
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextWithRankAtMost(
    _: &Infer,
    shape: ShapeHandle,
    rank: i64,
    result: ShapeHandle,
    status: StatusOut,
) {
    result.replace(guard(status, || within(shape, 0, rank)));
}

/// A position that counts from the end if it is negative.
fn position(index: i64, dims: &[Dim]) -> Option<usize> {
    usize::try_from(if index < 0 { index + dims.len() as i64 } else { index }).ok()
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextDim(
    _: &Infer,
    shape: ShapeHandle,
    axis: i64,
    result: &mut Dim,
) {
    let dim = shape.borrow().dims().and_then(|dims| dims.get(position(axis, dims)?).copied());
    *result = dim.unwrap_or(Dim::UNKNOWN);
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextSubshape(
    _: &Infer,
    shape: ShapeHandle,
    start: i64,
    end: i64,
    result: ShapeHandle,
    status: StatusOut,
) {
    result.replace(guard(status, || {
        let shape = shape.borrow();
        let Some(dims) = shape.dims() else { return Ok(PartialShape::default()) };
        let clamped = |index| position(index, dims).map(|position| position.min(dims.len()));
        let part = clamped(start).zip(clamped(end)).and_then(|(start, end)| dims.get(start..end));
        let outside = || status!(InvalidArgument, "{dims:?} has no axes from {start} to {end}");
        Ok(part.ok_or_else(outside)?.iter().copied().collect())
    }));
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeInferenceContextConcatenateShapes(
    _: &Infer,
    first: ShapeHandle,
    second: ShapeHandle,
    result: ShapeHandle,
    status: StatusOut,
) {
    result.replace(guard(status, || {
        let (first, second) = (first.borrow(), second.borrow());
        let both = first.dims().zip(second.dims());
        Ok(both
            .map(|(first, second)| first.iter().chain(second).copied().collect())
            .unwrap_or_default())
    }));
}
