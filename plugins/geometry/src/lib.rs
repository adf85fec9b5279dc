//! Axes, broadcasting and sliding windows, with TensorFlow's rules.
//!
//! This is a plain library, not a plugin, so that shape functions, passes and the kernels of any
//! device read a node's attributes in the same way.
//!
//! It is published only because Tenon's own crates need it, and may change in any release.
#![forbid(unsafe_code)]

mod equation;
mod gather;
mod slice;
mod view;
mod window;

use tenon_abi::{Result, Shape, ensure};

pub use equation::{Equation, Label};
pub use gather::gather_axes;
pub use slice::{SliceMasks, Subscript, slice_position, slice_range};
pub use view::{Axis, View};
pub use window::{Padding, Slide, Span, Window};

/// An axis of a tensor of this rank, where a negative one counts from the end.
#[inline]
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let signed = rank as i64;
    ensure!((-signed..signed).contains(&axis), "axis {axis} is out of range for rank {rank}");
    Ok((if axis < 0 { axis + signed } else { axis }) as usize)
}

/// The shape that two shapes broadcast to.
pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from(long);
    for (dim, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *dim == 1 {
            *dim = other;
        }
        ensure!(other == 1 || other == *dim, "the shapes {a:?} and {b:?} do not broadcast");
    }
    Ok(shape)
}
