//! Gradients of the ops that move elements: each moves them back, and adds up those that repeat.

use tenon_abi::{DType, Gradient, bail};

use crate::term::{Gradients, Term, Terms, missing, none, skipping, to};

const MASKS: [&str; 5] =
    ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];
const POLICY: &[&str] = &["bad_indices_policy"];

pub fn of(g: &Gradient) -> Gradients {
    if g.output_count() == 0 {
        return none(g);
    }
    let (op, dy) = (g.node.op(), g.dy(0));
    let others = || Vec::from_iter((1..g.inputs.len()).map(|input| g.x(input)));
    // An op of the gradient, with the forward op's other inputs and these of its attributes.
    let back = |op, attrs| to([dy.like(op, &others(), attrs)]);
    match op {
        "StopGradient" | "ZerosLike" | "OnesLike" | "OneHot" | "Empty" | "Bitcast" => none(g),
        "PreventGradient" => {
            bail!(
                FailedPrecondition,
                "a gradient is forbidden here: {}",
                g.attr::<String>("message")?
            )
        }
        "IdentityN" | "Snapshot" | "DeepCopy" | "GuaranteeConst" | "XlaSharding"
        | "EnsureShape" | "CheckNumerics" | "CheckNumericsV2" | "Print" => to(incoming(g)),
        "Reshape" | "Squeeze" | "ExpandDims" => to([dy.zip("Reshape", g.shape(0))]),
        "Fill" => skipping(1, [total(g, dy).zip("Reshape", g.shape(1))]),
        "BroadcastTo" => to([dy.summed_to(g.shape(0))]),
        "Tile" => tile(g),

        "Transpose" | "ConjugateTranspose" => {
            let order = int32(g, 1).zip("FloorMod", g.x(1).map("Size"));
            to([dy.zip(op, order.map("InvertPermutation"))])
        }
        "Reverse" | "ReverseV2" | "MatrixBandPart" => back(op, &[]),
        "ReverseSequence" => back(op, &["seq_dim", "batch_dim"]),
        "Roll" => to([dy.with(op, &[-g.x(1), g.x(2)], &[])]),
        "Pad" | "PadV2" => pad(g),
        "MirrorPad" => back("MirrorPadGrad", &["mode"]),
        "MirrorPadGrad" => back("MirrorPad", &["mode"]),
        "SpaceToDepth" => back("DepthToSpace", &["block_size", "data_format"]),
        "DepthToSpace" => back("SpaceToDepth", &["block_size", "data_format"]),
        "SpaceToBatch" => back("BatchToSpace", &["block_size"]),
        "BatchToSpace" => back("SpaceToBatch", &["block_size"]),
        "SpaceToBatchND" => back("BatchToSpaceND", &[]),
        "BatchToSpaceND" => back("SpaceToBatchND", &[]),

        "Concat" => skipping(1, unjoin(g, 1..g.inputs.len(), 0)),
        "ConcatV2" => to(unjoin(g, 0..g.inputs.len() - 1, g.inputs.len() - 1)),
        "Pack" => {
            let count = g.inputs.len();
            let attrs = [("num", (count as i64).into()), ("axis", g.attr::<i64>("axis")?.into())];
            let parts = dy.with("Unpack", &[], &attrs);
            to((0..count).map(|part| parts.sibling(part)))
        }
        "Unpack" => to([dy.like("Pack", &incoming(g)[1..], &["axis"])]),
        "Split" => skipping(1, [rejoin(g, 0)]),
        "SplitV" => to([rejoin(g, 2)]),
        "Slice" => {
            let (before, size) = (int32(g, 1), dy.map("Shape"));
            to([dy.zip("Pad", pairs(before, g.shape(0) - size - before))])
        }
        "StridedSlice" => {
            let [shape, begin, end, strides] =
                [g.shape(0), g.x(1), g.x(2), g.x(3)].map(|term| term.cast(DType::I64));
            to([shape.like("StridedSliceGrad", &[begin, end, strides, dy], &MASKS)])
        }
        "StridedSliceGrad" => skipping(4, [dy.like("StridedSlice", &others()[..3], &MASKS)]),
        "TensorStridedSliceUpdate" => {
            let (bounds, zeros) = (&others()[..3], g.x(4).map("ZerosLike"));
            let kept = dy.like(op, &[bounds, &[zeros]].concat(), &MASKS);
            first_and_last(g, kept, dy.like("StridedSlice", bounds, &MASKS).summed_to(g.shape(4)))
        }

        "Gather" => to([ungather(g, g.shape(0), Some(0), g.int(0))]),
        "GatherV2" => {
            let axis = g.inputs[2].values().and_then(|values| values.first()?.value());
            to([ungather(g, g.shape(0), axis, int32(g, 2))])
        }
        "GatherNd" => to([ungather_nd(g, g.shape(0))]),
        "ScatterNd" => skipping(1, [dy.like("GatherNd", &[g.x(0)], POLICY)]),
        "TensorScatterAdd" | "ScatterNdNonAliasingAdd" => first_and_last(g, dy, written(g)),
        "TensorScatterSub" => first_and_last(g, dy, -written(g)),
        "TensorScatterUpdate" => {
            first_and_last(g, dy.like(op, &[g.x(1), g.x(2).map("ZerosLike")], POLICY), written(g))
        }
        "DynamicStitch" | "ParallelDynamicStitch" => {
            let count = g.inputs.len() / 2;
            skipping(count, (0..count).map(|part| dy.zip("Gather", g.x(part))))
        }
        "DynamicPartition" => partition(g),
        "Select" | "SelectV2" => {
            let zeros = dy.map("ZerosLike");
            let share = |input, choices: [_; 2]| {
                let share = g.x(0).with(op, &choices, &[]);
                if op == "Select" { share } else { share.summed_to(g.shape(input)) }
            };
            skipping(1, [share(1, [dy, zeros]), share(2, [zeros, dy])])
        }

        "Diag" => back("DiagPart", &[]),
        "DiagPart" => back("Diag", &[]),
        _ if op.starts_with("Matrix") => diagonals(g),
        _ => missing(g),
    }
}

