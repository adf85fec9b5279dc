//! Gradient functions against central differences, with the inputs' shapes known and unknown.

use tenon_abi::{DType, PartialShape, Tensor, TensorInfo};

use crate::tools::{
    Attrs, RUNTIME, all, backward, cast, inner, ints, node, noise, numbers, run, window,
};

const DESCRIPTIONS: [fn(&Tensor) -> TensorInfo; 2] = [
    |x| TensorInfo::of_constant(x.clone()),
    |x| TensorInfo::new(x.dtype(), PartialShape::of_rank(x.rank())),
];

/// Checks each op's gradient for the inputs at these positions.
fn check(ops: &str, inputs: &[&Tensor], attrs: Attrs, positions: &[usize]) {
    let number = |x: Tensor| numbers(&x)[0].re;
    for op in ops.split_whitespace() {
        let (mut node, given) = (node(op, attrs), Vec::from_iter(inputs.iter().copied().cloned()));
        let types = Vec::from_iter(given.iter().map(Tensor::dtype));
        RUNTIME.op(op).unwrap().complete(&mut node, &types).unwrap();
        let outputs = all(op, inputs, attrs);
        let dy = noise(outputs[0].shape(), outputs[0].dtype());
        let mut incoming = Vec::from_iter(outputs.iter().map(|y| run("ZerosLike", &[y], &[])));
        incoming[0] = dy.clone();
        let (step, tolerance) = if dy.dtype() == DType::F32 { (1e-2, 1e-2) } else { (1e-6, 1e-6) };
        for describe in DESCRIPTIONS {
            let gradients = backward(&node, [&given, &outputs, &incoming], describe)
                .unwrap_or_else(|error| panic!("{op}: {error}"));
            for &position in positions {
                let x = inputs[position];
                let direction = run("Cos", &[&noise(x.shape(), x.dtype())], &[]);
                let loss = |step: f64| {
                    let nudge =
                        run("Mul", &[&direction, &cast(&Tensor::scalar(step), x.dtype())], &[]);
                    let (moved, mut inputs) = (run("AddV2", &[x, &nudge], &[]), inputs.to_vec());
                    inputs[position] = &moved;
                    number(inner(&run(op, &inputs, attrs), &dy))
                };
                let expected = (loss(step) - loss(-step)) / (2.0 * step);
                let gradient = gradients.get(position).cloned().flatten();
                let gradient = gradient.unwrap_or_else(|| panic!("{op} has none for {position}"));
                let ours = number(inner(&gradient, &direction));
                let is_close = (ours - expected).abs() <= tolerance * (1.0 + expected.abs());
                assert!(is_close, "{op}'s gradient for {position} gives {ours}, not {expected}");
            }
        }
    }
}

fn signed(shape: &[usize]) -> Tensor {
    noise(shape, DType::F64)
}

/// Between 0.27 and 0.73.
fn fractions(shape: &[usize]) -> Tensor {
    run("Sigmoid", &[&signed(shape)], &[])
}

#[test]
fn of_elementwise_ops() {
    let (x, y) = (fractions(&[2, 1, 3]), run("Sin", &[&fractions(&[4, 1])], &[]));
    let functions = "Neg Abs Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Sigmoid Tanh Sin Cos
        Tan Sinh Cosh Asin Acos Atan Asinh Atanh Erf Erfc Erfinv Ndtri Lgamma Digamma BesselI0
        BesselI0e";
    check(functions, &[&x], &[], &[0]);
    check("Acosh", &[&run("Exp", &[&x], &[])], &[], &[0]);
    let pairs = "AddV2 Sub Mul MulNoNan RealDiv DivNoNan Xdivy Xlogy Xlog1py FloorMod Mod Maximum
        Minimum SquaredDifference Pow Atan2";
    check(pairs, &[&x, &y], &[], &[0, 1]);
    let dy = signed(&[6]).reshaped(x.shape()).unwrap();
    check("ReciprocalGrad RsqrtGrad SqrtGrad SigmoidGrad TanhGrad AddN", &[&x, &dy], &[], &[0, 1]);
    check("ClipByValue", &[&x, &Tensor::scalar(0.4), &Tensor::scalar(0.6)], &[], &[0, 1, 2]);
}

#[test]
fn of_reductions() {
    let x = signed(&[4, 2, 3]);
    for flag in [false, true] {
        let attrs = [("keep_dims", flag.into())];
        check(
            "Sum Mean Prod Max Min EuclideanNorm",
            &[&x, &Tensor::vector(&[-1, 0])],
            &attrs,
            &[0],
        );
        check("Cumsum Cumprod", &[&x, &Tensor::scalar(0)], &[("exclusive", flag.into())], &[0]);
    }
    check("SegmentSum SegmentMean SegmentMax SegmentMin", &[&x, &ints(&[0, 0, 0, 2])], &[], &[0]);
    check(
        "UnsortedSegmentSum UnsortedSegmentMax",
        &[&x, &Tensor::vector(&[1, -1, 0, 1]), &Tensor::scalar(2)],
        &[],
        &[0],
    );
    check("TopKV2", &[&x, &Tensor::scalar(2)], &[], &[0]);
}

