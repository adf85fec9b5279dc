//! TF1's arrays of tensors, which are resources. The `flow` values only order the ops.

use tenon_abi::{Dim, Infer, PartialShape, Registrar, Result, TensorInfo};

use super::count;
use crate::define::define;
use crate::rules::known;

pub fn register(registrar: &mut Registrar) {
    define! { registrar, crate::term::missing;
        TensorArrayV3 "(size: int32) -> (handle: resource, flow: float)"
            ["dtype: type; element_shape: shape = unknown; dynamic_size: bool = false",
             "clear_after_read: bool = true; identical_element_shapes: bool = false",
             "tensor_array_name: string = ''"] stateful => create;
        TensorArrayWriteV3 "(handle: resource, index: int32, value: T, flow_in: float)
            -> (flow_out: float)" ["T: type"] stateful => |op| op.same_shape_as(3);
        TensorArrayScatterV3 "(handle: resource, indices: int32, value: T, flow_in: float)
            -> (flow_out: float)" ["T: type"] stateful => |op| op.same_shape_as(3);
        TensorArraySplitV3 "(handle: resource, value: T, lengths: int64, flow_in: float)
            -> (flow_out: float)" ["T: type"] stateful => |op| op.same_shape_as(3);
        TensorArrayReadV3 "(handle: resource, index: int32, flow_in: float) -> (value: dtype)"
            ["dtype: type"] stateful => element;
        TensorArrayGatherV3 "(handle: resource, indices: int32, flow_in: float) -> (value: dtype)"
            ["dtype: type; element_shape: shape = unknown"] stateful
            => |op| Ok([vec![count(op, 1)], element(op)?].concat());
        TensorArrayConcatV3 "(handle: resource, flow_in: float) -> (value: dtype, lengths: int64)"
            ["dtype: type; element_shape_except0: shape = unknown"] stateful
            => |op| op.set_shape(1, [Dim::UNKNOWN]);
        TensorArraySizeV3 "(handle: resource, flow_in: float) -> (size: int32)"
            [] stateful => |op| op.scalars();
        TensorArrayCloseV3 "(handle: resource) -> ()" [] stateful => |op| op.scalars();
    }
}

fn create(op: &mut Infer) -> Result<()> {
    op.scalars()?;
    let held = TensorInfo::new(op.attr("dtype")?, op.attr::<PartialShape>("element_shape")?);
    op.outputs[0].set_held(held);
    Ok(())
}

/// The sizes that the array was declared with. Elements may differ in the others.
fn element(op: &mut Infer) -> Result<Vec<Dim>> {
    let dims = known(known(op.inputs[0].held())?.shape.dims())?;
    Ok(dims.iter().map(|dim| dim.size().map_or(Dim::UNKNOWN, Dim::from)).collect())
}
