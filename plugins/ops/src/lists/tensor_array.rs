//! TF1's arrays of tensors, which are resources. The `flow` values only order the ops.

use tenon_abi::{Dim, Infer, Op, PartialShape, Result, TensorInfo};

use crate::dims::product;
use crate::rules::{Rules, known};

pub fn ops() -> Vec<Op> {
    let array = |signature: &str| Op::new(&format!("TensorArray{signature}")).stateful();
    let write = |signature| array(signature).attrs("T: type").rule(|op| op.same_shape_as(3));
    vec![
        array("V3(size: int32) -> (handle: resource, flow: float)")
            .attrs("dtype: type; element_shape: shape = unknown; dynamic_size: bool = false")
            .attrs("clear_after_read: bool = true; identical_element_shapes: bool = false")
            .attrs("tensor_array_name: string = ''")
            .rule(create),
        write(
            "WriteV3(handle: resource, index: int32, value: T, flow_in: float) -> (flow_out: float)",
        ),
        write(
            "ScatterV3(handle: resource, indices: int32, value: T, flow_in: float) -> (flow_out: float)",
        ),
        write(
            "SplitV3(handle: resource, value: T, lengths: int64, flow_in: float) -> (flow_out: float)",
        ),
        array("ReadV3(handle: resource, index: int32, flow_in: float) -> (value: dtype)")
            .attrs("dtype: type")
            .dims(element),
        array("GatherV3(handle: resource, indices: int32, flow_in: float) -> (value: dtype)")
            .attrs("dtype: type; element_shape: shape = unknown")
            .dims(|op| {
                let count = op.dims(1).map_or(Dim::UNKNOWN, |dims| product(op, dims));
                Ok([vec![count], element(op)?].concat())
            }),
        array("ConcatV3(handle: resource, flow_in: float) -> (value: dtype, lengths: int64)")
            .attrs("dtype: type; element_shape_except0: shape = unknown")
            .rule(|op| op.set_shape(1, [Dim::UNKNOWN])),
        array("SizeV3(handle: resource, flow_in: float) -> (size: int32)").rule(|op| op.scalars()),
        array("CloseV3(handle: resource) -> ()"),
    ]
}

fn create(op: &mut Infer) -> Result<()> {
    op.scalars()?;
    let held = TensorInfo::new(op.attr("dtype")?, op.attr::<PartialShape>("element_shape")?);
    op.outputs[0].set_held(held);
    Ok(())
}

/// The sizes that the array was declared with. Elements may differ in the others.
fn element(op: &Infer) -> Result<Vec<Dim>> {
    let dims = known(known(op.inputs[0].held())?.shape.dims())?;
    Ok(dims.iter().map(|dim| dim.size().map_or(Dim::UNKNOWN, Dim::from)).collect())
}
