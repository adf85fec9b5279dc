//! Arithmetic on dimensions that may be symbols, for every family's shape functions.

use tenon_abi::{Dim, DimOp, Infer, Result, bail, ensure};
use tenon_geometry::{Padding, Slide};

/// The better known of two dimensions that are equal in every run that succeeds.
pub fn merge(a: Dim, b: Dim) -> Result<Dim> {
    match (a.value(), b.value()) {
        (Some(a), Some(b)) if a != b => bail!(InvalidArgument, "{a} and {b} must be equal"),
        (None, Some(_)) => Ok(b),
        _ => Ok(if a == Dim::UNKNOWN { b } else { a }),
    }
}

/// [`merge`] for each dimension of two shapes.
pub fn merge_all(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    ensure!(a.len() == b.len(), "the shapes {a:?} and {b:?} must be equal");
    a.iter().zip(b).map(|(&a, &b)| merge(a, b)).collect()
}

/// The shape that two shapes broadcast to.
pub fn broadcast(op: &Infer, a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut dims = long.to_vec();
    for (dim, &other) in dims.iter_mut().rev().zip(short.iter().rev()) {
        *dim = match (dim.value(), other.value()) {
            (Some(1), _) => other,
            (_, Some(1)) => *dim,
            (None, None) if *dim != other => op.combine(DimOp::Broadcast, *dim, other),
            _ => merge(*dim, other)?,
        };
    }
    Ok(dims)
}

/// The dimensions of an input that must have rank `N`, even if nothing is known of it.
pub fn ranked<const N: usize>(op: &Infer, input: usize) -> Result<[Dim; N]> {
    let Some(dims) = op.dims(input) else { return Ok([Dim::UNKNOWN; N]) };
    ensure!(dims.len() == N, "input {input} must have rank {N}, but its shape is {dims:?}");
    Ok(std::array::from_fn(|axis| dims[axis]))
}

/// The number of elements in a shape.
pub fn product(op: &Infer, dims: &[Dim]) -> Dim {
    dims.iter().fold(Dim::from(1_i64), |product, &dim| op.combine(DimOp::Mul, product, dim))
}

/// The value of an integer input with one element.
pub fn scalar(op: &Infer, input: usize) -> Dim {
    match op.inputs[input].values() {
        Some(&[value]) => value,
        _ => Dim::UNKNOWN,
    }
}

/// The shape that an integer vector spells, if at least its length is known.
pub fn spelled(op: &Infer, input: usize) -> Option<Vec<Dim>> {
    if let Some(values) = op.inputs[input].values() {
        return Some(values.to_vec());
    }
    let &[length] = op.dims(input)? else { return None };
    length.size().filter(|&rank| rank <= tenon_abi::MAX_RANK).map(|rank| vec![Dim::UNKNOWN; rank])
}

/// How many windows of `taps` taps fit along an axis of size `input`.
pub fn window_count(op: &Infer, slide: Slide, input: Dim, taps: Dim) -> Result<Dim> {
    let stride = slide.stride as i64;
    let extra = match (slide.padding, input.size(), taps.size()) {
        (_, Some(input), Some(taps)) => return Ok(slide.over(input, taps)?.output.into()),
        (Padding::Same, ..) => stride - 1,
        (Padding::Fixed(..), _, None) => return Ok(Dim::UNKNOWN),
        (Padding::Fixed(before, after), _, Some(taps)) => {
            let reach = (taps as i64 - 1).saturating_mul(slide.dilation as i64).saturating_add(1);
            ((before + after) as i64 + stride).saturating_sub(reach)
        }
    };
    let padded = if extra == 0 { input } else { op.combine(DimOp::Add, input, extra) };
    Ok(if stride == 1 { padded } else { op.combine(DimOp::FloorDiv, padded, stride) })
}
