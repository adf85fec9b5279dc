//! The rules, by family. Each gives TensorFlow's answer on the CPU, which is not always that of
//! TensorFlow's own translation to XLA.

mod activation;
mod arithmetic;
mod blocks;
mod cast;
mod convolution;
mod diagonals;
mod fill;
mod fourier;
mod functions;
mod gather;
mod image;
mod layout;
mod logic;
mod normalize;
mod pool;
mod product;
mod rank;
mod reduce;
mod scatter;
mod slice;
mod window;

use tenon_abi::{Result, ensure};

use super::Op;
use super::rules::Rules;

pub fn register(rules: &mut Rules) {
    let families = [
        activation::register,
        arithmetic::register,
        blocks::register,
        cast::register,
        convolution::register,
        diagonals::register,
        fill::register,
        fourier::register,
        functions::register,
        gather::register,
        image::register,
        layout::register,
        logic::register,
        normalize::register,
        pool::register,
        product::register,
        rank::register,
        reduce::register,
        scatter::register,
        slice::register,
    ];
    families.into_iter().for_each(|register| register(rules));
}

/// The axis of the first input that the attribute `data_format` gives to the channels.
fn channel_axis(op: &Op) -> Result<usize> {
    let (format, rank) = (op.attr::<String>("data_format").unwrap_or_default(), op[0].rank());
    ensure!(rank >= 2, "the input must have channels, not the shape {:?}", op[0].shape());
    Ok(if format.starts_with("NC") { 1 } else { rank - 1 })
}

fn all_axes_but(axis: usize, rank: usize) -> Vec<usize> {
    (0..rank).filter(|&other| other != axis).collect()
}
