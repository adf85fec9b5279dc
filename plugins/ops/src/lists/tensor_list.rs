//! Lists of tensors, which are values: each op that changes one returns another.
//!
//! What a list [holds](TensorInfo::held) is true of every element, set or not.

use tenon_abi::{Dim, Infer, Op, PartialShape, Result, TensorInfo};

use crate::dims::{merge_all, product};
use crate::rules::{Rules, common, known};

const ELEMENTS: &str = "element_dtype: type";
const SHAPED: &str = "element_dtype: type; shape_type: {int32, int64}";

pub fn ops() -> Vec<Op> {
    let list = |signature: &str| Op::new(&format!("TensorList{signature}"));
    vec![
        Op::new("EmptyTensorList(element_shape: shape_type, max_num_elements: int32) -> (handle: variant)")
            .attrs(SHAPED)
            .rule(|op| hold(op, declared(op, 0))),
        list("Reserve(element_shape: shape_type, num_elements: int32) -> (handle: variant)")
            .attrs(SHAPED)
            .rule(|op| hold(op, declared(op, 0))),
        list("FromTensor(tensor: element_dtype, element_shape: shape_type) -> (output_handle: variant)")
            .attrs(SHAPED)
            .rule(|op| hold(op, row(op, 0).map(<[Dim]>::to_vec))),
        list("Scatter(tensor: element_dtype, indices: int32, element_shape: shape_type) -> (output_handle: variant)")
            .attrs(SHAPED)
            .rule(|op| op.scalars()),
        list("ScatterV2(tensor: element_dtype, indices: int32, element_shape: shape_type, num_elements: int32) -> (output_handle: variant)")
            .attrs(SHAPED)
            .rule(|op| op.scalars()),
        list("Split(tensor: element_dtype, element_shape: shape_type, lengths: int64) -> (output_handle: variant)")
            .attrs(SHAPED)
            .rule(|op| op.scalars()),
        list("PushBack(input_handle: variant, tensor: element_dtype) -> (output_handle: variant)")
            .attrs(ELEMENTS)
            .rule(|op| admit(op, op.dims(1))),
        list("SetItem(input_handle: variant, index: int32, item: element_dtype) -> (output_handle: variant)")
            .attrs("element_dtype: type; resize_if_index_out_of_bounds: bool = false")
            .rule(|op| {
                let grows: bool = op.attr("resize_if_index_out_of_bounds")?;
                admit(op, op.dims(2).filter(|_| !grows))
            }),
        list("ScatterIntoExistingList(input_handle: variant, tensor: element_dtype, indices: int32) -> (output_handle: variant)")
            .attrs(ELEMENTS)
            .rule(|op| op.scalars()),
        list("Resize(input_handle: variant, size: int32) -> (output_handle: variant)")
            .rule(|op| op.scalars()),
        list("ConcatLists(input_a: variant, input_b: variant) -> (output: variant)")
            .attrs(ELEMENTS)
            .unchanged(),
        list("PopBack(input_handle: variant, element_shape: int32) -> (output_handle: variant, tensor: element_dtype)")
            .attrs(ELEMENTS)
            .rule(|op| {
                hold(op, held(op).map(<[Dim]>::to_vec))?;
                op.set_shape(1, known(held(op))?.iter().copied())
            }),
        list("Length(input_handle: variant) -> (length: int32)").rule(|op| op.scalars()),
        list("ElementShape(input_handle: variant) -> (element_shape: shape_type)")
            .attrs("shape_type: {int32, int64}"),
        list("GetItem(input_handle: variant, index: int32, element_shape: Tshape) -> (item: element_dtype)")
            .attrs("element_dtype: type; Tshape: {int32, int64} = int32")
            .dims(|op| Ok(known(held(op))?.to_vec())),
        list("Gather(input_handle: variant, indices: int32, element_shape: int32) -> (values: element_dtype)")
            .attrs(ELEMENTS)
            .dims(|op| stacked(op, op.dims(1).map_or(Dim::UNKNOWN, |dims| product(op, dims)), 2)),
        list("Stack(input_handle: variant, element_shape: int32) -> (tensor: element_dtype)")
            .attrs("element_dtype: type; num_elements: int = -1")
            .dims(|op| stacked(op, op.attr::<usize>("num_elements").map_or(Dim::UNKNOWN, Dim::from), 1)),
        list("Concat(input_handle: variant) -> (tensor: element_dtype, lengths: int64)")
            .attrs("element_dtype: type; element_shape: shape = unknown")
            .rule(|op| op.set_shape(1, [Dim::UNKNOWN])),
        list("ConcatV2(input_handle: variant, element_shape: shape_type, leading_dims: int64) -> (tensor: element_dtype, lengths: int64)")
            .attrs(SHAPED)
            .rule(|op| op.set_shape(1, [Dim::UNKNOWN])),
    ]
}

/// The sizes that an `element_shape` input fixes. A symbol fixes none, as it might be -1.
fn declared(op: &Infer, input: usize) -> Option<Vec<Dim>> {
    let sizes = op.inputs[input].values().filter(|_| op.inputs[input].shape.rank() == Some(1))?;
    Some(sizes.iter().map(|size| size.size().map_or(Dim::UNKNOWN, Dim::from)).collect())
}

fn row<'a>(op: &Infer<'a>, input: usize) -> Option<&'a [Dim]> {
    op.dims(input)?.get(1..)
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
fn admit(op: &mut Infer, item: Option<&[Dim]>) -> Result<()> {
    hold(op, held(op).zip(item).and_then(|(held, item)| common(held, item)))
}

fn stacked(op: &Infer, count: Dim, element_shape: usize) -> Result<Vec<Dim>> {
    let element = match (held(op), declared(op, element_shape)) {
        (Some(held), Some(declared)) => merge_all(held, &declared)?,
        (held, declared) => known(declared.or(held.map(<[Dim]>::to_vec)))?,
    };
    Ok([vec![count], element].concat())
}
