//! Elementwise kernels, matrix products and softmax.

use tenon_abi::{Call, DType, KernelDef, Prepare, Registrar, Result, bail, ensure};

use crate::SIM;
use crate::device::launch;

pub fn register(registrar: &mut Registrar) {
    registrar.function_kernel(on_floats("AddV2"), |call| binary(call, |a, b| a + b));
    registrar.function_kernel(on_floats("Sub"), |call| binary(call, |a, b| a - b));
    registrar.function_kernel(on_floats("Mul"), |call| binary(call, |a, b| a * b));
    registrar.function_kernel(on_floats("Relu"), relu);
    registrar.function_kernel(on_floats("Softmax"), softmax);
    registrar.kernel(on_floats("BiasAdd"), |node| require_channels_last(node).map(|()| bias_add));
    registrar.kernel(on_floats("MatMul"), |node| {
        let transposed = [node.attr("transpose_a")?, node.attr("transpose_b")?];
        Ok(move |call: &mut Call| matmul(call, transposed))
    });
}

pub fn on_floats(op: &str) -> KernelDef {
    KernelDef::new(op, SIM).types("T", &[DType::F32])
}

/// `Unimplemented` from a kernel's first step declines the node, which then goes to the CPU.
pub fn require_channels_last(node: &Prepare) -> Result<()> {
    if node.attr::<String>("data_format")? != "NHWC" {
        bail!(Unimplemented, "SIM takes only NHWC");
    }
    Ok(())
}

fn relu(call: &mut Call) -> Result<()> {
    let [x] = call.take_inputs()?;
    launch(call, [&x], x.shape(), |[x], i| if x[i] < 0.0 { 0.0 } else { x[i] })
}

fn binary(call: &mut Call, combine: fn(f32, f32) -> f32) -> Result<()> {
    let [a, b] = call.take_inputs()?;
    let rank = a.rank().max(b.rank());
    let [a_shape, b_shape] = [&a, &b].map(|x| [&vec![1; rank - x.rank()], x.shape()].concat());
    let mut shape = Vec::new();
    for (&m, &n) in a_shape.iter().zip(&b_shape) {
        ensure!(m == n || m == 1 || n == 1, "cannot broadcast {a_shape:?} with {b_shape:?}");
        shape.push(if m == 1 { n } else { m });
    }
    launch(call, [&a, &b], &shape.clone(), move |[a, b], i| {
        combine(a[source(i, &shape, &a_shape)], b[source(i, &shape, &b_shape)])
    })
}

/// Where element `index` of the shape `to` comes from, in a tensor broadcast from `from`.
fn source(mut index: usize, to: &[usize], from: &[usize]) -> usize {
    let (mut source, mut stride) = (0, 1);
    for (to, from) in to.iter().zip(from).rev() {
        source += index % to % from * stride;
        (index, stride) = (index / to, stride * from);
    }
    source
}

fn bias_add(call: &mut Call) -> Result<()> {
    let [x, bias] = call.take_inputs()?;
    let (shape, width) = (x.shape(), bias.len());
    let fits = x.rank() >= 2 && bias.rank() == 1 && shape.last() == Some(&width);
    ensure!(fits, "cannot add a bias of shape {:?} to {shape:?}", bias.shape());
    launch(call, [&x, &bias], shape, move |[x, bias], i| x[i] + bias[i % width])
}

fn softmax(call: &mut Call) -> Result<()> {
    let [x] = call.take_inputs()?;
    let Some(&width) = x.shape().last() else { bail!(InvalidArgument, "the input is a scalar") };
    launch(call, [&x], x.shape(), move |[x], i| {
        let row = &x[i - i % width..][..width];
        let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        (x[i] - top).exp() / row.iter().map(|x| (x - top).exp()).sum::<f32>()
    })
}

fn matmul(call: &mut Call, [transpose_a, transpose_b]: [bool; 2]) -> Result<()> {
    let [a, b] = call.take_inputs()?;
    // The size and the stride of the rows, and then of the columns.
    let axes = |shape: &[usize], transposed| match *shape {
        [rows, columns] if transposed => Ok([(columns, 1), (rows, columns)]),
        [rows, columns] => Ok([(rows, columns), (columns, 1)]),
        _ => bail!(InvalidArgument, "{shape:?} is not the shape of a matrix"),
    };
    let [(rows, a_row), (depth, a_step)] = axes(a.shape(), transpose_a)?;
    let [(b_depth, b_step), (columns, b_column)] = axes(b.shape(), transpose_b)?;
    ensure!(depth == b_depth, "cannot multiply {:?} by {:?}", a.shape(), b.shape());
    launch(call, [&a, &b], &[rows, columns], move |[a, b], i| {
        let (row, column) = (i / columns * a_row, i % columns * b_column);
        (0..depth).map(|k| a[row + k * a_step] * b[column + k * b_step]).sum()
    })
}
