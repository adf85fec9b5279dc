//! Ops that only move elements. Each is one or a few copies between strided views.

use tenon_abi::{Context, KernelDef, Prepare, Registrar, Result, Tensor, ensure, status};
use tenon_geometry::{SliceMasks, View, axis};

use super::formula::{clear, copy};
use super::{Compute, MOVABLE, add, dims, distinct_axes, int, ints, single, sizes, untyped};
use crate::launch::Operand;

/// The view of its first input that an op's result is, given all the inputs.
type Selection = fn(&[usize], &[Tensor]) -> Result<View>;

const SELECTIONS: [(&str, &[&str], Selection); 4] = [
    ("Transpose", &["perm"], |shape, inputs| {
        let order = distinct_axes(&ints("perm", &inputs[1])?, shape.len())?;
        ensure!(order.len() == shape.len(), "perm {order:?} must name every axis of {shape:?}");
        Ok(View::of(shape).permute(&order))
    }),
    ("Slice", &["begin", "size"], |shape, inputs| {
        View::slice(shape, &ints("begin", &inputs[1])?, &ints("size", &inputs[2])?)
    }),
    ("ReverseV2", &["axis"], |shape, inputs| {
        let axes = distinct_axes(&ints("axis", &inputs[1])?, shape.len())?;
        Ok(axes.into_iter().fold(View::of(shape), View::reverse))
    }),
    ("BroadcastTo", &["shape"], |shape, inputs| {
        dims::<1>("the shape", &inputs[1])?;
        View::broadcast(shape, &sizes("the shape", &inputs[1])?)
    }),
];

pub fn register(registrar: &mut Registrar) {
    for (op, on_host, select) in SELECTIONS {
        add(registrar, moving(op, on_host), move |_| {
            single(move |context, inputs| {
                read(context, &inputs[0], select(inputs[0].shape(), inputs)?)
            })
        });
    }
    add(registrar, moving("StridedSlice", &["begin", "end", "strides"]), strided_slice);
    add(registrar, moving("Tile", &["multiples"]), |_| single(tile));
    add(registrar, moving("Fill", &["dims"]), |_| single(fill));
    add(registrar, moving("ZerosLike", &[]), |_| single(zeros_like));
    add(registrar, moving("Pad", &["paddings"]), |_| single(pad));
    add(registrar, moving("PadV2", &["paddings"]), |_| single(pad));
    add(registrar, moving("MirrorPad", &["paddings"]), mirror_pad);
    add(registrar, moving("ConcatV2", &["axis"]), |_| single(concat));
    add(registrar, moving("Pack", &[]), pack);
    add(registrar, moving("Unpack", &[]), unpack);
    add(registrar, moving("Split", &["split_dim"]), split);
}

fn moving(op: &str, on_host: &[&str]) -> KernelDef {
    untyped(op).types("T", &MOVABLE).host_memory(on_host)
}

/// A view as a tensor, which shares the memory if that changes nothing.
fn read(context: &dyn Context, x: &Tensor, view: View) -> Result<Tensor> {
    let shape = view.shape();
    if Tensor::size_of(x.dtype(), &shape)? == x.size() && view.is_contiguous() {
        return x.clone().reshaped(&shape);
    }
    let y = context.allocate(x.dtype(), &shape)?;
    copy(context, Operand::new(x, view), Operand::of(&y))?;
    Ok(y)
}

fn strided_slice(node: &Prepare) -> Result<Compute> {
    let masks = SliceMasks::of(node.node)?;
    single(move |context, inputs| {
        let (begin, end) = (ints("begin", &inputs[1])?, ints("end", &inputs[2])?);
        let bounds = [&begin[..], &end, &ints("strides", &inputs[3])?];
        read(context, &inputs[0], View::strided_slice(inputs[0].shape(), masks, bounds)?)
    })
}

fn tile(context: &dyn Context, inputs: &[Tensor]) -> Result<Tensor> {
    let (x, multiples) = (&inputs[0], sizes("multiples", &inputs[1])?);
    ensure!(inputs[1].shape() == [x.rank()], "multiples must be a vector of {}", x.rank());
    let repeats = multiples.iter().enumerate().rev();
    let view = repeats.fold(View::of(x.shape()), |view, (axis, &times)| view.repeat(axis, times));
    let tiles = read(context, x, view)?;
    tiles.reshaped(&Vec::from_iter(
        x.shape().iter().zip(&*multiples).map(|(len, times)| len * times),
    ))
}

fn fill(context: &dyn Context, inputs: &[Tensor]) -> Result<Tensor> {
    let (shape, value) = (&inputs[0], &inputs[1]);
    ensure!(shape.rank() <= 1, "dims must be a vector, not {:?}", shape.shape());
    let is_scalar = value.rank() <= 1 && value.len() == 1;
    ensure!(is_scalar, "the value must be a scalar, not {:?}", value.shape());
    read(context, value, View::broadcast(&[], &sizes("dims", shape)?)?)
}

fn zeros_like(context: &dyn Context, inputs: &[Tensor]) -> Result<Tensor> {
    let y = context.allocate(inputs[0].dtype(), inputs[0].shape())?;
    clear(context, &y)?;
    Ok(y)
}