#[test]
fn of_activations_and_losses() {
    let (x, other) = (signed(&[3, 4]), signed(&[12]).reshaped(&[3, 4]).unwrap());
    check(
        "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Softmax LogSoftmax L2Loss BiasAddGrad",
        &[&x],
        &[],
        &[0],
    );
    check("ReluGrad LeakyReluGrad", &[&other, &x], &[], &[0]);
    check("EluGrad SeluGrad SoftplusGrad SoftsignGrad", &[&other, &x], &[], &[0, 1]);
    check("BiasAdd", &[&x, &signed(&[4])], &[], &[0, 1]);
    check("SoftmaxCrossEntropyWithLogits", &[&x, &run("Softmax", &[&other], &[])], &[], &[0, 1]);
    check("SparseSoftmaxCrossEntropyWithLogits", &[&x, &ints(&[3, 0, 1])], &[], &[0]);
}

#[test]
fn of_windows() {
    let (x, filter) = (signed(&[2, 5, 4, 2]), signed(&[2, 3, 2, 3]));
    let attrs = window("NHWC", &[("strides", [2, 2])]);
    for op in ["Conv2D", "DepthwiseConv2dNative"] {
        let dy = signed(run(op, &[&x, &filter], &attrs).shape());
        check(op, &[&x, &filter], &attrs, &[0, 1]);
        check(&format!("{op}BackpropInput"), &[&ints(x.shape()), &filter, &dy], &attrs, &[1, 2]);
        check(&format!("{op}BackpropFilter"), &[&x, &ints(filter.shape()), &dy], &attrs, &[0, 2]);
    }
    let attrs = window("NHWC", &[("strides", [2, 1]), ("ksize", [2, 2])]);
    let y = run("MaxPool", &[&x], &attrs);
    check("MaxPool AvgPool", &[&x], &attrs, &[0]);
    check("MaxPoolGrad", &[&x, &y, &y], &attrs, &[2]);
    check("AvgPoolGrad", &[&ints(x.shape()), &y], &attrs, &[1]);
    let attrs = [("strides", vec![1_i64; 5].into()), ("padding", "SAME".into())];
    check("Conv3D", &[&signed(&[1, 3, 2, 3, 2]), &signed(&[2, 1, 2, 2, 3])], &attrs, &[0, 1]);
}

#[test]
fn of_normalisation_and_resizing() {
    let (x, vector) = (noise(&[2, 3, 2, 2], DType::F32), cast(&fractions(&[2]), DType::F32));
    for is_training in [false, true] {
        let attrs = [("is_training", is_training.into())];
        check(
            "FusedBatchNorm FusedBatchNormV3",
            &[&x, &vector, &vector, &vector, &vector],
            &attrs,
            &[0, 1, 2],
        );
    }
    check("LRN", &[&x], &[], &[0]);
    let attrs = [("half_pixel_centers", true.into())];
    check(
        "ResizeBilinear ResizeBicubic ResizeNearestNeighbor",
        &[&x, &ints(&[5, 3])],
        &attrs,
        &[0],
    );
}

#[test]
fn of_matrices() {
    let (a, batch) = (run("Exp", &[&signed(&[3, 3])], &[]), signed(&[2, 3, 3]));
    for [first, second] in [[false, false], [false, true], [true, false], [true, true]] {
        check(
            "MatMul",
            &[&a, &signed(&[3, 3])],
            &[("transpose_a", first.into()), ("transpose_b", second.into())],
            &[0, 1],
        );
        check(
            "BatchMatMulV2",
            &[&a, &batch],
            &[("adj_x", first.into()), ("adj_y", second.into())],
            &[0, 1],
        );
        check(
            "MatrixTriangularSolve",
            &[&a, &batch],
            &[("lower", first.into()), ("adjoint", second.into())],
            &[0, 1],
        );
        check("MatrixInverse", &[&a], &[("adjoint", first.into())], &[0]);
        check("MatrixSolve", &[&a, &signed(&[3, 2])], &[("adjoint", first.into())], &[0, 1]);
    }
    check("MatrixDeterminant", &[&batch], &[], &[0]);
    check("Cross", &[&a, &signed(&[3, 3])], &[], &[0, 1]);
    for equation in ["ij,bjk->bki", "...ij,...jk->...ik", "ii,bjk->bk", "i...,b...j->...b"] {
        check("Einsum", &[&a, &batch], &[("equation", equation.into())], &[0, 1]);
    }
}
