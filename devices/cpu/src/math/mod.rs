//! Elementwise arithmetic, comparison and logic; casts, ranges and simulated quantization.

mod arithmetic;
mod comparison;
mod complex;
mod fitted;
mod functions;
mod quantize;
mod sequence;
mod special;

use tenon_abi::Registrar;

pub use arithmetic::{addition, same_shapes};

pub fn register(registrar: &mut Registrar) {
    arithmetic::register(registrar);
    comparison::register(registrar);
    complex::register(registrar);
    functions::register(registrar);
    quantize::register(registrar);
    sequence::register(registrar);
}
