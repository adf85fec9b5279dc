//! The definitions of calls, branches and loops.

use tenon_abi::{CPU, FunctionRef, Infer, KernelDef, Node, Op, PartialShape, Registrar, Result};

use super::{forward, identity};

/// Whether a node runs functions.
pub fn is_functional(node: &Node) -> bool {
    matches!(
        node.op().trim_start_matches("Stateless").trim_start_matches("Stateful"),
        "PartitionedCall" | "If" | "Case" | "While"
    )
}

/// The functions of a `Case` by index, or of an `If` for false and then true.
pub fn branches(node: &Node) -> Result<Vec<FunctionRef>> {
    match node.op().ends_with("Case") {
        true => node.attr("branches"),
        false => Ok(vec![node.attr("else_branch")?, node.attr("then_branch")?]),
    }
}

pub fn register(registrar: &mut Registrar) {
    register_functional(registrar);
    register_dataflow(registrar);
}

fn register_functional(registrar: &mut Registrar) {
    let shapes = "output_shapes: list(shape) = []";
    let lists = "Tin: list(type) >= 0; Tout: list(type) >= 0";
    let call =
        "f: func; config: string = ''; config_proto: string = ''; executor_type: string = ''";
    let ops = [
        (
            "StatefulPartitionedCall",
            "PartitionedCall",
            "(args: Tin) -> (output: Tout)",
            vec![lists, call],
        ),
        (
            "If",
            "StatelessIf",
            "(cond: Tcond, input: Tin) -> (output: Tout)",
            vec!["Tcond: type", lists, "then_branch: func; else_branch: func", shapes],
        ),
        (
            "Case",
            "StatelessCase",
            "(branch_index: int32, input: Tin) -> (output: Tout)",
            vec![lists, "branches: list(func) >= 1", shapes],
        ),
        (
            "While",
            "StatelessWhile",
            "(input: T) -> (output: T)",
            vec![
                "T: list(type) >= 0; cond: func; body: func",
                shapes,
                "parallel_iterations: int = 10",
            ],
        ),
    ];
    for (stateful, stateless, args, attrs) in ops {
        let op =
            |name| Op::new(&format!("{name}{args}")).attrs(&attrs.join(";")).shape(declared_shapes);
        registrar.op(op(stateful).stateful());
        // Never pure: no kernel could fold it, and its function may read a variable.
        registrar.op(op(stateless).reads_state());
    }
}

fn declared_shapes(op: &mut Infer) -> Result<()> {
    let shapes: Vec<PartialShape> = op.attr("output_shapes").unwrap_or_default();
    if shapes.len() == op.outputs.len() {
        op.outputs.iter_mut().zip(shapes).for_each(|(output, shape)| output.shape = shape);
    }
    Ok(())
}

fn register_dataflow(registrar: &mut Registrar) {
    let enter = "frame_name: string; is_constant: bool = false; parallel_iterations: int = 10";
    for (prefix, data, list) in [("", "T", "N * T"), ("Ref", "Ref(T)", "Ref(N * T)")] {
        let op = |signature: String| Op::new(&format!("{prefix}{signature}")).attrs("T: type");
        for op in [
            op(format!(
                "Switch(data: {data}, pred: bool) -> (output_false: {data}, output_true: {data})"
            ))
            .shape(forward),
            op(format!("Merge(inputs: {list}) -> (output: {data}, value_index: int32)"))
                .attrs("N: int >= 1")
                .shape(merge),
            op(format!("Enter(data: {data}) -> (output: {data})")).attrs(enter).shape(forward),
            // These two say nothing, since a symbol inside a loop holds for one iteration only.
            op(format!("Exit(data: {data}) -> (output: {data})")),
            op(format!("NextIteration(data: {data}) -> (output: {data})")),
        ] {
            // So that no pass folds or merges them.
            registrar.op(op.stateful());
        }
    }
    registrar
        .op(Op::new("LoopCond(input: bool) -> (output: bool)").stateful().shape(|op| op.scalars()));
    registrar.op(Op::new("ControlTrigger()").stateful());
    registrar.function_kernel(KernelDef::new("LoopCond", CPU), identity);
    registrar.function_kernel(KernelDef::new("ControlTrigger", CPU), |_| Ok(()));
}

fn merge(op: &mut Infer) -> Result<()> {
    op.outputs[1].shape = PartialShape::of_rank(0);
    let shapes = op.inputs.iter().map(|input| input.shape.clone());
    op.outputs[0].shape = shapes.reduce(|a, b| a.common(&b)).unwrap_or_default();
    Ok(())
}