/// What goes before and after each axis.
fn margins(paddings: &Tensor, rank: usize) -> Result<Vec<[usize; 2]>> {
    let shape = paddings.shape();
    ensure!(shape == [rank, 2], "paddings must have the shape [{rank}, 2], not {shape:?}");
    Ok(sizes("paddings", paddings)?.as_chunks().0.to_vec())
}

fn pad(context: &dyn Context, inputs: &[Tensor]) -> Result<Tensor> {
    let (x, margins) = (&inputs[0], margins(&inputs[1], inputs[0].rank())?);
    let padded =
        |(&len, &[before, after]): (&usize, &[usize; 2])| len.saturating_add(before + after);
    let shape: Vec<usize> = x.shape().iter().zip(&margins).map(padded).collect();
    let y = context.allocate(x.dtype(), &shape)?;
    match inputs.get(2) {
        Some(value) => {
            dims::<0>("constant_values", value)?;
            copy(context, Operand::broadcast(value, &shape)?, Operand::of(&y))?;
        }
        None => clear(context, &y)?,
    }
    let inside = |y: Operand, axis: usize| y.narrow(axis, margins[axis][0], x.shape()[axis]);
    copy(context, Operand::of(x), (0..x.rank()).fold(Operand::of(&y), inside))?;
    Ok(y)
}

fn mirror_pad(node: &Prepare) -> Result<Compute> {
    // How many elements at the edge the mirror image leaves out.
    let edge = usize::from(node.attr::<String>("mode")? == "REFLECT");
    single(move |context, inputs| {
        let mut x = inputs[0].clone();
        let margins = margins(&inputs[1], x.rank())?.into_iter().enumerate();
        for (axis, [before, after]) in margins.filter(|&(_, margins)| margins != [0, 0]) {
            let len = x.shape()[axis];
            ensure!(before.max(after) + edge <= len, "cannot mirror {before} and {after} of {len}");
            let mirrored = |start, len| {
                Operand::new(&x, View::of(x.shape()).narrow(axis, start, len).reverse(axis))
            };
            let parts =
                [mirrored(edge, before), Operand::of(&x), mirrored(len - edge - after, after)];
            x = join(context, parts.into(), axis)?;
        }
        Ok(x)
    })
}

fn join(context: &dyn Context, parts: Vec<Operand>, axis: usize) -> Result<Tensor> {
    let (first, mut total) = (parts[0].view.shape(), 0_usize);
    for shape in parts.iter().map(|part| part.view.shape()) {
        let agrees = |other: usize| other == axis || shape[other] == first[other];
        let fits = shape.len() == first.len() && (0..first.len()).all(agrees);
        ensure!(fits, "cannot join {first:?} and {shape:?} along axis {axis}");
        total = total.saturating_add(shape[axis]);
    }
    let mut shape = first;
    shape[axis] = total;
    let (y, mut start) = (context.allocate(parts[0].dtype, &shape)?, 0);
    for part in parts {
        let len = part.view.axes[axis].len;
        copy(context, part, Operand::of(&y).narrow(axis, start, len))?;
        start += len;
    }
    Ok(y)
}

fn concat(context: &dyn Context, inputs: &[Tensor]) -> Result<Tensor> {
    let (parts, along) = inputs.split_at(inputs.len() - 1);
    let along = along[0]
        .clone()
        .reshaped(&[])
        .map_err(|_| status!(InvalidArgument, "the axis must be one number"))?;
    join(
        context,
        parts.iter().map(Operand::of).collect(),
        axis(int("the axis", &along)?, parts[0].rank())?,
    )
}

fn pack(node: &Prepare) -> Result<Compute> {
    let along = node.attr("axis")?;
    single(move |context, inputs| {
        let shape = inputs[0].shape();
        ensure!(inputs.iter().all(|x| x.shape() == shape), "the inputs must all be {shape:?}");
        let axis = axis(along, shape.len() + 1)?;
        let layer = |x| Operand::new(x, View::of(shape).repeat(axis, 1));
        join(context, inputs.iter().map(layer).collect(), axis)
    })
}

fn unpack(node: &Prepare) -> Result<Compute> {
    let (along, count): (i64, usize) = (node.attr("axis")?, node.attr("num")?);
    Ok(Box::new(move |context, inputs| {
        let (x, shape) = (&inputs[0], inputs[0].shape());
        let axis = axis(along, x.rank())?;
        ensure!(shape[axis] == count, "axis {axis} of {shape:?} is not of size {count}");
        (0..count).map(|position| read(context, x, View::of(shape).pick(axis, position))).collect()
    }))
}

fn split(node: &Prepare) -> Result<Compute> {
    let count: usize = node.attr("num_split")?;
    Ok(Box::new(move |context, inputs| {
        let (x, shape) = (&inputs[1], inputs[1].shape());
        let axis = axis(int("split_dim", &inputs[0])?, x.rank())?;
        let (total, len) = (shape[axis], shape[axis] / count);
        ensure!(len * count == total, "cannot split {total} evenly into {count} parts");
        (0..count)
            .map(|part| read(context, x, View::of(shape).narrow(axis, part * len, len)))
            .collect()
    }))
}
