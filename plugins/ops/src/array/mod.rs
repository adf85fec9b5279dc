//! Ops that make tensors or move their elements about.

mod blocks;
mod checks;
mod diagonals;
mod fill;
mod gather;
mod gradient;
mod join;
mod layout;
mod search;
mod shapes;
mod slice;

use tenon_abi::Registrar;

pub use gather::{INDICES, POLICY, gathered, gathered_nd};
pub use gradient::{ungather, ungather_nd};
pub use shapes::set_shape_vector;
pub use slice::MASKS;

const ANY: &str = "T: type";

pub fn register(registrar: &mut Registrar) {
    blocks::register(registrar);
    checks::register(registrar);
    diagonals::register(registrar);
    fill::register(registrar);
    gather::register(registrar);
    join::register(registrar);
    layout::register(registrar);
    search::register(registrar);
    shapes::register(registrar);
    slice::register(registrar);
}
