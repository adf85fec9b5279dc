//! The passes before placement.

use tenon_abi::Tensor;

use crate::harness::{RUNTIME, Trial, check};

const STANDARD: &str = "-remapping";

#[test]
fn pruning() {
    check(
        "none,+model_pruning",
        &[
            ("return Neg(StopGradient(Identity(arg[2])))", "Neg"),
            ("x = arg[2]; return IdentityN(Exp(x), Neg(x)):1", "Neg"),
            ("return EnsureShape(arg[?2, 3], shape=[?, 3])", ""),
            ("return EnsureShape(arg[?2, 3], shape=[4, 3])", "! EnsureShape"),
            ("x = arg[2]; return Identity(x, ^Assert(no[], x))", "! Assert Identity^"),
            (
                "x = arg[2]; return IdentityN(x, Identity(x, ^Assert(no[], x)))",
                "! Assert Identity^",
            ),
        ],
    );
}

#[test]
fn constant_folding() {
    check(
        STANDARD,
        &[
            ("return Mul(arg[3], Exp(AddV2(rand[3], 1.0)))", "Mul"),
            ("s = Split(0, rand[4], num_split=2); return AddV2(arg[2], s:1), s:0", "AddV2"),
            ("return Mul(arg[3], ReadVariableOp(v, dtype=float32))", "Mul"),
            ("return ResourceGather(v, int[2], dtype=float32)", "GatherV2"),
            ("return Size(Exp(arg[2, 3]))", ""),
            ("return Fill([600, 600], 1.0)", "Fill"),
            ("return GatherV2(rand[3], 7, 0)", "! GatherV2"),
            ("return Shape(Identity(arg[2], ^Assert(no[], 1)))", "! Assert"),
            ("return Shape(EnsureShape(arg[?2], shape=[4]))", "! EnsureShape"),
            (
                "return ReadVariableOp(v, dtype=float32, ^AssignAddVariableOp(v, arg[3]))",
                "AssignAddVariableOp ReadVariableOp^ VarHandleOp",
            ),
        ],
    );
}

#[test]
fn shapes() {
    check(
        STANDARD,
        &[
            ("x = arg[?2, ?3]; return Reshape(Exp(x), Shape(x))", "Exp"),
            ("x = arg[?2, 6]; return Reshape(x, Pack(GatherV2(Shape(x), 0, 0), 2, 3))", "Reshape"),
            ("return Shape(Exp(arg[?2, ?3]))", "Shape"),
            ("return Squeeze(ExpandDims(arg[?2, ?3], 1), squeeze_dims=[1])", ""),
            ("return Reshape(Reshape(arg[?6], [-1, 4]), [-1])", "! Reshape Reshape"),
            ("return Transpose(arg[?2, 1, 3], [0, 2, 1])", "Reshape"),
            (
                "return StridedSlice(arg[3], [0], [0], [-1], begin_mask=1, end_mask=1)",
                "StridedSlice",
            ),
        ],
    );
}

