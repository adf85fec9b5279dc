//! Joining tensors along an axis, and taking them apart.

use tenon_abi::{Call, PartialShape, Registrar, Result, Shape, Tensor, ensure};
use tenon_geometry::{View, axis};

use crate::args::{int_tensor, ints, plain, prepared, scalar_int, single_int, size, vector};
use crate::copy::{concat, narrow, read, stack};

pub fn register(registrar: &mut Registrar) {
    plain(registrar, "Concat", |call| {
        let [along] = call.take_inputs()?;
        let parts = call.take_rest();
        join(call, parts, &along)
    });
    plain(registrar, "ConcatV2", |call| {
        let inputs = call.take_rest();
        let (parts, along) = inputs.split_at(inputs.len() - 1);
        join(call, parts, &along[0])
    });
    prepared(registrar, "ParallelConcat", |node| node.attr("shape"), parallel_concat);
    plain(registrar, "ConcatOffset", concat_offset);
    prepared(
        registrar,
        "Pack",
        |node| node.attr("axis"),
        |call, &along| {
            let parts = call.take_rest();
            call.set_output(0, stack(&**call, parts, axis(along, parts[0].rank() + 1)?)?)
        },
    );
    prepared(registrar, "Unpack", |node| node.attr("axis"), unpack);
    plain(registrar, "Split", split);
    plain(registrar, "SplitV", split_v);
}

fn join(call: &mut Call, parts: &[Tensor], along: &Tensor) -> Result<()> {
    let along = axis(single_int("the axis", along)?, parts[0].rank())?;
    call.set_output(0, concat(&**call, parts, along)?)
}

fn parallel_concat(call: &mut Call, shape: &PartialShape) -> Result<()> {
    let rows = call.take_rest();
    let single = rows.iter().all(|row| row.shape().first() == Some(&1));
    ensure!(single, "the first dimension of every input must be 1");
    let y = concat(&**call, rows, 0)?;
    ensure!(shape.admits(y.shape()), "the inputs make {:?}, not {shape:?}", y.shape());
    call.set_output(0, y)
}

fn concat_offset(call: &mut Call) -> Result<()> {
    let [along] = call.take_inputs()?;
    let shapes = call.take_rest();
    let first = vector("a shape", &shapes[0])?;
    let along = axis(scalar_int("concat_dim", &along)?, first.len())?;
    let mut offset: i64 = 0;
    for (output, shape) in shapes.iter().enumerate() {
        let dims = vector("a shape", shape)?;
        let agrees = |axis| axis == along || dims[axis] == first[axis];
        let fits = dims.len() == first.len() && (0..dims.len()).all(agrees);
        ensure!(fits, "cannot join {first:?} and {dims:?} along axis {along}");
        let corner = (0..dims.len()).map(|axis| if axis == along { offset } else { 0 });
        call.set_output(output, int_tensor(call, shape.dtype(), shape.shape(), corner)?)?;
        offset = offset.saturating_add(dims[along]);
    }
    Ok(())
}

fn unpack(call: &mut Call, &along: &i64) -> Result<()> {
    let [x] = call.take_inputs()?;
    let (along, count) = (axis(along, x.rank())?, call.output_count());
    ensure!(x.shape()[along] == count, "axis {along} of {:?} is not of size {count}", x.shape());
    (0..count).try_for_each(|position| {
        let view = View::of(x.shape()).pick(along, position);
        call.set_output(position, read(&**call, &x, &view, &view.shape())?)
    })
}

fn split(call: &mut Call) -> Result<()> {
    let [along, x] = call.take_inputs()?;
    let along = axis(scalar_int("split_dim", &along)?, x.rank())?;
    let (total, count) = (x.shape()[along], call.output_count());
    ensure!(total % count == 0, "cannot split {total} evenly into {count} parts");
    cut(call, &x, along, std::iter::repeat_n(total / count, count))
}

fn split_v(call: &mut Call) -> Result<()> {
    let [x, sizes, along] = call.take_inputs()?;
    let along = axis(single_int("split_dim", &along)?, x.rank())?;
    let (total, count) = (x.shape()[along] as i64, call.output_count());
    ensure!(
        sizes.shape() == [count],
        "size_splits must be {count} numbers, not {:?}",
        sizes.shape()
    );
    let mut sizes = ints(&sizes)?;
    let fixed = sizes.iter().filter(|&&size| size != -1);
    let rest = fixed.fold(total, |rest, &size| rest.saturating_sub(size));
    let open = sizes.iter().position(|&size| size == -1);
    ensure!(
        rest == 0 || (rest > 0 && open.is_some()),
        "the sizes {sizes:?} do not add up to {total}"
    );
    if let Some(open) = open {
        sizes[open] = rest;
    }
    let sizes: Shape =
        sizes.iter().map(|&len| size("a part's size", len)).collect::<Result<_>>()?;
    cut(call, &x, along, sizes.iter().copied())
}

fn cut(
    call: &mut Call,
    x: &Tensor,
    along: usize,
    sizes: impl Iterator<Item = usize>,
) -> Result<()> {
    let mut start = 0;
    for (output, len) in sizes.enumerate() {
        call.set_output(output, narrow(&**call, x, along, start, len)?)?;
        start += len;
    }
    Ok(())
}
