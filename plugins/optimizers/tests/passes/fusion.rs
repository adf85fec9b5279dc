//! The `remapping` pass: every spelling of a layer becomes its fused op, and nothing else does.

use crate::harness::{RUNTIME, Trial, check, summary};

const UNIT: &str = "strides=[1, 1, 1, 1], padding='SAME'";

fn check_after(prefix: &str, table: &[(&str, &str)]) {
    let texts: Vec<String> = table.iter().map(|(text, _)| format!("{prefix} {text}")).collect();
    let rows = texts.iter().zip(table).map(|(text, &(_, expected))| (text.as_str(), expected));
    check("", &rows.collect::<Vec<_>>());
}

#[test]
fn dense_layers() {
    check_after(
        "x = arg[?2, 4]; y = MatMul(x, rand[4, 4]);",
        &[
            ("return Relu(BiasAdd(y, rand[4]))", "Dense+Relu"),
            ("return Sub(rand[1, 4], RealDiv(Mul(AddV2(y, 2.0), rand[4]), pos[4]))", "Dense"),
            ("return Tanh(AddV2(AddV2(x, y), rand[4]))", "Dense+Tanh"),
            ("return AddV2(y, arg[?1, 4])", "Dense"),
            (
                "return LeakyRelu(MatMul(x, rand[3, 4], transpose_b=true), alpha=0.3)",
                "Dense+LeakyRelu",
            ),
            ("return Mul(AddV2(y, x), rand[4])", "Dense Mul"),
            ("return AddV2(Relu(y), rand[4])", "AddV2 Dense+Relu"),
            ("return AddV2(y, rand[3, 1, 4])", "AddV2 Dense"),
            ("return MatMul(Mul(0.25, x), rand[4, 3])", "Dense"),
            ("return Mul(y, inf)", "Dense Mul"),
            ("return AddV2(y, 12582912.0)", "AddV2 Dense"),
            ("return BiasAdd(ExpandDims(y, 2), rand[1])", "BiasAdd Dense ExpandDims"),
            (
                "a = AddV2(y, Sigmoid(y)); b = AddV2(a, Sigmoid(a)); c = AddV2(b, Sigmoid(b)); return AddV2(c, Sigmoid(c))",
                "Dense Elementwise",
            ),
            ("return Relu(y), y", "Dense Relu"),
            ("return BiasAdd(y, rand[1])", "! BiasAdd Dense"),
            ("return Relu(MatMul(x, rand[4, 4], ^Assert(no[], x)))", "! Assert Dense+Relu^"),
        ],
    );
    check_after(
        "x = arg[?2, ?3, 4]; s = Shape(x); b = GatherV2(s, 0, 0); t = GatherV2(s, 1, 0);",
        &[
            (
                "y = MatMul(Reshape(x, Pack(Mul(b, t), 4)), rand[4, 5]); return BiasAdd(Reshape(y, Pack(b, t, 5)), rand[5])",
                "Dense",
            ),
            (
                "y = AddV2(MatMul(Reshape(x, [-1, 4]), rand[4, 4]), rand[1, 4]); return AddV2(x, Reshape(y, s))",
                "Dense",
            ),
            ("return BatchMatMulV2(x, Pack(rand[5, 4]), adj_y=true)", "Dense"),
        ],
    );
}

