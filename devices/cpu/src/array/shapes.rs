//! Kernels that read or change only a shape. Most serve every device.

use tenon_abi::{
    ANY_DEVICE, Call, DType, KernelDef, Node, PartialShape, Registrar, Result, Shape, Tensor, bail,
    ensure,
};
use tenon_geometry::{axis, broadcast};

use crate::args::{
    int_tensor, ints, joined, plain, prepared, prepared_as, single_int, size, vector,
};

pub fn register(registrar: &mut Registrar) {
    let anywhere = |op, host: &[&str]| KernelDef::new(op, ANY_DEVICE).host_memory(host);
    let out_type = |node: &Node| node.attr("out_type");
    prepared_as(registrar, anywhere("Shape", &["output"]), out_type, shapes);
    prepared_as(registrar, anywhere("ShapeN", &["output"]), out_type, shapes);
    prepared_as(registrar, anywhere("Size", &["output"]), out_type, |call, &dtype| {
        measure(call, dtype, Tensor::len)
    });
    registrar.function_kernel(anywhere("Rank", &["output"]), |call| {
        measure(call, DType::I32, Tensor::rank)
    });
    registrar.function_kernel(anywhere("Reshape", &["shape"]), reshape);
    registrar.function_kernel(anywhere("ExpandDims", &["dim"]), expand_dims);
    prepared_as(
        registrar,
        anywhere("Squeeze", &[]),
        |node| node.attr::<Vec<i64>>("squeeze_dims"),
        |call, axes| squeeze(call, axes),
    );
    prepared_as(registrar, anywhere("EnsureShape", &[]), |node| node.attr("shape"), ensure_shape);
    // Writing to a shared tensor copies it first, so that not even a deep copy need do anything.
    let identities =
        "IdentityN StopGradient PreventGradient Snapshot DeepCopy GuaranteeConst XlaSharding";
    identities.split(' ').for_each(|op| registrar.function_kernel(anywhere(op, &[]), forward));

    prepared(registrar, "Bitcast", |node| node.attr("type"), bitcast);
    plain(registrar, "BroadcastArgs", broadcast_args);
    plain(registrar, "BroadcastGradientArgs", broadcast_gradient_args);
}

fn forward(call: &mut Call) -> Result<()> {
    let mut inputs = call.take_rest().iter_mut().enumerate();
    inputs.try_for_each(|(index, input)| call.set_output(index, std::mem::take(input)))
}

fn set_sizes(call: &mut Call, output: usize, dtype: DType, sizes: &[usize]) -> Result<()> {
    let sizes = int_tensor(call, dtype, &[sizes.len()], sizes.iter().map(|&size| size as i64))?;
    call.set_output(output, sizes)
}

fn shapes(call: &mut Call, &dtype: &DType) -> Result<()> {
    let mut inputs = call.take_rest().iter().enumerate();
    inputs.try_for_each(|(index, input)| set_sizes(call, index, dtype, input.shape()))
}

fn measure(call: &mut Call, dtype: DType, measure: fn(&Tensor) -> usize) -> Result<()> {
    let [x] = call.take_inputs()?;
    call.set_output(0, int_tensor(call, dtype, &[], [measure(&x) as i64])?)
}

fn reshape(call: &mut Call) -> Result<()> {
    let [x, sizes] = call.take_inputs()?;
    ensure!(sizes.rank() <= 1, "the shape must be a vector, not of shape {:?}", sizes.shape());
    let sizes = ints(&sizes)?;
    let missing = sizes.iter().position(|&size| size == -1);
    let fits = |(index, &size): (usize, &i64)| size >= 0 || Some(index) == missing;
    ensure!(
        sizes.iter().enumerate().all(fits),
        "only one size of {sizes:?} may be negative, as -1"
    );
    let mut shape: Shape = sizes.iter().map(|size| size.unsigned_abs() as usize).collect();
    if let Some(missing) = missing {
        Shape::count(&shape)?;
        // Zeros on both sides cancel, so that an empty batch keeps its other dimensions.
        let nonzero = |shape: &[usize]| shape.iter().filter(|&&dim| dim > 0).product::<usize>();
        let count = if shape.contains(&0) { nonzero(x.shape()) } else { x.len() };
        shape[missing] = count / nonzero(&shape);
        let fits = shape.iter().product::<usize>() == x.len();
        ensure!(fits, "cannot reshape {:?} ({} elements) to {sizes:?}", x.shape(), x.len());
    }
    call.set_output(0, x.reshaped(&shape)?)
}

