//! Reductions and scans, over axes and over segments; counting, ranking and searching.

mod axes;
mod count;
mod fold;
mod rank;
mod scan;
mod segment;

use tenon_abi::{Registrar, Result, Tensor};

pub use fold::{Fold, sum};

pub fn register(registrar: &mut Registrar) {
    axes::register(registrar);
    count::register(registrar);
    rank::register(registrar);
    scan::register(registrar);
    segment::register(registrar);
}

/// The axis that a scalar names, and the sizes before, along and after it.
fn around(x: &Tensor, axis: &Tensor) -> Result<(usize, [usize; 3])> {
    let axis = tenon_geometry::axis(crate::args::scalar_int("the axis", axis)?, x.rank())?;
    let (before, rest) = x.shape().split_at(axis);
    Ok((axis, [before.iter().product(), rest[0], rest[1..].iter().product()]))
}
