//! A custom op, `BoxIou`: the intersection over union of every pair of boxes from two lists.
//! A box is `[top, left, bottom, right]`.

#![forbid(unsafe_code)]

use tenon_abi::{
    CPU, Call, DType, Dim, Infer, KernelDef, Op, Registrar, Result, Tensor, bail, export_plugin,
};

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.op(Op::new("BoxIou(a: float, b: float) -> (iou: float)").shape(shape));
    registrar.function_kernel(KernelDef::new("BoxIou", CPU), compute);
    Ok(())
}

/// `[n, 4]` and `[m, 4]` give `[n, m]`. Passing on `n` and `m` keeps them recognisable to
/// optimizers even when only a run will tell their values.
fn shape(op: &mut Infer) -> Result<()> {
    let count = |input| op.dims(input).and_then(<[Dim]>::first).copied().unwrap_or(Dim::UNKNOWN);
    op.set_shape(0, [count(0), count(1)])
}

fn compute(call: &mut Call) -> Result<()> {
    let [a, b] = call.take_inputs()?;
    let (a, b) = (boxes(&a)?, boxes(&b)?);
    let (rows, columns) = (a.len() / 4, b.len() / 4);
    let mut output = call.allocate(DType::F32, &[rows, columns])?;
    call.parallel_chunks(output.as_mut_slice::<f32>()?, 1 << 14, |start, chunk| {
        for (index, output) in (start..).zip(chunk) {
            *output = iou(&a[index / columns * 4..], &b[index % columns * 4..]);
        }
        Ok(())
    })?;
    call.set_output(0, output)
}

/// The host checks types. Shapes are for the kernel to check.
fn boxes(tensor: &Tensor) -> Result<&[f32]> {
    match tensor.shape() {
        [_, 4] => tensor.as_slice(),
        shape => bail!(InvalidArgument, "boxes must have the shape [n, 4], not {shape:?}"),
    }
}

fn iou(a: &[f32], b: &[f32]) -> f32 {
    let area = |r: &[f32]| (r[2] - r[0]).max(0.0) * (r[3] - r[1]).max(0.0);
    let both = area(&[a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if both > 0.0 { both / (area(a) + area(b) - both) } else { 0.0 }
}

export_plugin!(register);
