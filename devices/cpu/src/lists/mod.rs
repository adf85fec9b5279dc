//! Tensors that hold tensors: lists, TF1's arrays, and optional values.

mod elements;
mod named;
mod nested;
mod optional;
mod tensor_array;
mod tensor_list;

use tenon_abi::{Context, DType, Object, Registrar, Result, Tensor, ensure};

pub use self::elements::unstack;

const MAX_DEPTH: usize = 64;
const MAX_NESTED: usize = 1 << 18;

pub fn register(registrar: &mut Registrar) {
    optional::register(registrar);
    tensor_array::register(registrar);
    tensor_list::register(registrar);
}

/// Zeros in the shape of `x`, and of whatever a list or an optional holds.
pub fn zeros_like(context: &dyn Context, x: &Tensor) -> Result<Tensor> {
    zeros_within(context, x, 0, &mut 0)
}

fn zeros_within(
    context: &dyn Context,
    x: &Tensor,
    depth: usize,
    seen: &mut usize,
) -> Result<Tensor> {
    if x.dtype() != DType::VARIANT {
        return context.zeros(x.dtype(), x.shape());
    }
    // One value may be held many times at each level.
    *seen += x.len().max(1);
    ensure!(
        depth < MAX_DEPTH && *seen <= MAX_NESTED,
        "lists and optional values can be nested {MAX_DEPTH} deep, and hold {MAX_NESTED} others"
    );
    let mut y = x.clone();
    for object in y.as_mut_slice::<Object>()? {
        let held: Vec<&mut Tensor> = match object.get::<optional::Optional>() {
            Ok(_) => object.make_mut::<optional::Optional>()?.0.iter_mut().flatten().collect(),
            Err(_) => object.make_mut::<tensor_list::List>()?.items.iter_mut().flatten().collect(),
        };
        for tensor in held {
            *tensor = zeros_within(context, tensor, depth + 1, seen)?;
        }
    }
    Ok(y)
}