fn incoming<'g>(g: &'g Gradient) -> Vec<Term<'g>> {
    (0..g.output_count()).map(|output| g.dy(output)).collect()
}

fn int32<'g>(g: &'g Gradient, input: usize) -> Term<'g> {
    if g.inputs[input].dtype == DType::I32 { g.x(input) } else { g.x(input).cast(DType::I32) }
}

/// Two vectors as the columns of a matrix.
fn pairs<'g>(firsts: Term<'g>, seconds: Term<'g>) -> Term<'g> {
    firsts.with("Pack", &[seconds], &[("axis", 1_i64.into())])
}

/// The sum of all elements.
fn total<'g>(g: &'g Gradient, x: Term<'g>) -> Term<'g> {
    x.zip("Reshape", g.ints(&[-1])).zip("Sum", g.int(0))
}

/// The positions of the elements of a tensor of this shape, and how many there are.
fn numbered<'g>(g: &'g Gradient, shape: Term<'g>) -> (Term<'g>, Term<'g>) {
    let count = shape.zip("Prod", g.int(0));
    (g.int(0).with("Range", &[count, g.int(1)], &[]).zip("Reshape", shape), count)
}

fn first_and_last<'g>(g: &Gradient, first: Term<'g>, last: Term<'g>) -> Gradients {
    Ok([to([first])?, skipping(g.inputs.len() - 2, [last])?].concat())
}

/// The gradient at the places that a scatter wrote to.
fn written<'g>(g: &'g Gradient) -> Term<'g> {
    g.dy(0).like("GatherNd", &[int32(g, 1)], POLICY)
}

fn tile(g: &Gradient) -> Gradients {
    let split = pairs(int32(g, 1), g.shape(0)).zip("Reshape", g.ints(&[-1]));
    let repeats = g.int(0).with("Range", &[split.map("Size"), g.int(2)], &[]);
    to([g.dy(0).zip("Reshape", split).zip("Sum", repeats)])
}

fn pad(g: &Gradient) -> Gradients {
    let before = int32(g, 1).with("GatherV2", &[g.int(0), g.int(1)], &[]);
    let inside = g.dy(0).with("Slice", &[before, g.shape(0)], &[]);
    with_padding(g, inside)
}

