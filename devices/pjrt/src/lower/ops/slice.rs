//! Slices and splits. A position may be left until the run, so that a loop can index by its counter.

use tenon_abi::{DType, Node, Result, TensorInfo, ensure};
use tenon_geometry::{SliceMasks, Subscript, View, slice_position, slice_range};

use crate::hlo::Value;
use crate::lower::Op;
use crate::lower::op::not_known;
use crate::lower::rules::Lower::{Many, One};
use crate::lower::rules::Rules;

pub fn register(rules: &mut Rules) {
    rules.add(
        "Slice",
        One(slice).knowing(&[1, 2]).sparing(|_, inputs| {
            let has_sizes = inputs[2]
                .values()
                .is_some_and(|sizes| sizes.iter().all(|size| size.size().is_some()));
            if has_sizes { &[1] } else { &[] }
        }),
    );
    rules.add("StridedSlice", One(strided_slice).knowing(&[1, 2, 3]).sparing(unread_bounds));
    rules.add("StridedSliceGrad", One(strided_slice_gradient).knowing(&[0, 1, 2, 3]));
    rules.add("Split", Many(|op| split(op, op[1], op.int(0)?)).knowing(&[0]));
    rules.add("SplitV", Many(|op| split(op, op[0], op.lone_int(2)?)).knowing(&[1, 2]));
    rules.add(
        "Unpack",
        Many(|op| {
            let axis = tenon_geometry::axis(op.attr("axis")?, op[0].rank())?;
            Ok((0..op[0].shape()[axis]).map(|position| op[0].pick(axis, position)).collect())
        }),
    );
}

fn slice<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (x, shape) = (op[0], op[0].shape());
    if let Ok(begin) = op.ints(1) {
        let sizes = View::slice(&shape, &begin, &op.ints(2)?)?.shape();
        let ranges = begin.iter().zip(&*sizes).map(|(&start, &size)| [start as usize, size, 1]);
        return Ok(x.slice(&Vec::from_iter(ranges)));
    }
    let sizes = op.sizes(2)?;
    View::slice(&shape, &vec![0; op.dims::<1>(1)?[0]], &op.ints(2)?)?;
    let start = |axis: usize| {
        let start = op[1].pick(0, axis);
        op.require_below("the start", start, shape[axis] - sizes[axis] + 1);
        start
    };
    Ok(x.block(&Vec::from_iter((0..shape.len()).map(start)), &sizes))
}

/// If every entry is one position or has no bounds, the result's shape does not depend on them.
fn unread_bounds(node: &Node, inputs: &[&TensorInfo]) -> &'static [usize] {
    let is_unbounded = || {
        let (masks, count) =
            (SliceMasks::of(node).ok()?, inputs[1].shape.known()?.first().copied()?);
        // Any rank that is large enough gives the same entries.
        let mut subscripts = masks.subscripts(count, count).ok()?;
        Some(subscripts.all(|subscript| match subscript {
            Subscript::Range(entry) => masks.bounds(entry, (), ()) == (None, None),
            _ => true,
        }))
    };
    if is_unbounded() == Some(true) { &[1, 2] } else { &[] }
}

/// What a strided slice keeps of each axis, as [`Value::slice`] takes it, and the axes that it
/// walks backward. Positions that are not known yet count as zero, and are listed by axis and entry.
#[derive(Default)]
struct Cut {
    ranges: Vec<[usize; 3]>,
    reversed: Vec<usize>,
    pending: Vec<(usize, usize)>,
    shape: Vec<usize>,
}

impl Cut {
    fn new(op: &Op, shape: &[usize]) -> Result<Self> {
        let (masks, strides) = (SliceMasks::of(&op.node)?, op.ints(3)?);
        let (begin, end) = (op.ints(1).ok(), op.ints(2).ok());
        let is_even = (1..4).all(|input| *op[input].shape() == [strides.len()]);
        ensure!(is_even, "begin, end and strides must be vectors of one length");
        let mut cut = Self::default();
        for subscript in masks.subscripts(strides.len(), shape.len())? {
            let axis = cut.ranges.len();
            let range = match (subscript, &begin) {
                (Subscript::NewAxis, _) => {
                    cut.shape.push(1);
                    continue;
                }
                (Subscript::Whole, _) => [0, shape[axis], 1],
                (Subscript::Position(entry), Some(begin)) => {
                    [slice_position(begin[entry], strides[entry], shape[axis])?, 1, 1]
                }
                (Subscript::Position(entry), None) => {
                    slice_position(0, strides[entry], shape[axis])?;
                    cut.pending.push((axis, entry));
                    [0, 1, 1]
                }
                (Subscript::Range(entry), _) => {
                    let read = |bounds: &Option<Vec<i64>>| {
                        bounds.as_ref().map(|bounds| bounds[entry]).ok_or_else(not_known)
                    };
                    let (first, last) = masks.bounds(entry, read(&begin), read(&end));
                    let (stride, bounds) =
                        (strides[entry], (first.transpose()?, last.transpose()?));
                    let (start, count) = slice_range(bounds, stride, shape[axis])?;
                    let step = if count > 1 { stride.unsigned_abs() as usize } else { 1 };
                    if stride < 0 && count > 1 {
                        cut.reversed.push(axis);
                        [start - (count - 1) * step, count, step]
                    } else {
                        [start, count, step]
                    }
                }
            };
            cut.ranges.push(range);
            cut.shape.extend((!matches!(subscript, Subscript::Position(_))).then_some(range[1]));
        }
        Ok(cut)
    }
}

fn strided_slice<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let cut = Cut::new(op, &op[0].shape())?;
    let mut x = op[0];
    if !cut.pending.is_empty() {
        let (mut starts, mut sizes) =
            (vec![op.program.scalar(DType::I64, 0.0); x.rank()], x.shape());
        for &(axis, entry) in &cut.pending {
            let (index, size) = (op[1].pick(0, entry).convert(DType::I64), sizes[axis] as i64);
            op.require_within("the index", index, [-size, size]);
            (starts[axis], sizes[axis]) = (index.lt(0.0).select(index + size as f64, index), 1);
        }
        x = x.block(&starts, &sizes);
    }
    Ok(x.slice(&cut.ranges).reverse(&cut.reversed).reshape(&cut.shape))
}

fn strided_slice_gradient<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (shape, dy) = (op.shape()?, op[4]);
    let cut = Cut::new(op, &shape)?;
    ensure!(*dy.shape() == *cut.shape, "the gradient must have the shape {:?}", cut.shape);
    if dy.len() == 0 {
        return Ok(op.program.zeros(dy.dtype(), &shape));
    }
    let counts: Vec<usize> = cut.ranges.iter().map(|range| range[1]).collect();
    let gaps = |(&[start, count, step], &size): (&[usize; 3], &usize)| {
        [start, size - start - (count - 1) * step - 1, step - 1].map(|gap| gap as i64)
    };
    let gaps: Vec<_> = cut.ranges.iter().zip(&*shape).map(gaps).collect();
    Ok(dy.reshape(&counts).reverse(&cut.reversed).pad(dy.like(0.0), &gaps))
}

fn split<'p>(op: &Op<'p>, x: Value<'p>, axis: i64) -> Result<Vec<Value<'p>>> {
    let (axis, mut start) = (tenon_geometry::axis(axis, x.rank())?, 0);
    let part = |output: &TensorInfo| {
        let size = output.shape.known().ok_or_else(not_known)?[axis];
        start += size;
        Ok(x.narrow(axis, start - size, size))
    };
    op.outputs.iter().map(part).collect()
}
