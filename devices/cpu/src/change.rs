//! Changing a tensor's elements by another's.

use tenon_abi::{
    Complex32, Complex64, Context, DType, Element, Result, Tensor, bail, bf16, ensure, f16,
};

use crate::cell::{Cell, NOWHERE, for_cells, task_len};

/// How an update meets the element that is there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Update,
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
}

/// Changes blocks of `target`, at these positions and in this order, by the blocks of `updates`.
pub fn change_blocks(
    target: &mut Tensor,
    positions: &[usize],
    change: Change,
    updates: &Tensor,
) -> Result<()> {
    if updates.is_empty() {
        return Ok(());
    }
    let block = updates.len() / positions.len();
    match change {
        Change::Update => for_cells!(target.dtype(), put_cells)(target, positions, block, updates),
        _ => arithmetic(None, target, positions, block, change, updates),
    }
}

/// Changes every element of `target` by the same element of `updates`.
pub fn change_all(
    context: &dyn Context,
    target: &mut Tensor,
    change: Change,
    updates: &Tensor,
) -> Result<()> {
    let (ours, theirs) = (target.shape(), updates.shape());
    ensure!(ours == theirs, "an update of shape {theirs:?} does not fit {ours:?}");
    arithmetic(Some(context), target, &[], 0, change, updates)
}

#[inline]
fn each_pair<T>(
    target: &mut [T],
    positions: &[usize],
    block: usize,
    updates: &[T],
    change: impl Fn(&mut T, &T),
) {
    for (&position, updates) in positions.iter().zip(updates.chunks_exact(block)) {
        if position != NOWHERE {
            let cells = target[position * block..][..block].iter_mut();
            cells.zip(updates).for_each(|(cell, update)| change(cell, update));
        }
    }
}

fn put_cells<C: Cell>(
    target: &mut Tensor,
    positions: &[usize],
    block: usize,
    updates: &Tensor,
) -> Result<()> {
    each_pair(C::of_mut(target)?, positions, block, C::of(updates)?, C::clone_from);
    Ok(())
}

trait Changeable: Element {
    fn change(
        target: &mut [Self],
        positions: &[usize],
        block: usize,
        change: Change,
        updates: &[Self],
    ) -> Result<()>;
}

macro_rules! changeable {
    ($($type:ty),* => $rules:tt) => {$(changeable!(@one $type $rules);)*};
    (@one $type:ty {$($change:ident: $rule:expr),*}) => {
        impl Changeable for $type {
            fn change(target: &mut [Self], positions: &[usize], block: usize, change: Change, updates: &[Self]) -> Result<()> {
                ensure!(change != Change::Div || !updates.contains(&Self::default()), "cannot divide by zero");
                match change {
                    $(Change::$change => {
                        let rule: fn(Self, Self) -> Self = $rule;
                        each_pair(target, positions, block, updates, |a, b| *a = rule(*a, *b))
                    })*
                    _ => bail!(InvalidArgument, "{change:?} is not defined for {}", Self::DTYPE),
                }
                Ok(())
            }
        }
    };
}

changeable!(i8, i16, i32, i64, u8, u16, u32, u64 => {
    Add: Self::wrapping_add, Sub: Self::wrapping_sub, Mul: Self::wrapping_mul, Div: Self::wrapping_div, Min: Self::min, Max: Self::max
});
changeable!(f16, bf16, f32, f64 => {
    Add: |a, b| a + b, Sub: |a, b| a - b, Mul: |a, b| a * b, Div: |a, b| a / b, Min: |a, b| if b < a { b } else { a }, Max: |a, b| if b > a { b } else { a }
});
changeable!(Complex32, Complex64 => { Add: |a, b| a + b, Sub: |a, b| a - b, Mul: |a, b| a * b, Div: |a, b| a / b });
changeable!(bool => { Add: |a, b| a | b, Sub: |a, b| a ^ b, Min: |a, b| a & b, Max: |a, b| a | b });

fn arithmetic(
    context: Option<&dyn Context>,
    target: &mut Tensor,
    positions: &[usize],
    block: usize,
    change: Change,
    updates: &Tensor,
) -> Result<()> {
    macro_rules! run {
        ($($type:ty),*) => {$(
            if target.dtype() == <$type>::DTYPE {
                let (target, updates) = (target.as_mut_slice::<$type>()?, updates.as_slice()?);
                return match context {
                    None => <$type>::change(target, positions, block, change, updates),
                    Some(context) => context.parallel_chunks(target, task_len::<$type>(), |start, chunk| {
                        <$type>::change(chunk, &[0], chunk.len(), change, &updates[start..])
                    }),
                };
            }
        )*};
    }
    run!(f32, f64, i32, i64, f16, bf16, i8, i16, u8, u16, u32, u64, Complex32, Complex64, bool);
    let dtype: DType = target.dtype();
    bail!(InvalidArgument, "{change:?} is not defined for {dtype}")
}