#[test]
fn integers_that_wrap_around_are_not_taken_for_sizes() {
    let narrow = "p = Pack(AddV2(int[], 70000), 1);";
    let wide =
        "p = Square(Cast(AddV2(int[], 70000), DstT=int64)); p = Pack(p, Cast(1, DstT=int64));";
    let cases = [
        (format!("{narrow} return FloorDiv(Mul(p, 65536), 65536)"), Tensor::vector(&[4464, 1])),
        (
            format!("{wide} return Cast(Cast(p, DstT=int32), DstT=int64)"),
            Tensor::vector(&[605_032_704_i64, 1]),
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(Trial::new(&RUNTIME, &text, "").run().unwrap()[0], expected, "{text}");
    }
}

#[test]
fn shape_inference_does_not_answer_for_an_op_that_fails() {
    check(
        STANDARD,
        &[
            ("return Range(5, 4, 2)", "! Range"),
            ("return Shape(MatrixDiagPartV2(arg[2, 2], 5, 0.0))", "! MatrixDiagPartV2 Shape"),
            (
                "i = AddV2(int[1], 5); return StridedSlice(arg[1, 3], i, i, [1], shrink_axis_mask=1)",
                "! AddV2 StridedSlice",
            ),
        ],
    );
}

#[test]
fn a_rank_that_keeps_doubling_is_refused_at_the_limit() {
    let text = format!("x = arg[1]; {} return x", "x = Diag(x);".repeat(60));
    let error = Trial::new(&RUNTIME, &text, "").run().unwrap_err();
    assert!(error.message().contains("over the limit of 254"), "{error}");
}

#[test]
fn common_subgraphs() {
    check(
        "none,+common_subgraph_elimination",
        &[
            ("x = arg[2]; return Exp(Mul(x, 2.0)), Exp(Mul(2.0, x))", "Exp Mul"),
            ("x = arg[2]; return Sub(x, 2.0), Sub(2.0, x), Sub(x, 3.0)", "Sub Sub Sub"),
            (
                "x = arg[2]; return LeakyRelu(x, alpha=0.1), LeakyRelu(x, alpha=0.3)",
                "LeakyRelu LeakyRelu",
            ),
            (
                "x = arg[3]; await AssignAddVariableOp(v, x), AssignAddVariableOp(v, x)",
                "AssignAddVariableOp AssignAddVariableOp VarHandleOp",
            ),
        ],
    );
}

#[test]
fn arithmetic() {
    check(
        STANDARD,
        &[
            ("return RealDiv(Sub(AddV2(Mul(1.0, arg[?2]), 0.0), 0.0), 1.0)", ""),
            ("return Mul(arg[?1], [1.0, 1.0])", "Mul"),
            ("return AddV2(arg[2], Reshape(0.0, [1, 1]))", "AddV2"),
            ("return Mul(Log(arg[8]), 0.0)", "Log Mul"),
            ("x = Log(arg[8]); return Sub(x, x)", "Log Sub"),
            ("return Square(Sqrt(arg[8]))", "Sqrt Square"),
            ("return Neg(Neg(Relu(Relu(arg[4]))))", "Relu"),
            ("return AddV2(Neg(arg[4]), arg[4])", "Sub"),
            ("x = arg[4]; return Pow(x, 2.0), Pow(x, 3.0)", "Mul Square"),
            ("x = arg[2, 3]; return ConcatV2(x, ConcatV2(Exp(x), x, 1), -1)", "ConcatV2 Exp"),
            (
                "x = arg[2, 2]; return ConcatV2(arg[2, 4], ConcatV2(x, x, 1), 0)",
                "ConcatV2 ConcatV2",
            ),
            ("return Cast(Tile(Pad(arg[?2], [[0, 0]]), [1]), DstT=float32)", ""),
            ("return Einsum(arg[?2, 3, 4], rand[4, 5], equation='...c,cd->...d')", "BatchMatMulV2"),
            ("return Einsum(arg[2, 3, 4], arg[2, 5, 4], equation='abc,adc->adb')", "BatchMatMulV2"),
            ("return Einsum(arg[2, 3], arg[3, 4], equation='ab,bc->a')", "Einsum"),
        ],
    );
}

#[test]
fn dependencies() {
    check(
        STANDARD,
        &[
            ("x = arg[2]; return Exp(x, ^NoOp(^Identity(1.0), ^x))", "Exp"),
            ("x = arg[2]; return Exp(x, ^Assert(Equal(Rank(x), 1), x))", "Exp"),
            ("x = arg[2]; return Exp(x, ^NoOp(^NoOp(^Assert(yes[], x))))", "Assert Exp^"),
            ("x = arg[2]; return Exp(x, ^GatherV2(x, 5, 0))", "! Exp^ GatherV2"),
            (
                "old = ReadVariableOp(v, dtype=float32); await AssignVariableOp(v, arg[3], ^NoOp(^old)); return old",
                "AssignVariableOp^ ReadVariableOp VarHandleOp",
            ),
        ],
    );
}

#[test]
fn inlining() {
    let functions = "inner { return Exp(arg[]) }
        outer { x = arg[]; return PartitionedCall(x, f=inner, Tout=[float32]), Neg(x) }
        negate { return Neg(arg[]) }
        bump { h = handle[]; x = arg[]; await AssignAddVariableOp(h, x); return x }
        refuse { x = arg[]; await Assert(false, x); return x }";
    let choice = "then_branch=inner, else_branch=negate, Tout=[float32]";
    let table = [
        ("return PartitionedCall(arg[2], f=outer, Tout=[float32, float32])".into(), "Exp"),
        (format!("return If(Less(1, 0), arg[2], {choice})"), "Neg"),
        (format!("return If(yes[], arg[2], {choice})"), "If"),
        ("return Case(9, arg[2], branches=[negate, inner], Tout=[float32])".into(), "Exp"),
        ("return StatefulPartitionedCall(arg[2], f=refuse, Tout=[float32])".into(), "! Assert Identity^"),
        (
            "y = StatefulPartitionedCall(v, ReadVariableOp(v, dtype=float32), f=bump, Tout=[float32]);
             return y, ReadVariableOp(v, dtype=float32, ^y)".into(),
            "AssignAddVariableOp^ Identity^ NoOp^ NoOp^^ ReadVariableOp ReadVariableOp^ VarHandleOp",
        ),
    ];
    for (text, expected) in table {
        check(STANDARD, &[(&format!("{functions} {text}"), expected)]);
    }
}

#[test]
fn layout() {
    check(STANDARD, &[
        ("return Transpose(Relu(Mul(Transpose(arg[2, 3, 4], [2, 0, 1]), rand[4, 1, 3])), [1, 2, 0])", "Mul Relu"),
        ("return MatMul(Transpose(arg[3, 2], [1, 0]), Transpose(arg[4, 3], [1, 0]))", "MatMul"),
        ("return MatMul(arg[2, 300], Transpose(rand[300, 300], [1, 0]))", "MatMul"),
        (
                "x = Pad(Transpose(arg[1, 2, 5, 5], [0, 2, 3, 1]), [[0, 0], [1, 1], [1, 1], [0, 0]]);
                 return Conv2D(x, rand[3, 3, 2, 4], strides=[1, 1, 1, 1], padding='VALID')",
                "Conv2D Transpose",
            ),
            ("return Sum(Transpose(arg[2, 3, 4], [2, 0, 1]), [0])", "Sum"),
        ("return Max(Transpose(arg[2, 3, 4], [2, 0, 1]), [1], keep_dims=true)", "Max Transpose"),
        (
            "t = Transpose(arg[2, 3], [1, 0]); u = Pad(Transpose(arg[2, 4], [1, 0]), [[1, 2], [0, 0]]);
             return Transpose(ConcatV2(t, u, 0), [1, 0])",
            "ConcatV2 Pad",
        ),
        (
            "x = Conv2D(arg[?2, 3, 6, 7], rand[3, 3, 3, 4], strides=[1, 1, 2, 1], padding='SAME', data_format='NCHW');
             x = Relu(BiasAdd(x, rand[4], data_format='NCHW'));
             return MaxPool(x, ksize=[1, 1, 2, 3], strides=[1, 1, 1, 2], padding='VALID', data_format='NCHW')",
            "BiasAdd Conv2D MaxPool Relu Transpose Transpose",
        ),
        (
            "x = Pad(arg[1, ?5, ?5, 2], [[0, 0], [1, 2], [0, 1], [0, 0]]);
             return Conv2D(x, rand[3, 3, 2, 4], strides=[1, 2, 2, 1], padding='VALID')",
            "Conv2D",
        ),
        (
            "x = Pad(arg[1, 5, 5, 2], [[0, 0], [1, 1], [1, 1], [0, 0]]);
             return MaxPool(x, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding='VALID')",
            "MaxPool Pad",
        ),
        (
            "x = Pad(Relu(arg[1, 5, 5, 2]), [[0, 0], [1, 1], [1, 1], [0, 0]]);
             return MaxPool(x, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding='VALID')",
            "MaxPool Relu",
        ),
        (
            "x = SpaceToBatchND(arg[?2, 7, 8, 2], [2, 2], [[2, 3], [2, 2]]);
             x = Conv2D(x, rand[3, 3, 2, 4], strides=[1, 1, 1, 1], padding='VALID');
             return BatchToSpaceND(x, [2, 2], [[0, 1], [0, 0]])",
            "Conv2D",
        ),
        (
            "x = ExpandDims(SpaceToBatchND(arg[?2, 10, 2], [3], [[0, 2]]), 1);
             x = Conv2D(x, rand[1, 2, 2, 4], strides=[1, 1, 1, 1], padding='VALID');
             return BatchToSpaceND(Squeeze(x, squeeze_dims=[1]), [3], [[0, 2]])",
            "Conv2D ExpandDims Squeeze",
        ),
    ]);
}

#[test]
fn tf1_branches() {
    check(
        STANDARD,
        &[
            ("s = Switch(arg[2], true); m = Merge(Neg(s:0), Exp(s:1)); return m, m:1", "Exp"),
            (
                "s = Switch(arg[2], no[]); return Merge(Shape(s:0), Neg(Shape(s:1)))",
                "Merge Neg Shape Shape Switch",
            ),
            (
                "s = Switch(arg[2], no[]); return Merge(Neg(s:0), Mul(arg[2], Identity(1.0, ^Identity(s:1))))",
                "Identity Identity^ Merge Neg Switch",
            ),
            (
                "s = Switch(arg[3], false); a = AssignVariableOp(v, s:1); return Merge(Neg(s:0), Identity(s:1, ^a))",
                "Neg",
            ),
        ],
    );
}

#[test]
fn equal_counters_are_counted_once() {
    let functions = "cond { i = int[]; j = int[]; return LogicalAnd(Less(i, 4), Less(j, 4)) }
        body { i = int[]; j = int[]; return AddV2(i, 1), AddV2(j, 1) }";
    for (start, comparisons) in [(0, 1), (1, 2)] {
        let text =
            format!("{functions} w = While(0, {start}, cond=cond, body=body); return w, w:1");
        check("", &[(&text, "While")]);
        let nodes = Trial::new(&RUNTIME, &text, "").callable.explain(&[]).unwrap();
        assert_eq!(nodes.iter().filter(|node| node.op == "Less").count(), comparisons);
    }
}

#[test]
fn loops() {
    let hoists = "cond { i = int[]; x = arg[]; w = arg[]; return Less(i, 3) }
        body { i = int[]; x = arg[]; w = arg[]; return AddV2(i, 1), AddV2(x, Exp(MatMul(w, rand[2, 2]))), Identity(w) }";
    let recurs = "cond { i = int[]; h = arg[]; l = list[]; return Less(i, 4) }
        body { i = int[]; h = arg[]; l = list[]; x = TensorListGetItem(l, i, [-1, 3], element_dtype=float32);
            return AddV2(i, 1), Tanh(AddV2(MatMul(x, rand[3, 5]), MatMul(h, rand[5, 5]))), l }";
    check(
        STANDARD,
        &[
            (
                &format!("{hoists} return While(0, arg[2, 2], arg[2, 2], cond=cond, body=body):1"),
                "Exp MatMul While",
            ),
            (
                &format!("{hoists} return While(5, arg[2, 2], arg[2, ?3], cond=cond, body=body):1"),
                "While",
            ),
            (
                &format!(
                    "{recurs} return While(0, arg[?2, 5], TensorListFromTensor(arg[?4, ?2, 3], [-1, 3]), cond=cond, body=body):1"
                ),
                "BatchMatMulV2 TensorListFromTensor TensorListFromTensor While",
            ),
        ],
    );
}
