//! The op `{{name}}`, which sums each row and scales the sum, and its kernel for the CPU.

#![forbid(unsafe_code)]

use tenon_abi::{CPU, Call, DType, Infer, KernelDef, Op, Registrar, Result, bail, export_plugin};

fn register(registrar: &mut Registrar) -> Result<()> {
    let op = Op::new("{{name}}(x: T) -> (sums: T)");
    registrar.op(op.attrs("T: {float}; scale: float = 1.0").shape(shape));

    let kernel = KernelDef::new("{{name}}", CPU);
    registrar.kernel(kernel.types("T", &[DType::F32]), |node| {
        // This part runs once for each node, and the closure in every run.
        let scale: f32 = node.attr("scale")?;
        Ok(move |call: &mut Call| compute(call, scale))
    });
    Ok(())
}

/// The output has the input's dimensions but the last. Of an unknown rank, nothing can be said.
fn shape(op: &mut Infer) -> Result<()> {
    match op.dims(0) {
        Some([outer @ .., _]) => op.set_shape(0, outer.iter().copied()),
        _ => Ok(()),
    }
}

fn compute(call: &mut Call, scale: f32) -> Result<()> {
    let [x] = call.take_inputs()?;
    let [outer @ .., width] = x.shape() else {
        bail!(InvalidArgument, "x must have at least one dimension");
    };
    let mut sums = call.allocate(DType::F32, outer)?;
    sum_rows(x.as_slice()?, *width, scale, sums.as_mut_slice()?);
    call.set_output(0, sums)
}

/// Writes every sum, even of rows with no elements: an output does not start as zeros.
fn sum_rows(x: &[f32], width: usize, scale: f32, sums: &mut [f32]) {
    for (row, sum) in sums.iter_mut().enumerate() {
        *sum = scale * x[row * width..][..width].iter().sum::<f32>();
    }
}

export_plugin!(register);

#[test]
fn rows_are_summed_and_scaled() {
    let mut sums = [f32::NAN; 2];
    sum_rows(&[1.0, 2.0, 3.0, 4.0], 2, 0.5, &mut sums);
    assert_eq!(sums, [1.5, 3.5]);
    sum_rows(&[], 0, 0.5, &mut sums);
    assert_eq!(sums, [0.0, 0.0]);
}
