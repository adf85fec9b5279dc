//! Tensors that hold tensors: lists, TF1's arrays, and optional values.

mod tensor_array;
mod tensor_list;

use tenon_abi::{Op, Registrar};

use crate::rules::Rules;

pub fn register(registrar: &mut Registrar) {
    let groups = [tensor_list::ops(), tensor_array::ops(), optionals()];
    groups.into_iter().flatten().for_each(|op| registrar.op(op));
}

fn optionals() -> Vec<Op> {
    vec![
        Op::new("OptionalNone() -> (optional: variant)").rule(|op| op.scalars()),
        Op::new("OptionalFromValue(components: Toutput_types) -> (optional: variant)")
            .attrs("Toutput_types: list(type) >= 1")
            .rule(|op| op.scalars()),
        Op::new("OptionalHasValue(optional: variant) -> (has_value: bool)").rule(|op| op.scalars()),
        Op::new("OptionalGetValue(optional: variant) -> (components: output_types)")
            .attrs("output_types: list(type) >= 1; output_shapes: list(shape) >= 1"),
    ]
}