#[test]
fn convolutions() {
    let norm = "rand[6], rand[6], rand[6], pos[6]";
    let conv = format!("x = arg[?2, 5, 5, 3]; y = Conv2D(x, rand[3, 3, 3, 6], {UNIT});");
    let wide = format!("y = Relu6(Mul(Conv2D(x, rand[1, 1, 3, 6], {UNIT}), rand[6]));");
    let depthwise =
        "DepthwiseConv2dNative(y, rand[3, 3, 6, 1], strides=[1, 2, 2, 1], padding='SAME')";
    check_after(
        &conv,
        &[
            (
                &format!(
                    "return Relu(FusedBatchNormV3(BiasAdd(y, rand[6]), {norm}, is_training=false))"
                ),
                "Conv2D+Relu",
            ),
            (&format!("return FusedBatchNormV3(y, {norm})"), "Conv2D FusedBatchNormV3"),
            (
                &format!("return Relu(FusedBatchNormV3(Tanh(y), {norm}, is_training=false))"),
                "Conv2D+Tanh Elementwise",
            ),
            (
                &format!("return Relu(AddV2(y, Conv2D(x, rand[1, 1, 3, 6], {UNIT})))"),
                "Conv2D Conv2D+Relu",
            ),
            ("return Mul(y, rand[5, 1])", "Conv2D Mul"),
            (
                &format!(
                    "return Relu(Mul(DepthwiseConv2dNative(x, rand[3, 3, 3, 2], {UNIT}), rand[6]))"
                ),
                "DepthwiseConv2D+Relu",
            ),
            (&format!("{wide} return Relu(BiasAdd({depthwise}, rand[6]))"), "ExpandDepthwise+Relu"),
            (&format!("{wide} return {depthwise}, y"), "Conv2D+Relu6 DepthwiseConv2D"),
            (
                &format!(
                    "y = Conv2D(ExpandDims(arg[?2, ?7, 3], 1), rand[1, 3, 3, 4], {UNIT});
                return Relu(BiasAdd(Squeeze(y, squeeze_dims=[1]), rand[4]))"
                ),
                "Conv2D+Relu ExpandDims Squeeze",
            ),
        ],
    );
}

#[test]
fn activations() {
    let cubic = "Mul(0.7978845608, AddV2(x, Mul(0.044715, Pow(x, 3.0))))";
    let fast = "Mul(Mul(x, 0.7978845608), AddV2(1.0, Mul(Mul(0.044715, x), x)))";
    check_after(
        "x = MatMul(arg[?8, 4], Mul(rand[4, 8], 4.0));",
        &[
            ("return Mul(x, Sigmoid(Mul(1.0, x)))", "Dense+Silu"),
            ("return RealDiv(x, AddV2(Exp(Neg(x)), 1.0))", "Dense+Silu"),
            ("return Mul(Mul(0.5, x), Erfc(Mul(Neg(x), 0.70710678)))", "Dense+Gelu"),
            ("return Mul(x, Mul(0.5, AddV2(1.0, Erf(RealDiv(x, Sqrt(2.0))))))", "Dense+Gelu"),
            (&format!("return Mul(Mul(0.5, x), AddV2(1.0, Tanh({cubic})))"), "Dense+GeluTanh"),
            (&format!("return Mul(x, Mul(AddV2(Tanh({fast}), 1.0), 0.5))"), "Dense+GeluTanh"),
            ("return Mul(Mul(x, Relu6(AddV2(x, 3.0))), 0.16666667)", "Dense+HardSwish"),
            (
                "return Mul(x, ClipByValue(AddV2(RealDiv(x, 6.0), 0.5), 0.0, 1.0))",
                "Dense+HardSwish",
            ),
            ("return Minimum(Relu(x), 6.0)", "Dense+Relu6"),
            ("return Maximum(Minimum(x, 6.0), 0.0)", "Dense+Relu6"),
            ("return Maximum(0.0, x)", "Dense+Relu"),
            ("return Maximum(Sub(AddV2(x, 12582912.0), 12582912.0), 0.0)", "Dense Elementwise"),
            ("return Maximum(Mul(0.1, x), x)", "Dense+LeakyRelu"),
            ("return Maximum(Mul(1.5, x), x)", "Dense Elementwise"),
            ("return Mul(x, Sigmoid(Mul(1.702, x)))", "Dense Elementwise"),
            ("return Mul(Mul(0.5, x), Erfc(Mul(x, 0.70710678)))", "Dense Elementwise"),
        ],
    );
}

