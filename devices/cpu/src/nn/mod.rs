//! The layers of neural networks.

mod activation;
mod convolution;
mod depthwise;
mod grid;
mod normalize;
mod pool;
mod recurrent;
mod softmax;

use tenon_abi::{Prepare, Registrar, Result, Shape, Tensor, ensure};

pub fn register(registrar: &mut Registrar) {
    activation::register(registrar);
    convolution::register(registrar);
    normalize::register(registrar);
    pool::register(registrar);
    recurrent::register(registrar);
    softmax::register(registrar);
}

/// Where the `data_format` of a node puts the channels.
#[derive(Clone, Copy)]
struct Channels {
    are_first: bool,
}

impl Channels {
    fn of(node: &Prepare) -> Self {
        Self {
            are_first: node.attr("data_format").is_ok_and(|name: String| name.starts_with("NC")),
        }
    }

    fn axis(self, x: &Tensor) -> Result<usize> {
        ensure!(
            x.rank() >= 2,
            "the input must have a batch and channels, not the shape {:?}",
            x.shape()
        );
        Ok(if self.are_first { 1 } else { x.rank() - 1 })
    }

    /// A vector with a value for each channel of `x`, reshaped to broadcast over it.
    fn spread(self, what: &str, vector: &Tensor, x: &Tensor) -> Result<Tensor> {
        let axis = self.axis(x)?;
        let (count, given) = (x.shape()[axis], vector.shape());
        ensure!(
            given == [count],
            "{what} must have the shape [{count}] of the channels, not {given:?}"
        );
        let shape: Shape =
            (axis..x.rank()).map(|other| if other == axis { count } else { 1 }).collect();
        vector.clone().reshaped(&shape)
    }
}
