//! Values that may be absent.

use tenon_abi::{Call, Node, Object, PartialShape, Registrar, Result, Tensor, bail, ensure};

use super::nested::release;
use crate::args::{plain, prepared};

#[derive(Clone)]
pub struct Optional(pub Option<Vec<Tensor>>);

impl Drop for Optional {
    fn drop(&mut self) {
        release(self.0.take().into_iter().flatten());
    }
}

pub fn register(registrar: &mut Registrar) {
    plain(registrar, "OptionalNone", |call| wrap(call, None));
    plain(registrar, "OptionalFromValue", |call| {
        let values = call.take_rest().to_vec();
        wrap(call, Some(values))
    });
    plain(registrar, "OptionalHasValue", |call| {
        let [optional] = call.take_inputs()?;
        call.set_output(
            0,
            Tensor::scalar(optional.item::<Object>()?.get::<Optional>()?.0.is_some()),
        )
    });
    let declared = |node: &Node| {
        Ok((node.attr::<Vec<_>>("output_types")?, node.attr::<Vec<PartialShape>>("output_shapes")?))
    };
    prepared(registrar, "OptionalGetValue", declared, |call, (types, shapes)| {
        let [optional] = call.take_inputs()?;
        let Some(values) = &optional.item::<Object>()?.get::<Optional>()?.0 else {
            bail!(InvalidArgument, "the optional has no value");
        };
        let fits = values.iter().map(Tensor::dtype).eq(types.iter().copied())
            && shapes.len() == values.len()
            && shapes.iter().zip(values).all(|(shape, value)| shape.admits(value.shape()));
        ensure!(fits, "the optional holds {values:?}, not {types:?} of shapes {shapes:?}");
        values
            .iter()
            .enumerate()
            .try_for_each(|(index, value)| call.set_output(index, value.clone()))
    });
}

fn wrap(call: &mut Call, values: Option<Vec<Tensor>>) -> Result<()> {
    call.set_output(0, Tensor::scalar(Object::new(Optional(values))))
}
