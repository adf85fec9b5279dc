//! Choosing each element from one of two tensors.

use tenon_abi::{Call, Context, Registrar, Result, Shape, Tensor, ensure};
use tenon_geometry::broadcast;

use crate::args::plain;
use crate::cell::{Cell, for_cells, task_len};
use crate::copy::broadcast_to;

pub fn register(registrar: &mut Registrar) {
    plain(registrar, "Select", |call| {
        let [mut condition, then, otherwise] = call.take_inputs()?;
        let shape = Shape::from(then.shape());
        ensure!(
            *shape == *otherwise.shape(),
            "the shapes {shape:?} and {:?} differ",
            otherwise.shape()
        );
        if condition.rank() == 0 {
            return call.set_output(0, if *condition.item()? { then } else { otherwise });
        }
        let by_row = condition.rank() == 1 && shape.starts_with(condition.shape());
        let fits = by_row || *shape == *condition.shape();
        ensure!(fits, "a condition of shape {:?} cannot choose in {shape:?}", condition.shape());
        if by_row {
            let column = (0..shape.len()).map(|axis| if axis == 0 { shape[0] } else { 1 });
            condition = condition.reshaped(&column.collect::<Shape>())?;
        }
        select(call, [condition, then, otherwise], &shape)
    });
    plain(registrar, "SelectV2", |call| {
        let [condition, then, otherwise] = call.take_inputs()?;
        let shape = broadcast(condition.shape(), &broadcast(then.shape(), otherwise.shape())?)?;
        select(call, [condition, then, otherwise], &shape)
    });
}

fn select(
    call: &mut Call,
    [condition, then, otherwise]: [Tensor; 3],
    shape: &[usize],
) -> Result<()> {
    let context = &**call;
    // A recurrent layer's mask is mostly all true.
    let flags = condition.bytes()?;
    if flags.iter().all(|&flag| flag == flags[0]) {
        let chosen = if flags.first() == Some(&0) { otherwise } else { then };
        return call.set_output(0, broadcast_to(context, &chosen, shape)?);
    }
    let condition = broadcast_to(context, &condition, shape)?;
    let spread = |x: Tensor| if x.len() == 1 { Ok(x) } else { broadcast_to(context, &x, shape) };
    let mut y = context.allocate(then.dtype(), shape)?;
    let choices = [spread(then)?, spread(otherwise)?];
    for_cells!(y.dtype(), select_cells)(context, &mut y, condition.bytes()?, &choices)?;
    call.set_output(0, y)
}

/// Each choice is as long as the flags, or is one element.
fn select_cells<C: Cell>(
    context: &dyn Context,
    y: &mut Tensor,
    flags: &[u8],
    choices: &[Tensor; 2],
) -> Result<()> {
    #[inline]
    fn choose<'a, C: Cell + 'a>(
        cells: &mut [C],
        flags: &[u8],
        pairs: impl Iterator<Item = (&'a C, &'a C)>,
    ) {
        for ((cell, &flag), (then, otherwise)) in cells.iter_mut().zip(flags).zip(pairs) {
            cell.clone_from(std::hint::select_unpredictable(flag != 0, then, otherwise));
        }
    }
    let (then, otherwise) = (C::of(&choices[0])?, C::of(&choices[1])?);
    context.parallel_chunks(C::of_mut(y)?, task_len::<C>(), |start, cells| {
        let flags = &flags[start..];
        match (then, otherwise) {
            ([then], [otherwise]) => choose(cells, flags, flags.iter().map(|_| (then, otherwise))),
            ([then], _) => {
                choose(cells, flags, otherwise[start..].iter().map(|other| (then, other)))
            }
            (_, [other]) => choose(cells, flags, then[start..].iter().map(|then| (then, other))),
            _ => choose(cells, flags, then[start..].iter().zip(&otherwise[start..])),
        }
        Ok(())
    })
}
