//! Lists of tensors, which are values: each op that changes one returns another.
//!
//! What a list [holds](TensorInfo::held) is true of every element, set or not.

use tenon_abi::{Dim, Infer, PartialShape, Registrar, Result, TensorInfo};

use super::count;
use crate::define::{define, unchanged};
use crate::dims::merge_all;
use crate::rules::known;

const ELEMENTS: &str = "element_dtype: type";
const SHAPED: &str = "element_dtype: type; shape_type: {int32, int64}";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, super::gradient::of;
        EmptyTensorList "(element_shape: shape_type, max_num_elements: int32) -> (handle: variant)"
            [SHAPED] => |op| hold(op, declared(op, 0));
        TensorListReserve "(element_shape: shape_type, num_elements: int32) -> (handle: variant)"
            [SHAPED] => |op| hold(op, declared(op, 0));
        TensorListFromTensor
            "(tensor: element_dtype, element_shape: shape_type) -> (output_handle: variant)"
            [SHAPED] => |op| hold(op, op.dims(0).and_then(|dims| Some(dims.get(1..)?.to_vec())));
        TensorListScatter "(tensor: element_dtype, indices: int32, element_shape: shape_type)
            -> (output_handle: variant)" [SHAPED] => |op| op.scalars();
        TensorListScatterV2 "(tensor: element_dtype, indices: int32, element_shape: shape_type,
            num_elements: int32) -> (output_handle: variant)" [SHAPED] => |op| op.scalars();
        TensorListSplit "(tensor: element_dtype, element_shape: shape_type, lengths: int64)
            -> (output_handle: variant)" [SHAPED] => |op| op.scalars();

        TensorListPushBack "(input_handle: variant, tensor: element_dtype)
            -> (output_handle: variant)" [ELEMENTS] => |op| admit(op, &op.inputs[1].shape);
        TensorListPopBack "(input_handle: variant, element_shape: int32)
            -> (output_handle: variant, tensor: element_dtype)" [ELEMENTS] => pop_back;
        TensorListSetItem "(input_handle: variant, index: int32, item: element_dtype)
            -> (output_handle: variant)"
            [ELEMENTS, "resize_if_index_out_of_bounds: bool = false"] => set_item;
        TensorListScatterIntoExistingList
            "(input_handle: variant, tensor: element_dtype, indices: int32)
            -> (output_handle: variant)" [ELEMENTS] => |op| op.scalars();
        TensorListResize "(input_handle: variant, size: int32) -> (output_handle: variant)"
            [] => |op| op.scalars();
        TensorListConcatLists "(input_a: variant, input_b: variant) -> (output: variant)"
            [ELEMENTS] => unchanged;

        TensorListLength "(input_handle: variant) -> (length: int32)" [] => |op| op.scalars();
        TensorListElementShape "(input_handle: variant) -> (element_shape: shape_type)"
            ["shape_type: {int32, int64}"] => |_| Ok(());
        TensorListGetItem "(input_handle: variant, index: int32, element_shape: Tshape)
            -> (item: element_dtype)" [ELEMENTS, "Tshape: {int32, int64} = int32"]
            => |op| Ok(known(held(op))?.to_vec());
        TensorListGather "(input_handle: variant, indices: int32, element_shape: int32)
            -> (values: element_dtype)" [ELEMENTS] => |op| stacked(op, Some(count(op, 1)), 2);
        TensorListStack "(input_handle: variant, element_shape: int32) -> (tensor: element_dtype)"
            [ELEMENTS, "num_elements: int = -1"]
            => |op| stacked(op, op.attr::<usize>("num_elements").ok().map(Dim::from), 1);
        TensorListConcat "(input_handle: variant) -> (tensor: element_dtype, lengths: int64)"
            [ELEMENTS, "element_shape: shape = unknown"] => |op| op.set_shape(1, [Dim::UNKNOWN]);
        TensorListConcatV2 "(input_handle: variant, element_shape: shape_type, leading_dims: int64)
            -> (tensor: element_dtype, lengths: int64)"
            [SHAPED] => |op| op.set_shape(1, [Dim::UNKNOWN]);
    }
}

/// The sizes that an `element_shape` input fixes. A symbol fixes none, as it might be -1.
fn declared(op: &Infer, input: usize) -> Option<Vec<Dim>> {
    let sizes = op.inputs[input].values().filter(|_| op.inputs[input].shape.rank() == Some(1))?;
    Some(sizes.iter().map(|size| size.size().map_or(Dim::UNKNOWN, Dim::from)).collect())
}

fn held<'a>(op: &Infer<'a>) -> Option<&'a [Dim]> {
    op.inputs[0].held()?.shape.dims()
}

/// Makes the first output a list whose elements have this shape.
fn hold(op: &mut Infer, element: Option<Vec<Dim>>) -> Result<()> {
    op.outputs[0].shape = PartialShape::of_rank(0);
    let held = TensorInfo::new(op.attr("element_dtype")?, known(element)?.into_iter().collect());
    op.outputs[0].set_held(held);
    Ok(())
}

/// Keeps what stays true of a list's elements once it has taken `item`.
fn admit(op: &mut Infer, item: &PartialShape) -> Result<()> {
    let common = op.inputs[0].held().map(|held| held.shape.common(item));
    hold(op, common.and_then(|shape| Some(shape.dims()?.to_vec())))
}

fn set_item(op: &mut Infer) -> Result<()> {
    let grows: bool = op.attr("resize_if_index_out_of_bounds")?;
    if grows { hold(op, None) } else { admit(op, &op.inputs[2].shape) }
}

fn pop_back(op: &mut Infer) -> Result<()> {
    hold(op, held(op).map(<[Dim]>::to_vec))?;
    op.set_shape(1, known(held(op))?.iter().copied())
}

fn stacked(op: &Infer, count: Option<Dim>, element_shape: usize) -> Result<Vec<Dim>> {
    let element = match (held(op), declared(op, element_shape)) {
        (Some(held), Some(declared)) => merge_all(held, &declared)?,
        (held, declared) => known(declared.or(held.map(<[Dim]>::to_vec)))?,
    };
    Ok([vec![count.unwrap_or(Dim::UNKNOWN)], element].concat())
}
