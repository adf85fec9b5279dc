//! Ops that make tensors or move their elements about.

mod blocks;
mod checks;
mod diagonals;
mod fill;
mod gather;
mod join;
mod layout;
mod search;
mod shapes;
mod slice;

use tenon_abi::Registrar;

pub use gather::{gathered, gathered_nd};
pub use shapes::set_shape_vector;
pub use slice::MASKS;

pub fn register(registrar: &mut Registrar) {
    let groups = [
        blocks::ops(),
        checks::ops(),
        diagonals::ops(),
        fill::ops(),
        gather::ops(),
        join::ops(),
        layout::ops(),
        search::ops(),
        shapes::ops(),
        slice::ops(),
    ];
    groups.into_iter().flatten().for_each(|op| registrar.op(op));
}
