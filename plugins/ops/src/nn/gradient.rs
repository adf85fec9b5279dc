//! The gradients of layers, and of the ops that compute those gradients.

use tenon_abi::{DType, Gradient};

use crate::term::{Gradients, Term, Terms, missing, skipping, to};

const WINDOW: &[&str] =
    &["ksize", "strides", "padding", "explicit_paddings", "data_format", "dilations", "rates"];
const LOCAL: &[&str] = &["depth_radius", "bias", "alpha", "beta"];

pub fn of(g: &Gradient) -> Gradients {
    let (op, x, y, dy) = (g.node.op(), g.x(0), g.y(0), g.dy(0));
    let back = format!("{op}Grad");
    let last = || g.int(-1);
    match op {
        "Relu" | "Relu6" | "Elu" | "Selu" => to([dy.zip(&back, y)]),
        "LeakyRelu" | "Softplus" | "Softsign" => to([dy.like(&back, &[x], &["alpha"])]),
        "ReluGrad" | "Relu6Grad" | "LeakyReluGrad" => to([dy.like(op, &[g.x(1)], &["alpha"])]),
        "EluGrad" | "SeluGrad" => to([
            dy.zip(op, g.x(1)),
            g.x(1).zip("Less", g.number(0.0)).select(dy * x, g.number(0.0)),
        ]),
        "SoftplusGrad" => {
            to([dy.zip(op, g.x(1)), g.x(1).map("Sigmoid").zip("SigmoidGrad", dy * x)])
        }
        "SoftsignGrad" => {
            to([dy.zip(op, g.x(1)), dy * y * -2.0 * g.x(1).map("Sign") / (g.x(1).map("Abs") + 1.0)])
        }
        "BiasAdd" | "BiasAddV1" => to([dy, dy.like("BiasAddGrad", &[], &["data_format"])]),
        "BiasAddGrad" => to([x.map("ZerosLike").like("BiasAdd", &[dy], &["data_format"])]),
        "Softmax" => to([through_softmax(g, dy, y)]),
        "LogSoftmax" => to([dy - dy.sum_keeping(last()) * y.map("Exp")]),
        "SoftmaxCrossEntropyWithLogits" | "SparseSoftmaxCrossEntropyWithLogits" => {
            // The second output is the gradient itself, so its own gradient is of the second order.
            let dy = dy.zip("ExpandDims", last());
            let dx = dy * g.y(1) + through_softmax(g, g.dy(1), x.map("Softmax"));
            match op.starts_with("Sparse") {
                true => to([dx]),
                false => to([
                    dx.unbroadcast(0, 0),
                    (-dy * x.map("LogSoftmax") - g.dy(1)).unbroadcast(1, 0),
                ]),
            }
        }
        "L2Loss" => to([x * dy]),
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => batch_norm(g),
        "LRN" => to([dy.like("LRNGrad", &[x, y], LOCAL)]),
        _ => missing(g),
    }
}

fn through_softmax<'g>(g: &'g Gradient, dy: Term<'g>, softmax: Term<'g>) -> Term<'g> {
    (dy - (dy * softmax).sum_keeping(g.int(-1))) * softmax
}

fn batch_norm(g: &Gradient) -> Gradients {
    let statistics = if g.attr("is_training")? { [g.y(3), g.y(4)] } else { [g.x(3), g.x(4)] };
    let mut inputs = [[g.x(0), g.x(1).cast(DType::F32)], statistics].concat();
    inputs.extend((g.output_count() > 5).then(|| g.y(5)));
    let op = g.node.op().replace("Norm", "NormGrad");
    let all = g.dy(0).like(&op, &inputs, &["epsilon", "data_format", "is_training"]);
    to([0, 1, 2].map(|index| all.sibling(index)))
}

pub fn of_window<'g>(g: &'g Gradient) -> Gradients {
    let (op, x, y, dy) = (g.node.op(), g.x(0), g.y(0), g.dy(0));
    let (layer, part) = op.split_once("Backprop").unwrap_or((op, ""));
    let version = if layer == "Conv3D" { "V2" } else { "" };
    let (to_input, to_filter) =
        (format!("{layer}BackpropInput{version}"), format!("{layer}BackpropFilter{version}"));
    // A convolution and its two gradients are three views of one trilinear form.
    if layer.contains("Conv") {
        let input =
            |shape: usize, filter, dy| g.shape(shape).like(&to_input, &[filter, dy], WINDOW);
        let filter = |x: Term<'g>, dy| x.like(&to_filter, &[g.shape(1), dy], WINDOW);
        return match part.trim_end_matches("V2") {
            "" => to([input(0, g.x(1), dy), filter(x, dy)]),
            "Input" => skipping(1, [filter(dy, g.x(2)), dy.like(layer, &[g.x(1)], WINDOW)]),
            _ => {
                let mut gradients =
                    skipping(1, [input(0, dy, g.x(2)), x.like(layer, &[dy], WINDOW)])?;
                gradients.swap(0, 1);
                Ok(gradients)
            }
        };
    }
    // The second versions of pooling ops take their sizes and strides as their last inputs.
    let window = (0..g.inputs.len())
        .rev()
        .take(if op.ends_with("V2") { 2 } else { 0 })
        .rev()
        .map(|index| g.x(index));
    let inputs = |first: [_; 2]| first.into_iter().chain(window.clone()).collect::<Vec<_>>();
    match op {
        "AvgPool" | "AvgPool3D" => to([g.shape(0).like(&format!("{op}Grad"), &[dy], WINDOW)]),
        "AvgPoolGrad" | "AvgPool3DGrad" => {
            skipping(1, [dy.like(op.trim_end_matches("Grad"), &[], WINDOW)])
        }
        "MaxPool" | "MaxPool3D" => to([x.like(&format!("{op}Grad"), &[y, dy], WINDOW)]),
        "MaxPoolV2" => to([x.like("MaxPoolGradV2", &inputs([y, dy]), WINDOW)]),
        "MaxPoolWithArgmax" => to([x.like("MaxPoolGrad", &[y, dy], WINDOW)]),
        "MaxPoolGrad" | "MaxPoolGradV2" | "MaxPool3DGrad"
            if g.attr("padding") != Ok("EXPLICIT".to_owned()) =>
        {
            let names = ["ksize", "strides", "padding", "data_format"];
            skipping(2, [x.like(&op.replace("Grad", "GradGrad"), &inputs([g.x(1), dy]), &names)])
        }
        "MaxPoolGradGrad" | "MaxPoolGradGradV2" | "MaxPool3DGradGrad" => {
            skipping(2, [x.like(&op.replace("GradGrad", "Grad"), &inputs([g.x(1), dy]), WINDOW)])
        }
        "Dilation2D" => to([to_input, to_filter].map(|op| x.like(&op, &[g.x(1), dy], WINDOW))),
        _ => missing(g),
    }
}
