//! Ops that read or change variables, whether by resource handle or by TF1 reference.

use tenon_abi::{Infer, Op, PartialShape, Registrar, Result};

use crate::array::{MASKS, gathered, gathered_nd, set_shape_vector};
use crate::rules::Rules;

const LOCKING: &str = "use_locking: bool = false";
const INDICES: &str = "Tindices: {int32, int64}";

pub fn register(registrar: &mut Registrar) {
    let readers = readers().into_iter().map(Op::reads_state);
    let writers =
        [assignments(), scatters(), optimizers(), queues()].into_iter().flatten().map(Op::stateful);
    readers.chain(writers).for_each(|op| registrar.op(op));
}

/// The shape of the variable behind the first input.
fn variable(op: &Infer) -> PartialShape {
    op.inputs[0].held().map(|held| held.shape.clone()).unwrap_or_default()
}

/// For ops that return the reference that they were given.
fn same_variable(op: &mut Infer) -> Result<()> {
    op.outputs[0] = op.inputs[0].clone();
    Ok(())
}

fn readers() -> Vec<Op> {
    vec![
        Op::new("IsVariableInitialized(ref: Ref(dtype)) -> (is_initialized: bool)")
            .attrs("dtype: type")
            .rule(|op| op.scalars()),
        Op::new("VariableShape(input: resource) -> (output: out_type)")
            .attrs("out_type: {int32, int64} = int32")
            .rule(|op| set_shape_vector(op, 0, &variable(op))),
        Op::new("ResourceGather(resource: resource, indices: Tindices) -> (output: dtype)")
            .attrs("batch_dims: int = 0; validate_indices: bool = true; dtype: type")
            .attrs(INDICES)
            .dims(|op| {
                let batch_dims: i64 = op.attr("batch_dims")?;
                gathered(op, &variable(op), batch_dims.max(0), batch_dims)
            }),
        Op::new("ResourceGatherNd(resource: resource, indices: Tindices) -> (output: dtype)")
            .attrs("dtype: type")
            .attrs(INDICES)
            .dims(|op| gathered_nd(op, &variable(op))),
        Op::new("DisableCopyOnRead(resource: resource) -> ()"),
    ]
}

fn assignments() -> Vec<Op> {
    let slice = "begin: Index, end: Index, strides: Index, value: T";
    let mut ops = vec![
        Op::new("Assign(ref: Ref(T), value: T) -> (output_ref: Ref(T))")
            .attrs("T: type; validate_shape: bool = true; use_locking: bool = true")
            .rule(same_variable),
        Op::new(&format!("StridedSliceAssign(ref: Ref(T), {slice}) -> (output_ref: Ref(T))"))
            .attrs("T: type; Index: {int32, int64}")
            .attrs(MASKS)
            .rule(same_variable),
        Op::new(&format!("ResourceStridedSliceAssign(ref: resource, {slice}) -> ()"))
            .attrs("T: type; Index: {int32, int64}")
            .attrs(MASKS),
        Op::new("CountUpTo(ref: Ref(T)) -> (output: T)")
            .attrs("limit: int; T: {int32, int64}")
            .rule(|op| op.scalars()),
        Op::new("ResourceCountUpTo(resource: resource) -> (output: T)")
            .attrs("limit: int; T: {int32, int64}")
            .rule(|op| op.scalars()),
        Op::new("DestroyResourceOp(resource: resource) -> ()")
            .attrs("ignore_lookup_error: bool = true"),
    ];
    for name in ["Add", "Sub"] {
        ops.extend([
            Op::new(&format!("Assign{name}(ref: Ref(T), value: T) -> (output_ref: Ref(T))"))
                .attrs("T: numbertype")
                .attrs(LOCKING)
                .rule(same_variable),
            Op::new(&format!("Assign{name}VariableOp(resource: resource, value: dtype) -> ()"))
                .attrs("dtype: type"),
        ]);
    }
    ops
}

fn scatters() -> Vec<Op> {
    let by_reference = |name: String, types, locking: bool| {
        let signature = "(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))";
        Op::new(&format!("{name}{signature}"))
            .attrs(&format!("T: {types}; {INDICES}; use_locking: bool = {locking}"))
            .rule(same_variable)
    };
    let policy = "bad_indices_policy: string = ''";
    let mut ops = Vec::new();
    for name in ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"] {
        let replaces = name == "Update";
        let types = if replaces { "type" } else { "numbertype" };
        let ordered = "{half, bfloat16, float, double, int32, int64}";
        let reference_types = if matches!(name, "Min" | "Max") { ordered } else { types };
        ops.extend([
            by_reference(format!("Scatter{name}"), reference_types, replaces),
            Op::new(&format!(
                "ResourceScatter{name}(resource: resource, indices: Tindices, updates: dtype) -> ()"
            ))
            .attrs(&format!("dtype: {types}; {INDICES}")),
        ]);
        if !matches!(name, "Mul" | "Div") {
            ops.extend([
                by_reference(format!("ScatterNd{name}"), types, replaces).attrs(policy),
                Op::new(&format!(
                    "ResourceScatterNd{name}(ref: resource, indices: Tindices, updates: T) -> ()"
                ))
                .attrs(&format!("T: type; {INDICES}; use_locking: bool = true; {policy}")),
            ]);
        }
    }
    ops
}

/// One step of training. Each rule's variables are references in one op and handles in another.
fn optimizers() -> Vec<Op> {
    let nesterov = "use_nesterov: bool = false";
    let rules = [
        ("GradientDescent", "var", "alpha delta", None),
        ("Momentum", "var accum", "lr grad momentum", Some(nesterov)),
        ("Adagrad", "var accum", "lr grad", Some("update_slots: bool = true")),
        ("Adadelta", "var accum accum_update", "lr rho epsilon grad", None),
        ("RMSProp", "var ms mom", "lr rho momentum epsilon grad", None),
        ("Adam", "var m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad", Some(nesterov)),
    ];
    let typed = |names: &str, kind| {
        names.split(' ').map(|name| format!("{name}: {kind}")).collect::<Vec<_>>().join(", ")
    };
    let both = |(name, variables, values, extra): (&str, &str, &str, Option<&str>)| {
        let define = |prefix, kind, outputs| {
            let (variables, values) = (typed(variables, kind), typed(values, "T"));
            let op = Op::new(&format!("{prefix}{name}({variables}, {values}) -> ({outputs})"));
            ["T: numbertype", LOCKING].into_iter().chain(extra).fold(op, Op::attrs)
        };
        let by_reference = define("Apply", "Ref(T)", "out: Ref(T)").rule(same_variable);
        [by_reference, define("ResourceApply", "resource", "")]
    };
    rules.into_iter().flat_map(both).collect()
}

/// These have no kernels: clients build them to read their attributes back.
fn queues() -> Vec<Op> {
    let queue = |signature| {
        Op::new(signature)
            .attrs("component_types: list(type) >= 1; shapes: list(shape) >= 0 = []")
            .attrs("capacity: int = -1; min_after_dequeue: int = 0; seed: int = 0; seed2: int = 0")
            .attrs("container: string = ''; shared_name: string = ''")
    };
    vec![
        queue("RandomShuffleQueue() -> (handle: Ref(string))"),
        queue("RandomShuffleQueueV2() -> (handle: resource)"),
    ]
}
