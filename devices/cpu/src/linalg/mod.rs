//! Products, factorisations and solvers of matrices, which may come in batches.

mod dense;
mod eigen;
mod einsum;
mod householder;
mod product;
mod solve;
mod svd;
mod triangular;

use tenon_abi::{Registrar, Result, Tensor, bail};

pub fn register(registrar: &mut Registrar) {
    eigen::register(registrar);
    einsum::register(registrar);
    householder::register(registrar);
    product::register(registrar);
    solve::register(registrar);
    svd::register(registrar);
}

/// A tensor's batch dimensions, rows and columns.
fn matrices(x: &Tensor) -> Result<(&[usize], usize, usize)> {
    match x.shape() {
        &[ref batch @ .., rows, columns] => Ok((batch, rows, columns)),
        shape => bail!(InvalidArgument, "expected matrices, but the shape is {shape:?}"),
    }
}
