//! Tensors that hold tensors: lists, TF1's arrays, and optional values.

mod gradient;
mod tensor_array;
mod tensor_list;

use tenon_abi::{Dim, Infer, Registrar};

use crate::define::define;
use crate::dims::product;

pub fn register(registrar: &mut Registrar) {
    tensor_array::register(registrar);
    tensor_list::register(registrar);
    define! { registrar, gradient::of;
        OptionalNone "() -> (optional: variant)" [] => |op| op.scalars();
        OptionalFromValue "(components: Toutput_types) -> (optional: variant)"
            ["Toutput_types: list(type) >= 1"] => |op| op.scalars();
        OptionalHasValue "(optional: variant) -> (has_value: bool)" [] => |op| op.scalars();
        OptionalGetValue "(optional: variant) -> (components: output_types)"
            ["output_types: list(type) >= 1; output_shapes: list(shape) >= 1"] => |_| Ok(());
    }
}

/// The number of elements in an input.
fn count(op: &Infer, input: usize) -> Dim {
    op.dims(input).map_or(Dim::UNKNOWN, |dims| product(op, dims))
}
