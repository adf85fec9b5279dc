//! Frees containers that hold containers without recursion, since a loop can nest them at will.

use std::cell::Cell;

use tenon_abi::{DType, Tensor};

thread_local! {
    /// What is left to free, while this thread is freeing.
    static PENDING: Cell<Option<Vec<Tensor>>> = const { Cell::new(None) };
}

/// Drops what a container held.
pub fn release(held: impl Iterator<Item = Tensor>) {
    let handles = held.filter(|x| matches!(x.dtype(), DType::VARIANT | DType::RESOURCE));
    let Ok(mut pending) = PENDING.try_with(Cell::take) else { return };
    let is_outermost = pending.is_none();
    pending.get_or_insert_default().extend(handles);
    PENDING.set(pending);
    while is_outermost
        && let Some(mut pending) = PENDING.take()
        && let Some(next) = pending.pop()
    {
        PENDING.set(Some(pending));
        drop(next);
    }
}
