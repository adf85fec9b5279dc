//! The gradient for a list is a list, in which an element that was never set stands for zeros.

use tenon_abi::{Attr, DType, Gradient};

use crate::term::{Gradients, Term, Terms, missing, none, skipping, to};

const TYPE: &[&str] = &["element_dtype"];

pub fn of(g: &Gradient) -> Gradients {
    let dy = g.dy(0);
    match g.node.op() {
        "EmptyTensorList" | "TensorListReserve" | "OptionalNone" => none(g),
        "TensorListFromTensor" => to([dy.like("TensorListStack", &[row(g, g.shape(0))], TYPE)]),
        "TensorListStack" => to([dy.zip("TensorListFromTensor", row(g, dy.map("Shape")))]),
        "TensorListScatter" | "TensorListScatterV2" => {
            to([dy.like("TensorListGather", &[g.x(1), row(g, g.shape(0))], TYPE)])
        }
        "TensorListPushBack" => {
            let popped = dy.like("TensorListPopBack", &[g.shape(1)], TYPE);
            to([popped, popped.sibling(1)])
        }
        "TensorListPopBack" => to([dy.zip("TensorListPushBack", g.dy(1))]),
        "TensorListResize" => to([resized(g, dy)]),
        "TensorListGetItem" => {
            let attrs = [("shape_type", Attr::from(DType::I32))];
            let shape = g.x(0).with("TensorListElementShape", &[], &attrs);
            let unset = shape.like("TensorListReserve", &[g.x(0).map("TensorListLength")], TYPE);
            to([unset.with("TensorListSetItem", &[g.x(1), dy], &[])])
        }
        "TensorListSetItem" => {
            let item = dy.like("TensorListGetItem", &[g.x(1), g.shape(2)], TYPE);
            let rest = dy.with("TensorListSetItem", &[g.x(1), item.map("ZerosLike")], &[]);
            let grows = g.attr("resize_if_index_out_of_bounds")?;
            Ok([to([if grows { resized(g, rest) } else { rest }])?, skipping(1, [item])?].concat())
        }
        _ => missing(g),
    }
}

/// A shape without its first dimension.
fn row<'g>(g: &'g Gradient, shape: Term<'g>) -> Term<'g> {
    shape.with("Slice", &[g.ints(&[1]), g.ints(&[-1])], &[])
}

/// A list, made as long as the forward op's.
fn resized<'g>(g: &'g Gradient, list: Term<'g>) -> Term<'g> {
    list.zip("TensorListResize", g.x(0).map("TensorListLength"))
}
