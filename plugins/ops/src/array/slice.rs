//! Slices.

use tenon_abi::{Dim, DimOp, Infer, Registrar, Result, ensure};
use tenon_geometry::{SliceMasks, Subscript, slice_position, slice_range};

use crate::define::{define, unchanged};
use crate::dims::spelled;
use crate::rules::{known, set_values, shaped_by};

/// The attributes of every strided slice.
pub const MASKS: &str = "begin_mask: int = 0; end_mask: int = 0; ellipsis_mask: int = 0; \
                         new_axis_mask: int = 0; shrink_axis_mask: int = 0";

const INDEXED: &str = "T: type; Index: {int32, int64}";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        Slice "(input: T, begin: Index, size: Index) -> (output: T)" [INDEXED] => slice;
        StridedSlice "(input: T, begin: Index, end: Index, strides: Index) -> (output: T)"
            ["T: type; Index: {int16, int32, int64}", MASKS] => strided_slice;
        StridedSliceGrad
            "(shape: Index, begin: Index, end: Index, strides: Index, dy: T) -> (output: T)"
            [INDEXED, MASKS] => |op| shaped_by(op, 0);
        TensorStridedSliceUpdate
            "(input: T, begin: Index, end: Index, strides: Index, value: T) -> (output: T)"
            [INDEXED, MASKS] => unchanged;
    }
}

fn slice(op: &mut Infer) -> Result<()> {
    let vectors = [op.dims(0).map(<[Dim]>::to_vec), spelled(op, 1), spelled(op, 2)];
    let rank = known(vectors.iter().flatten().next())?.len();
    let [input, begin, size] = vectors.map(|dims| dims.unwrap_or_else(|| vec![Dim::UNKNOWN; rank]));
    ensure!(begin.len() == rank && size.len() == rank, "begin and size must have {rank} entries");
    let mut dims = Vec::new();
    for ((&dim, &begin), &size) in input.iter().zip(&begin).zip(&size) {
        let length = match size.value() {
            Some(-1) => op.combine(DimOp::Sub, dim, begin),
            // It might be -1.
            None if !op.is_size(size) => Dim::UNKNOWN,
            _ => size,
        };
        let [first, count] = [begin, length].map(|dim| dim.value().unwrap_or(0));
        let fits = dim.value().is_none_or(|dim| first.saturating_add(count) <= dim);
        ensure!(first >= 0 && count >= 0 && fits, "the slice lies outside {input:?}");
        dims.push(length);
    }
    op.set_shape(0, dims.iter().copied())?;
    let (&[begin], &[length]) = (&begin[..], &dims[..]) else { return Ok(()) };
    let (begin, length) = known(begin.size().zip(length.size()))?;
    let values = known(op.inputs[0].values())?;
    set_values(op, 0, known(values.get(begin..begin.saturating_add(length)))?)
}

fn strided_slice(op: &mut Infer) -> Result<()> {
    let input = known(op.dims(0))?;
    let [begin, end, strides] = [1, 2, 3].map(|index| shaped_by(op, index));
    let (begin, end, strides) = (begin?, end?, strides?);
    ensure!(begin.len() == end.len() && end.len() == strides.len(), "the bounds differ in length");
    let masks = SliceMasks::of(op.node)?;

    let mut dims = Vec::new();
    // The positions kept along the last axis, where they are known: first, count and stride.
    let mut kept = None;
    let mut axes = input.iter();
    for subscript in masks.subscripts(begin.len(), input.len())? {
        if subscript == Subscript::NewAxis {
            dims.push(1_i64.into());
            continue;
        }
        let dim = *known(axes.next())?;
        kept = None;
        match subscript {
            Subscript::Position(entry) => {
                let numbers = (begin[entry].value(), strides[entry].value(), dim.size());
                if let (Some(index), Some(stride), Some(size)) = numbers {
                    kept = Some((slice_position(index, stride, size)?, 1, 1));
                }
            }
            Subscript::Range(entry) => {
                let bounds = masks.bounds(entry, begin[entry], end[entry]);
                let stride = strides[entry].value();
                if let (Some(bounds), Some(stride), Some(size)) =
                    (numbers(bounds), stride, dim.size())
                {
                    let (first, count) = slice_range(bounds, stride, size)?;
                    kept = Some((first, count, stride));
                }
                dims.push(
                    kept.map_or_else(|| length(op, bounds, stride, dim), |kept| kept.1.into()),
                );
            }
            Subscript::Whole | Subscript::NewAxis => {
                kept = dim.size().map(|size| (0, size, 1));
                dims.push(dim);
            }
        }
    }
    op.set_shape(0, dims)?;

    let values = known(op.inputs[0].values())?;
    let kept: Vec<Dim> = match (input, kept) {
        ([], _) => values.to_vec(),
        ([_], Some((first, count, stride))) => {
            (0..count as i64).map(|step| values[(first as i64 + step * stride) as usize]).collect()
        }
        _ => return Ok(()),
    };
    set_values(op, 0, &kept)
}

type Bounds<T> = (Option<T>, Option<T>);

fn numbers((begin, end): Bounds<Dim>) -> Option<Bounds<i64>> {
    let number = |bound: Option<Dim>| bound.map_or(Some(None), |bound| bound.value().map(Some));
    Some((number(begin)?, number(end)?))
}

/// The length of a range with a symbol in it, which is known only if it spans the axis.
fn length(op: &Infer, (begin, end): Bounds<Dim>, stride: Option<i64>, dim: Dim) -> Dim {
    let from_start = begin.is_none_or(|begin| begin.value() == Some(0));
    let to_end = end.is_none_or(|end| end == dim);
    match stride {
        Some(1) if from_start && to_end => dim,
        Some(-1) if begin.is_none() && end.is_none() => dim,
        Some(stride @ 2..) if from_start && to_end => {
            op.combine(DimOp::FloorDiv, op.combine(DimOp::Add, dim, stride - 1), stride)
        }
        _ => Dim::UNKNOWN,
    }
}