fn expand_dims(call: &mut Call) -> Result<()> {
    let [x, position] = call.take_inputs()?;
    let (before, after) = x.shape().split_at(axis(single_int("dim", &position)?, x.rank() + 1)?);
    let shape = joined(&[before, &[1], after]);
    call.set_output(0, x.reshaped(&shape)?)
}

fn squeeze(call: &mut Call, axes: &[i64]) -> Result<()> {
    let [x] = call.take_inputs()?;
    let axes: Shape = axes.iter().map(|&index| axis(index, x.rank())).collect::<Result<_>>()?;
    for &axis in axes.iter() {
        ensure!(x.shape()[axis] == 1, "cannot squeeze axis {axis} of {:?}", x.shape());
    }
    let stays =
        |&(axis, &dim): &(usize, &usize)| dim != 1 || !(axes.is_empty() || axes.contains(&axis));
    let shape: Shape = x.shape().iter().enumerate().filter(stays).map(|(_, &dim)| dim).collect();
    call.set_output(0, x.reshaped(&shape)?)
}

fn ensure_shape(call: &mut Call, shape: &PartialShape) -> Result<()> {
    let [x] = call.take_inputs()?;
    ensure!(shape.admits(x.shape()), "expected the shape {shape:?}, not {:?}", x.shape());
    call.set_output(0, x)
}

fn bitcast(call: &mut Call, &dtype: &DType) -> Result<()> {
    let [x] = call.take_inputs()?;
    let (from, to) = (x.dtype().size(), Tensor::size_of(dtype, &[])?);
    let shape = match x.shape() {
        shape if from == to => shape.into(),
        shape if from > to => joined(&[shape, &[from / to]]),
        shape => {
            let ratio = to / from;
            ensure!(
                shape.last() == Some(&ratio),
                "the last dimension of {shape:?} must be {ratio}"
            );
            shape[..shape.len() - 1].into()
        }
    };
    call.set_output(0, x.bitcast(dtype, &shape)?)
}

fn two_shapes(call: &mut Call) -> Result<(DType, Shape, Shape)> {
    let [a, b] = call.take_inputs()?;
    let read = |sizes| -> Result<Shape> {
        vector("a shape", sizes)?.iter().map(|&dim| size("a dimension", dim)).collect()
    };
    Ok((a.dtype(), read(&a)?, read(&b)?))
}

/// A negative size is a size like any other here, which lets -1 stand for an unknown one.
fn broadcast_args(call: &mut Call) -> Result<()> {
    let [s0, s1] = call.take_inputs()?;
    let given = [vector("s0", &s0)?, vector("s1", &s1)?];
    let [a, b] =
        given.each_ref().map(|dims| Shape::from_iter(dims.iter().map(|&dim| dim as usize)));
    let Ok(shape) = broadcast(&a, &b) else {
        bail!(InvalidArgument, "the shapes {:?} and {:?} do not broadcast", given[0], given[1]);
    };
    set_sizes(call, 0, s0.dtype(), &shape)
}

/// The axes over which each operand's gradient is summed.
fn broadcast_gradient_args(call: &mut Call) -> Result<()> {
    let (dtype, a, b) = two_shapes(call)?;
    let rank = broadcast(&a, &b)?.len();
    [&a, &b].into_iter().enumerate().try_for_each(|(output, shape)| {
        let added = rank - shape.len();
        let summed = |&axis: &usize| a != b && (axis < added || shape[axis - added] == 1);
        set_sizes(call, output, dtype, &(0..rank).filter(summed).collect::<Shape>())
    })
}
