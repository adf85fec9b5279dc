//! Kernels that make tensors or move their elements about, for every type.

mod blocks;
mod checks;
mod diagonals;
mod fill;
pub mod gather;
mod join;
mod layout;
pub mod scatter;
mod search;
mod select;
mod shapes;
pub mod slice;

use tenon_abi::Registrar;

pub fn register(registrar: &mut Registrar) {
    blocks::register(registrar);
    checks::register(registrar);
    diagonals::register(registrar);
    fill::register(registrar);
    gather::register(registrar);
    join::register(registrar);
    layout::register(registrar);
    scatter::register(registrar);
    search::register(registrar);
    select::register(registrar);
    shapes::register(registrar);
    slice::register(registrar);
}
