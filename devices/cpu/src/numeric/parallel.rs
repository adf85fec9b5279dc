//! Filling a tensor row by row, on as many threads as the work deserves.

use tenon_abi::{Element, Result, Tensor};

use super::Cx;

/// A task is worth handing to another thread when it costs about as much as so many additions.
pub const TASK_COST: usize = 32 * 1024;

/// A new tensor, every element of which `fill` must write. It is not called for an empty one.
pub fn filled<T: Element>(
    cx: &Cx,
    shape: &[usize],
    fill: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<Tensor> {
    let mut tensor = cx.allocate(T::DTYPE, shape)?;
    if !tensor.is_empty() {
        fill(tensor.as_mut_slice()?)?;
    }
    Ok(tensor)
}

/// What `entry` gives for each index below `len`, which an input may have set.
pub fn tabulate<T>(cx: &Cx, len: usize, entry: impl FnMut(usize) -> T) -> Result<Vec<T>> {
    let mut entries = cx.vec_for(len)?;
    entries.extend((0..len).map(entry));
    Ok(entries)
}

type Blocks<'a, T> = dyn Fn(usize, &mut [T]) -> Result<()> + Sync + 'a;

/// Runs `body(first_row, rows)` over blocks of whole rows, each row costing `cost` additions.
pub fn in_blocks<T: Send>(
    cx: &Cx,
    items: &mut [T],
    width: usize,
    cost: usize,
    body: &Blocks<T>,
) -> Result<()> {
    let block = TASK_COST.div_ceil(cost.max(1)).saturating_mul(width);
    cx.parallel_chunks(items, block, |start, rows| body(start / width, rows))
}

/// Runs `body(index, row)` for each row, as [`in_blocks`] divides them.
pub fn by_rows<T: Send>(
    cx: &Cx,
    items: &mut [T],
    width: usize,
    cost: usize,
    body: impl Fn(usize, &mut [T]) + Sync,
) -> Result<()> {
    in_blocks(cx, items, width, cost, &|first, rows| {
        for (index, row) in rows.chunks_mut(width).enumerate() {
            body(first + index, row);
        }
        Ok(())
    })
}

/// A new tensor, [`filled`] [`by_rows`].
pub fn rows<T: Element>(
    cx: &Cx,
    shape: &[usize],
    width: usize,
    cost: usize,
    body: impl Fn(usize, &mut [T]) + Sync,
) -> Result<Tensor> {
    filled(cx, shape, |items| by_rows(cx, items, width, cost, body))
}
