//! Fourier transforms over the last one to three axes.

use tenon_abi::{Result, ensure};

use crate::hlo::{Type, Value, integers};
use crate::lower::Op;
use crate::lower::rules::Lower::One;
use crate::lower::rules::Rules;

pub fn register(rules: &mut Rules) {
    rules.add("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D", One(transform));
    rules.add("RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D", One(transform).knowing(&[1]));
}

fn transform<'p>(op: &Op<'p>) -> Result<Value<'p>> {
    let (kind, axes) = op.node.op().split_at(op.node.op().rfind('T').map_or(0, |at| at + 1));
    let count = ["", "2D", "3D"].iter().take_while(|&&suffix| suffix != axes).count() + 1;
    let (shape, result) = (op[0].shape(), Type::new(op.outputs[0].dtype, &op.shape()?));
    ensure!(shape.len() >= count, "{count} axes cannot be transformed in {shape:?}");

    let first = shape.len() - count;
    let lengths = if op.inputs.len() == 1 { shape[first..].to_vec() } else { op.sizes(1)? };
    ensure!(lengths.len() == count && !lengths.contains(&0), "fft_length cannot be {lengths:?}");
    // TensorFlow reads only as much of the input as the lengths call for.
    let mut read = [&shape[..first], &lengths].concat();
    if kind == "IRFFT" {
        read[shape.len() - 1] = lengths[count - 1] / 2 + 1;
    }
    let fits = read.iter().zip(&*shape).all(|(read, size)| read <= size);
    ensure!(fits, "an input of shape {shape:?} is too small for the lengths {lengths:?}");
    let x = op[0].slice(&Vec::from_iter(read.iter().map(|&size| [0, size, 1])));
    let attrs =
        format!("fft_type = #stablehlo<fft_type {kind}>, {}", integers("fft_length", lengths));
    Ok(op.program.op("fft", &[x], &attrs, result))
}
