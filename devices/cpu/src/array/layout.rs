//! Transposing, reversing, rolling and padding.

use tenon_abi::{
    Call, Complex32, Complex64, Context, DType, Node, Registrar, Result, Shape, Tensor, bail,
    ensure,
};
use tenon_geometry::{View, axis};

use crate::args::{int_tensor, ints, plain, prepared, require_scalar, resized, size, vector};
use crate::change::{Change, change_all};
use crate::copy::{self, concat, narrow, read, write};
use crate::strided::copy;

pub fn register(registrar: &mut Registrar) {
    plain(registrar, "Transpose", |call| {
        let y = transpose(call)?;
        call.set_output(0, y)
    });
    plain(registrar, "ConjugateTranspose", conjugate_transpose);
    plain(registrar, "InvertPermutation", invert_permutation);
    plain(registrar, "Reverse", |call| {
        let [x, flags] = call.take_inputs()?;
        ensure!(flags.shape() == [x.rank()], "dims must be a vector of {} flags", x.rank());
        let flags = flags.as_slice::<bool>()?;
        reverse(call, &x, &(0..x.rank()).filter(|&axis| flags[axis]).collect::<Shape>())
    });
    plain(registrar, "ReverseV2", |call| {
        let [x, axes] = call.take_inputs()?;
        reverse(call, &x, &distinct_axes("axis", &axes, x.rank())?)
    });
    let axes = |node: &Node| Ok([node.attr("batch_dim")?, node.attr("seq_dim")?]);
    prepared(registrar, "ReverseSequence", axes, reverse_sequence);
    plain(registrar, "Roll", roll);
    prepared(registrar, "Pad", |node| Tensor::zeros(node.attr("T")?, &[]), pad);
    plain(registrar, "PadV2", |call| {
        let [x, margins, value] = call.take_inputs()?;
        require_scalar("constant_values", &value)?;
        call.set_output(0, copy::pad(&**call, &x, &pairs("paddings", &margins, x.rank())?, &value)?)
    });
    // How many elements at the edge are left out of the mirror image.
    let edge = |node: &Node| Ok(usize::from(node.attr::<String>("mode")? == "REFLECT"));
    prepared(registrar, "MirrorPad", edge, |call, &edge| along_margins(call, edge, mirror));
    prepared(registrar, "MirrorPadGrad", edge, |call, &edge| {
        along_margins(call, edge, fold_mirror)
    });
}

fn distinct_axes(what: &str, axes: &Tensor, rank: usize) -> Result<Shape> {
    let mut distinct = Shape::default();
    for index in vector(what, axes)? {
        let axis = axis(index, rank)?;
        ensure!(!distinct.contains(&axis), "{what} names axis {axis} twice");
        distinct.push(axis);
    }
    Ok(distinct)
}

fn transpose(call: &mut Call) -> Result<Tensor> {
    let [x, order] = call.take_inputs()?;
    let order = distinct_axes("perm", &order, x.rank())?;
    ensure!(order.len() == x.rank(), "perm {order:?} must name every axis of {:?}", x.shape());
    copy::transpose(&**call, &x, &order)
}

fn conjugate_transpose(call: &mut Call) -> Result<()> {
    let mut y = transpose(call)?;
    match y.dtype() {
        DType::C64 => y.as_mut_slice::<Complex32>()?.iter_mut().for_each(|z| *z = z.conj()),
        DType::C128 => y.as_mut_slice::<Complex64>()?.iter_mut().for_each(|z| *z = z.conj()),
        _ => {}
    }
    call.set_output(0, y)
}

fn invert_permutation(call: &mut Call) -> Result<()> {
    let [x] = call.take_inputs()?;
    let mut inverse = vec![-1; x.len()];
    for (position, &value) in vector("x", &x)?.iter().enumerate() {
        match inverse.get_mut(value as usize) {
            Some(slot @ -1) => *slot = position as i64,
            _ => bail!(InvalidArgument, "{value} is repeated, or not between 0 and {}", x.len()),
        }
    }
    call.set_output(0, int_tensor(call, x.dtype(), x.shape(), inverse)?)
}

fn reverse(call: &mut Call, x: &Tensor, axes: &[usize]) -> Result<()> {
    let view = axes.iter().fold(View::of(x.shape()), |view, &axis| view.reverse(axis));
    call.set_output(0, read(&**call, x, &view, x.shape())?)
}

