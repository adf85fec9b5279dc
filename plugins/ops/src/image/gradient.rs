//! The gradients of resizing.

use tenon_abi::{DType, Gradient};

use crate::term::{Gradients, Terms, missing, none, to};

const ALIGNMENT: &[&str] = &["align_corners", "half_pixel_centers"];

pub fn of(g: &Gradient) -> Gradients {
    let (op, x, dy) = (g.node.op(), g.x(0), g.dy(0));
    let size = || g.shape(0).with("Slice", &[g.ints(&[1]), g.ints(&[2])], &[]);
    match op {
        "ResizeBilinear" | "ResizeBicubic" if g.inputs[0].dtype.is_float() => {
            to([dy.like(&format!("{op}Grad"), &[x.cast(DType::F32)], ALIGNMENT).as_number()])
        }
        "ResizeNearestNeighbor" => to([dy.like("ResizeNearestNeighborGrad", &[size()], ALIGNMENT)]),
        "ResizeBilinearGrad" | "ResizeBicubicGrad" | "ResizeNearestNeighborGrad" => {
            to([dy.like(op.trim_end_matches("Grad"), &[size()], ALIGNMENT)])
        }
        "ResizeBilinear" | "ResizeBicubic" => none(g),
        _ if op.contains("NonMaxSuppression") || op.starts_with("DrawBoundingBoxes") => none(g),
        _ => missing(g),
    }
}