#[test]
fn layer_norms() {
    let moments = "x = arg[?2, 3, 8]; m = Mean(x, [2], keep_dims=true); d = Sub(x, m);
        r = Rsqrt(AddV2(Mean(SquaredDifference(x, StopGradient(m)), [2], keep_dims=true), 0.01));";
    check_after(moments, &[
        ("k = Mul(r, rand[8]); return AddV2(Mul(x, k), Sub(rand[8], Mul(m, k)))", "LayerNorm"),
        ("return AddV2(Mul(Mul(d, r), rand[8]), rand[1, 1, 8])", "LayerNorm"),
        ("return RealDiv(d, Sqrt(AddV2(RealDiv(Sum(Pow(d, 2.0), -1, keep_dims=true), 8.0), 0.01)))", "LayerNorm"),
        ("return Mul(d, Rsqrt(AddV2(Sub(Mean(Square(x), -1, keep_dims=true), Square(m)), 0.01)))", "LayerNorm"),
        ("return Mul(x, r)", "Elementwise Mean Mean Mul SquaredDifference"),
        ("return Mul(d, Rsqrt(AddV2(Mean(Square(d), 1, keep_dims=true), 0.01)))", "Elementwise Mean Mean Mul Square Sub"),
        (
            "n = Mul(GatherV2(Shape(x), 0, 0), 3); none = Fill([0], 0.0);
             y = FusedBatchNormV3(Reshape(x, Pack(1, n, 8, 1)), Fill(Pack(n), 1.0), Fill(Pack(n), 0.0), none, none, data_format='NCHW', epsilon=0.001);
             return AddV2(Mul(Reshape(y, Shape(x)), rand[8]), rand[8])",
            "LayerNorm",
        ),
    ]);
}

#[test]
fn a_layer_norm_too_wide_for_its_constants_is_left_alone() {
    let text =
        "x = BroadcastTo(arg[1, 1], [1, 2000000000]); d = Sub(x, Mean(x, -1, keep_dims=true));
        return Mul(d, Rsqrt(AddV2(Mean(Square(d), -1, keep_dims=true), 0.01)))";
    let ops = summary(&Trial::new(&RUNTIME, text, "").optimized().unwrap());
    assert!(!ops.contains("LayerNorm"), "{ops}");
}

#[test]
fn attention() {
    let heads = "x = arg[?2, ?5, 3, 4]; order = [0, 2, 1, 3];
        q = Transpose(x, order); k = Transpose(Cos(x), order); u = Transpose(Sin(x), order);
        s = BatchMatMulV2(q, k, adj_y=true);";
    let mix =
        |scores: &str| format!("return Transpose(BatchMatMulV2(Softmax({scores}), u), order)");
    check_after(
        heads,
        &[
            (&mix("AddV2(RealDiv(s, 2.0), 1e-9)"), "Attention Cos Sin"),
            (&mix("AddV2(arg[?2, 1, 1, ?5], Mul(s, 0.5))"), "Attention Cos Sin"),
            (&mix("Mul(Sub(s, arg[?5, ?5]), 0.5)"), "Attention Cos Elementwise Sin"),
            (&mix("AddV2(Mul(s, arg[1, 1, ?5, ?5]), arg[?5])"), "Attention Cos Sin"),
            (&mix("BatchMatMulV2(q, Transpose(Cos(x), [0, 2, 3, 1]))"), "Attention Cos Sin"),
            (
                "p = Softmax(Einsum(Cos(x), x, equation='aecd,abcd->acbe')); return Einsum(p, Sin(x), equation='acbe,aecd->abcd')",
                "Attention Cos Sin",
            ),
            (
                "p = Softmax(s); return BatchMatMulV2(p, q), p",
                "BatchMatMulV2 BatchMatMulV2 Cos Softmax Transpose Transpose",
            ),
        ],
    );
    check(
        "",
        &[
            (
                "x = arg[?2, ?5, 4]; return BatchMatMulV2(Softmax(AddV2(BatchMatMulV2(x, x, adj_y=true), arg[?2, 1, ?5])), x)",
                "Attention ExpandDims ExpandDims Squeeze",
            ),
            (
                "x = arg[?1, 5, 4]; return BatchMatMulV2(Softmax(AddV2(BatchMatMulV2(x, x, adj_y=true), arg[?3, 1, 5])), x)",
                "Attention ExpandDims ExpandDims Squeeze",
            ),
        ],
    );
}

