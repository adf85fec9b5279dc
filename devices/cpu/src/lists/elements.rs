//! What lists and arrays have in common: element shapes, and tensors cut into elements or
//! made of them.

use tenon_abi::{Call, Context, DType, Dim, PartialShape, Result, Shape, Tensor, bail, ensure};

use crate::args::{int_tensor, ints, joined, resized, size, vector};
use crate::copy::{concat, stack};

/// An `element_shape` input: sizes with -1 for any, or the scalar -1 for any rank.
pub fn partial_shape(sizes: &Tensor) -> Result<PartialShape> {
    let values = ints(sizes)?;
    if sizes.rank() == 0 && values[0] == -1 {
        return Ok(PartialShape::default());
    }
    let valid = sizes.rank() == 1 && values.iter().all(|&size| size >= -1);
    ensure!(valid, "an element shape must be a vector of sizes, or -1, not {sizes:?}");
    Ok(values.iter().map(|&size| if size < 0 { Dim::UNKNOWN } else { size.into() }).collect())
}

/// All that two descriptions of one shape say.
pub fn merge(a: &PartialShape, b: &PartialShape) -> Result<PartialShape> {
    let (Some(ours), Some(theirs)) = (a.dims(), b.dims()) else {
        return Ok(if a.rank().is_some() { a } else { b }.clone());
    };
    let pairs = || ours.iter().zip(theirs);
    let agree = pairs().all(|(a, b)| a == b || a.size().is_none() || b.size().is_none());
    ensure!(ours.len() == theirs.len() && agree, "the element shapes {a:?} and {b:?} conflict");
    Ok(pairs().map(|(&a, &b)| if a.size().is_some() { a } else { b }).collect())
}

/// The shape of the zeros that stand for an element that was never set.
pub fn definite(shape: &PartialShape) -> Result<Shape> {
    let Some(known) = shape.known() else {
        bail!(
            InvalidArgument,
            "no element says what the rest of the shape {shape:?} is; give a full element_shape"
        );
    };
    Ok(known)
}

/// Changes the length, and refuses one that memory cannot hold.
pub fn resize<T: Default>(context: &dyn Context, items: &mut Vec<T>, len: usize) -> Result<()> {
    if len > items.capacity() {
        context.check_room(len.saturating_mul(size_of::<T>()))?;
    }
    if items.try_reserve(len.saturating_sub(items.len())).is_err() {
        bail!(ResourceExhausted, "a list of {len} elements is too large to allocate");
    }
    items.resize_with(len, T::default);
    Ok(())
}

fn first_axis(x: &Tensor) -> Result<(usize, &[usize])> {
    let Some((&count, rest)) = x.shape().split_first() else {
        bail!(InvalidArgument, "cannot cut a scalar into elements");
    };
    Ok((count, rest))
}

/// The slices of `x` along its first axis.
pub fn unstack(context: &dyn Context, x: &Tensor) -> Result<Vec<Tensor>> {
    let (count, shape) = first_axis(x)?;
    let mut rows = Vec::new();
    resize(context, &mut rows, count)?;
    for (index, row) in rows.iter_mut().enumerate() {
        *row = x.view(index * (x.len() / count), shape)?;
    }
    Ok(rows)
}

/// The slices of `x`, each with the index that it is meant for.
pub fn scattered(
    context: &dyn Context,
    x: &Tensor,
    indices: &Tensor,
) -> Result<Vec<(usize, Tensor)>> {
    let (indices, (count, _)) = (vector("indices", indices)?, first_axis(x)?);
    ensure!(indices.len() == count, "there are {} indices for {count} elements", indices.len());
    indices
        .iter()
        .zip(unstack(context, x)?)
        .map(|(&index, row)| Ok((size("an index", index)?, row)))
        .collect()
}

/// `x`, cut along its first axis into runs of these lengths.
pub fn split(x: &Tensor, lengths: &Tensor) -> Result<Vec<Tensor>> {
    let (lengths, (count, row)) = (vector("lengths", lengths)?, first_axis(x)?);
    let total = lengths
        .iter()
        .try_fold(0_usize, |total, &len| total.checked_add(usize::try_from(len).ok()?));
    ensure!(total == Some(count), "the lengths {lengths:?} do not add up to {count}");
    let (mut start, row_len) = (0, row.iter().product::<usize>());
    let run = |&len: &i64| {
        let run = x.view(start, &resized(x.shape(), 0, len as usize));
        start += len as usize * row_len;
        run
    };
    lengths.iter().map(run).collect()
}

/// Sets the first output to the elements, stacked.
pub fn set_stacked(
    call: &mut Call,
    dtype: DType,
    shape: &PartialShape,
    items: &[Tensor],
) -> Result<()> {
    let Some(first) = items.first() else {
        return call.set_output(0, call.allocate(dtype, &joined(&[&[0], &definite(shape)?]))?);
    };
    ensure!(shape.admits(first.shape()), "expected elements of {shape:?}, not {:?}", first.shape());
    call.set_output(0, stack(&**call, items, 0)?)
}

/// Sets the outputs to the elements, joined along their first axis, and to their lengths.
pub fn set_joined(
    call: &mut Call,
    dtype: DType,
    row: &PartialShape,
    items: &[Tensor],
) -> Result<()> {
    let lengths: Vec<i64> =
        items.iter().map(|item| Ok(first_axis(item)?.0 as i64)).collect::<Result<_>>()?;
    call.set_output(1, int_tensor(call, DType::I64, &[items.len()], lengths)?)?;
    let Some(first) = items.first() else { return set_stacked(call, dtype, row, &[]) };
    ensure!(row.admits(&first.shape()[1..]), "expected rows of {row:?} in {:?}", first.shape());
    call.set_output(0, concat(&**call, items, 0)?)
}