/// The first input's gradient, and the rest of the output's for a padding value if there is one.
fn with_padding<'g>(g: &'g Gradient, inside: Term<'g>) -> Gradients {
    match g.inputs.len() {
        ..=2 => to([inside]),
        _ => first_and_last(g, inside, total(g, g.dy(0)) - total(g, inside)),
    }
}

/// Cuts the gradient of a concatenation into those of its parts.
fn unjoin<'g>(g: &'g Gradient, parts: std::ops::Range<usize>, axis: usize) -> Vec<Term<'g>> {
    let shapes: Vec<Term> = parts.map(|part| g.shape(part)).collect();
    let offsets = int32(g, axis).zip("Reshape", g.ints(&[])).with("ConcatOffset", &shapes, &[]);
    let part = |(part, &shape)| g.dy(0).with("Slice", &[offsets.sibling(part), shape], &[]);
    shapes.iter().enumerate().map(part).collect()
}

/// Joins the gradients of a split's parts.
fn rejoin<'g>(g: &'g Gradient, axis: usize) -> Term<'g> {
    match &incoming(g)[..] {
        &[only] => only,
        parts => g.x(axis).with("Concat", parts, &[]),
    }
}

/// Adds each slice of a gather's gradient to the slice that it came from, in a tensor of `shape`.
pub fn ungather<'g>(
    g: &'g Gradient,
    shape: Term<'g>,
    known_axis: Option<i64>,
    axis: Term<'g>,
) -> Term<'g> {
    let sum = |ids, count| g.dy(0).with("UnsortedSegmentSum", &[ids, count], &[]);
    if known_axis == Some(0) {
        return sum(g.x(1), shape.zip("Gather", g.int(0)));
    }
    // Gathering the slices' own numbers tells where each came from, whatever the axis and batch.
    let axis = axis.zip("FloorMod", shape.map("Size"));
    let (slices, count) =
        numbered(g, shape.with("Slice", &[g.ints(&[0]), axis + g.ints(&[1])], &[]));
    sum(slices.like("GatherV2", &[g.x(1), axis], &["batch_dims"]), count).zip("Reshape", shape)
}

/// As [`ungather`], where the indices list coordinates.
pub fn ungather_nd<'g>(g: &'g Gradient, shape: Term<'g>) -> Term<'g> {
    // A scatter takes lists of coordinates, where a gather also takes one alone.
    let [indices, updates] = [int32(g, 1), g.dy(0)].map(|term| term.zip("ExpandDims", g.int(0)));
    indices.like("ScatterNd", &[updates, shape], POLICY)
}

fn partition(g: &Gradient) -> Gradients {
    let rows = numbered(g, g.shape(1)).0.like("DynamicPartition", &[g.x(1)], &["num_partitions"]);
    let inputs =
        Vec::from_iter((1..g.output_count()).map(|part| rows.sibling(part)).chain(incoming(g)));
    to([rows.with("DynamicStitch", &inputs, &[]).zip("Reshape", g.shape(0))])
}

/// Every version of the three ops, in terms of the second or third.
fn diagonals(g: &Gradient) -> Gradients {
    let (op, dy, zero) = (g.node.op(), g.dy(0), g.number(0.0));
    let (name, version) = op.split_once('V').unwrap_or((op, "2"));
    let k = if name == op { g.int(0) } else { g.x(if name == "MatrixSetDiag" { 2 } else { 1 }) };
    let band = |name, others: &[_]| dy.like(&format!("{name}V{version}"), others, &["align"]);
    match name {
        "MatrixDiag" => with_padding(g, band("MatrixDiagPart", &[k, zero])),
        "MatrixDiagPart" => {
            let zeros = g.x(0).map("ZerosLike");
            with_padding(g, zeros.like(&format!("MatrixSetDiagV{version}"), &[dy, k], &["align"]))
        }
        _ => to([
            band("MatrixSetDiag", &[g.x(1).map("ZerosLike"), k]),
            band("MatrixDiagPart", &[k, zero]),
        ]),
    }
}