fn reverse_sequence(call: &mut Call, &[batch, time]: &[usize; 2]) -> Result<()> {
    let [x, lengths] = call.take_inputs()?;
    let (lengths, shape) = (vector("seq_lengths", &lengths)?, x.shape());
    let fits = batch != time && batch.max(time) < shape.len();
    ensure!(fits, "batch_dim {batch} and seq_dim {time} must be different axes of {shape:?}");
    ensure!(lengths.len() == shape[batch], "seq_lengths must have {} entries", shape[batch]);
    let mut y = call.allocate(x.dtype(), shape)?;
    for (example, &len) in lengths.iter().enumerate() {
        let (len, total) = (size("a length", len)?, shape[time]);
        ensure!(len <= total, "the length {len} is over the sequences' {total}");
        let sequence = View::of(shape).narrow(batch, example, 1);
        let head = sequence.clone().narrow(time, 0, len);
        let tail = sequence.narrow(time, len, total - len);
        copy(&**call, (&mut y, &head), (&x, &head.clone().reverse(time)))?;
        copy(&**call, (&mut y, &tail), (&x, &tail))?;
    }
    call.set_output(0, y)
}

fn roll(call: &mut Call) -> Result<()> {
    let [mut x, shifts, axes] = call.take_inputs()?;
    ensure!(x.rank() > 0, "cannot roll a scalar");
    let paired = shifts.rank() <= 1 && shifts.shape() == axes.shape();
    ensure!(paired, "shift and axis must be two scalars, or two vectors of one length");
    for (shift, along) in ints(&shifts)?.into_iter().zip(ints(&axes)?) {
        let along = axis(along, x.rank())?;
        let total = x.shape()[along];
        let shift = shift.rem_euclid(total.max(1) as i64) as usize;
        let (mut y, rest) = (call.allocate(x.dtype(), x.shape())?, total - shift);
        let part = |start, len| View::of(x.shape()).narrow(along, start, len);
        copy(&**call, (&mut y, &part(shift, rest)), (&x, &part(0, rest)))?;
        copy(&**call, (&mut y, &part(0, shift)), (&x, &part(rest, shift)))?;
        x = y;
    }
    call.set_output(0, x)
}

/// What goes before and after each of `count` axes.
pub fn pairs(what: &str, margins: &Tensor, count: usize) -> Result<Vec<[usize; 2]>> {
    let shape = margins.shape();
    ensure!(shape == [count, 2], "{what} must have the shape [{count}, 2], not {shape:?}");
    ints(margins)?.chunks(2).map(|pair| Ok([size(what, pair[0])?, size(what, pair[1])?])).collect()
}

fn pad(call: &mut Call, zero: &Tensor) -> Result<()> {
    let [x, margins] = call.take_inputs()?;
    call.set_output(0, copy::pad(&**call, &x, &pairs("paddings", &margins, x.rank())?, zero)?)
}

type MarginStep = fn(&dyn Context, &Tensor, usize, [usize; 2], usize) -> Result<Tensor>;

/// Takes a step for each axis that has margins.
fn along_margins(call: &mut Call, edge: usize, step: MarginStep) -> Result<()> {
    let [mut x, margins] = call.take_inputs()?;
    for (axis, margins) in pairs("paddings", &margins, x.rank())?.into_iter().enumerate() {
        if margins != [0, 0] {
            x = step(&**call, &x, axis, margins, edge)?;
        }
    }
    call.set_output(0, x)
}

/// The parts of a tensor that its margins mirror, in the margins' order.
fn mirrored(
    shape: &[usize],
    axis: usize,
    [before, after]: [usize; 2],
    edge: usize,
) -> Result<[View; 2]> {
    let len = shape[axis];
    ensure!(
        before.max(after) + edge <= len,
        "cannot mirror {before} and {after} of {len} elements"
    );
    let part = |start, len| View::of(shape).narrow(axis, start, len).reverse(axis);
    Ok([part(edge, before), part(len - edge - after, after)])
}

fn mirror(
    context: &dyn Context,
    x: &Tensor,
    axis: usize,
    margins: [usize; 2],
    edge: usize,
) -> Result<Tensor> {
    let [before, after] = mirrored(x.shape(), axis, margins, edge)?
        .map(|view| read(context, x, &view, &view.shape()));
    concat(context, &[before?, x.clone(), after?], axis)
}

/// Adds each margin to the part that it mirrors.
fn fold_mirror(
    context: &dyn Context,
    x: &Tensor,
    axis: usize,
    margins: [usize; 2],
    edge: usize,
) -> Result<Tensor> {
    let [before, after] = margins;
    let Some(len) = x.shape()[axis].checked_sub(before + after) else {
        bail!(
            InvalidArgument,
            "the margins {margins:?} are wider than axis {axis} of {:?}",
            x.shape()
        );
    };
    let mut y = narrow(context, x, axis, before, len)?;
    let parts = mirrored(&resized(x.shape(), axis, len), axis, margins, edge)?;
    for (part, (start, len)) in parts.iter().zip([(0, before), (before + len, after)]) {
        let mut sum = read(context, &y, part, &part.shape())?;
        change_all(context, &mut sum, Change::Add, &narrow(context, x, axis, start, len)?)?;
        write(context, &mut y, part, &sum)?;
    }
    Ok(y)
}
