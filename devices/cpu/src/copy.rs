//! Tensors made of another's elements, whatever their type.

use tenon_abi::{Context, Result, Shape, Tensor, ensure};
use tenon_geometry::View;

use crate::args::{joined, resized};
use crate::strided::{copy, join_rows};

/// The elements of a view under some shape. They are shared, not copied, if they are contiguous.
pub fn read(context: &dyn Context, x: &Tensor, view: &View, shape: &[usize]) -> Result<Tensor> {
    if Shape::count(shape)? == 0 {
        return context.allocate(x.dtype(), shape);
    }
    if view.is_contiguous() {
        return x.view(view.offset, shape);
    }
    let mut y = context.allocate(x.dtype(), shape)?;
    copy(context, (&mut y, &View::of(&view.shape())), (x, view))?;
    Ok(y)
}

/// Writes all of `x`, in order, to a view with as many elements.
pub fn write(context: &dyn Context, target: &mut Tensor, view: &View, x: &Tensor) -> Result<()> {
    copy(context, (target, view), (x, &View::of(&view.shape())))
}

/// Writes the first element of `value` all over a view.
pub fn fill(context: &dyn Context, target: &mut Tensor, view: &View, value: &Tensor) -> Result<()> {
    let mut everywhere = View { offset: 0, ..view.clone() };
    everywhere.axes.iter_mut().for_each(|axis| axis.stride = 0);
    copy(context, (target, view), (value, &everywhere))
}

/// A tensor whose every element is the first of `value`.
pub fn filled(context: &dyn Context, shape: &[usize], value: &Tensor) -> Result<Tensor> {
    let mut y = context.allocate(value.dtype(), shape)?;
    fill(context, &mut y, &View::of(shape), value)?;
    Ok(y)
}

/// `x` with its axes in this order, which must name each once.
pub fn transpose(context: &dyn Context, x: &Tensor, order: &[usize]) -> Result<Tensor> {
    let view = View::of(x.shape()).permute(order);
    read(context, x, &view, &view.shape())
}

/// `x`, repeated to fill `shape`.
pub fn broadcast_to(context: &dyn Context, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    read(context, x, &View::broadcast(x.shape(), shape)?, shape)
}

/// So many positions of `x` along an axis, which must be in range.
pub fn narrow(
    context: &dyn Context,
    x: &Tensor,
    axis: usize,
    start: usize,
    len: usize,
) -> Result<Tensor> {
    read(context, x, &View::of(x.shape()).narrow(axis, start, len), &resized(x.shape(), axis, len))
}

/// One or more tensors, joined along an axis that the first has.
pub fn concat(context: &dyn Context, parts: &[Tensor], axis: usize) -> Result<Tensor> {
    let first = parts[0].shape();
    let mut total: usize = 0;
    for part in parts {
        let shape = part.shape();
        let fits = shape.len() == first.len() && *resized(shape, axis, first[axis]) == *first;
        ensure!(fits, "cannot join {first:?} and {shape:?} along axis {axis}");
        total = total.saturating_add(shape[axis]);
    }
    interleave(context, parts, &resized(first, axis, total), axis)
}

/// One or more tensors of one shape, joined along a new axis.
pub fn stack(context: &dyn Context, parts: &[Tensor], axis: usize) -> Result<Tensor> {
    let first = parts[0].shape();
    for part in parts {
        ensure!(part.shape() == first, "cannot stack {first:?} and {:?}", part.shape());
    }
    interleave(context, parts, &joined(&[&first[..axis], &[parts.len()], &first[axis..]]), axis)
}

/// A tensor in which each row, from `axis` inward, is the same row of every part in turn.
fn interleave(
    context: &dyn Context,
    parts: &[Tensor],
    shape: &[usize],
    axis: usize,
) -> Result<Tensor> {
    let mut y = context.allocate(parts[0].dtype(), shape)?;
    if !y.is_empty() {
        join_rows(context, &mut y, parts, shape[..axis].iter().product())?;
    }
    Ok(y)
}

/// `x` with so many copies of `value` before and after it along each axis.
pub fn pad(
    context: &dyn Context,
    x: &Tensor,
    margins: &[[usize; 2]],
    value: &Tensor,
) -> Result<Tensor> {
    let grown = |(&len, [before, after]): (&usize, &[usize; 2])| {
        len.saturating_add(*before).saturating_add(*after)
    };
    let shape: Shape = x.shape().iter().zip(margins).map(grown).collect();
    if *shape == *x.shape() {
        return Ok(x.clone());
    }
    let mut y = context.allocate(x.dtype(), &shape)?;
    let mut inside = View::of(&shape);
    for (axis, (&len, &[before, after])) in x.shape().iter().zip(margins).enumerate() {
        fill(context, &mut y, &inside.clone().narrow(axis, 0, before), value)?;
        fill(context, &mut y, &inside.clone().narrow(axis, before + len, after), value)?;
        inside = inside.narrow(axis, before, len);
    }
    write(context, &mut y, &inside, x)?;
    Ok(y)
}
