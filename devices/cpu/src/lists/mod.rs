//! Tensors that hold tensors: lists, TF1's arrays, and optional values.

mod elements;
mod optional;
mod tensor_array;
mod tensor_list;

use tenon_abi::{Context, DType, Object, Registrar, Result, Tensor};

use crate::copy::zeros;

pub fn register(registrar: &mut Registrar) {
    optional::register(registrar);
    tensor_array::register(registrar);
    tensor_list::register(registrar);
}

/// Zeros in the shape of `x`, and of whatever a list or an optional holds.
pub fn zeros_like(context: &dyn Context, x: &Tensor) -> Result<Tensor> {
    if x.dtype() != DType::VARIANT {
        return zeros(context, x.dtype(), x.shape());
    }
    let mut y = x.clone();
    for object in y.as_mut_slice::<Object>()? {
        let held: Vec<&mut Tensor> = match object.get::<optional::Optional>() {
            Ok(_) => object.make_mut::<optional::Optional>()?.0.iter_mut().flatten().collect(),
            Err(_) => object.make_mut::<tensor_list::List>()?.items.iter_mut().flatten().collect(),
        };
        for tensor in held {
            *tensor = zeros_like(context, tensor)?;
        }
    }
    Ok(y)
}