#[test]
fn elementwise_programs() {
    check_after(
        "x = arg[?2, 4]; y = arg[?2, 4];",
        &[
            ("return AddV2(Mul(Sigmoid(x), y), Mul(Tanh(y), 2.0))", "Elementwise"),
            ("e = Exp(x); return Mul(AddV2(e, y), Sub(e, 1.0))", "Elementwise"),
            ("e = Exp(x); return Log(AddV2(e, y)), e", "Elementwise Exp"),
            ("return Mul(x, Exp(arg[4]))", "Exp Mul"),
            ("return AddV2(Mul(int[4], 2), 1)", "AddV2 Mul"),
        ],
    );
}

#[test]
fn only_the_position_that_is_read_is_computed() {
    let layer = "x = arg[?2, ?5, 4]; y = Tanh(AddV2(x, BatchMatMulV2(Relu(BatchMatMulV2(x, rand[4, 6])), rand[6, 4])));";
    let pick = |row: i32| {
        format!(
            "StridedSlice(y, [0, {row}], [0, 0], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2)"
        )
    };
    let (whole, narrow) = (
        "Dense+Relu Dense+Tanh StridedSlice",
        "Dense+Relu Dense+Tanh ExpandDims Reshape StridedSlice",
    );
    check_after(
        layer,
        &[
            (&format!("return {}", pick(0)), narrow),
            (&format!("return {}", pick(-1)), narrow),
            (&format!("return {}", pick(2)), whole),
            (&format!("return {}, y", pick(0)), whole),
            (
                &format!("return {}, {}", pick(0), pick(-1)),
                "Dense+Relu Dense+Tanh StridedSlice StridedSlice",
            ),
        ],
    );
}

#[test]
fn recurrent_loops() {
    let variables = "i = int[]; n = int[]; h = arg[]; c = arg[]; xs = list[]; ys = list[];";
    let graph = |time: &str, cell: &str, place: &str, count: &str, limit: &str| {
        format!(
            "cond {{ {variables} return Less(i, n) }}
             body {{ {variables} x = TensorListGetItem(xs, i, [-1, 3], element_dtype=float32);
                 {cell}; return AddV2(i, 1), n, y, d, xs, TensorListSetItem(ys, {place}, y) }}
             x = arg[{time}, 2, 3]; t = GatherV2(Shape(x), 0, 0);
             ys = TensorListReserve([2, 4], {count}, element_dtype=float32);
             w = While(0, {limit}, arg[2, 4], arg[2, 4], TensorListFromTensor(x, [-1, 3]), ys, cond=cond, body=body);
             return TensorListStack(w:5, [2, 4], element_dtype=float32), w:3"
        )
    };
    let lstm = "z = BiasAdd(AddV2(MatMul(x, rand[3, 16]), MatMul(h, rand[4, 16])), rand[16]);
        g = Split(1, z, num_split=4); d = AddV2(Mul(Sigmoid(g:1), c), Mul(Sigmoid(g), Tanh(g:2)));
        y = Mul(Sigmoid(g:3), Tanh(d))";
    let simple =
        "y = Tanh(AddV2(MatMul(h, rand[4, 4]), AddV2(MatMul(x, rand[3, 4]), rand[4]))); d = c";
    let gated = "y = Mul(Sigmoid(MatMul(x, rand[3, 4])), MatMul(h, rand[4, 4])); d = c";
    let checked = format!("{simple}; await Assert(Less(i, 2), i)");
    let lists = "TensorListFromTensor TensorListFromTensor TensorListReserve TensorListStack While";
    let unfused = format!("Dense GatherV2 Shape {lists}");
    check(
        "",
        &[
            (&graph("?5", lstm, "i", "t", "t"), "Dense Recurrence"),
            (&graph("?5", lstm, "0", "1", "t"), "Dense Recurrence StridedSlice Sum"),
            (&graph("?0", lstm, "0", "1", "t"), "Dense Recurrence StridedSlice Sum"),
            (&graph("?5", simple, "i", "t", "t"), "Dense Recurrence"),
            (&graph("?5", lstm, "i", "t", "3"), &unfused),
            (&graph("?5", lstm, "1", "2", "t"), &unfused),
            (&graph("?5", gated, "i", "t", "t"), &unfused),
            (&graph("?5", &checked, "i", "t", "t"), &format!("! {unfused}")),
        ],
    );
}
