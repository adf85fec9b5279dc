//! Ops that read or change variables, whether by resource handle or by TF1 reference.

use tenon_abi::{Dim, Gradient, Infer, PartialShape, Registrar, Result};

use crate::array::{
    INDICES, MASKS, POLICY, gathered, gathered_nd, set_shape_vector, ungather, ungather_nd,
};
use crate::define::{NUMBER, define, op};
use crate::term::{Gradients, Terms, none, to};

const UNLOCKED: &str = "use_locking: bool = false";
const LOCKED: &str = "use_locking: bool = true";
const COUNTER: &str = "limit: int; T: {int32, int64}";
const SLICED: &str = "T: type; Index: {int32, int64}";

pub fn register(registrar: &mut Registrar) {
    define! { registrar, gradient;
        IsVariableInitialized "(ref: Ref(dtype)) -> (is_initialized: bool)"
            ["dtype: type"] reads_state => |op| op.scalars();
        VariableShape "(input: resource) -> (output: out_type)"
            ["out_type: {int32, int64} = int32"] reads_state
            => |op| set_shape_vector(op, 0, &variable(op));
        ResourceGather "(resource: resource, indices: Tindices) -> (output: dtype)"
            ["batch_dims: int = 0; validate_indices: bool = true; dtype: type", INDICES]
            reads_state => gather;
        ResourceGatherNd "(resource: resource, indices: Tindices) -> (output: dtype)"
            ["dtype: type", INDICES] reads_state => |op| gathered_nd(op, &variable(op));
        DisableCopyOnRead "(resource: resource) -> ()" [] reads_state => reference;

        Assign "(ref: Ref(T), value: T) -> (output_ref: Ref(T))"
            ["T: type; validate_shape: bool = true", LOCKED] stateful => reference;
        AssignAdd | AssignSub "(ref: Ref(T), value: T) -> (output_ref: Ref(T))"
            [NUMBER, UNLOCKED] stateful => reference;
        AssignAddVariableOp | AssignSubVariableOp "(resource: resource, value: dtype) -> ()"
            ["dtype: type"] stateful => reference;
        StridedSliceAssign "(ref: Ref(T), begin: Index, end: Index, strides: Index, value: T)
            -> (output_ref: Ref(T))" [SLICED, MASKS] stateful => reference;
        ResourceStridedSliceAssign
            "(ref: resource, begin: Index, end: Index, strides: Index, value: T) -> ()"
            [SLICED, MASKS] stateful => reference;
        CountUpTo "(ref: Ref(T)) -> (output: T)" [COUNTER] stateful => |op| op.scalars();
        ResourceCountUpTo "(resource: resource) -> (output: T)"
            [COUNTER] stateful => |op| op.scalars();
        DestroyResourceOp "(resource: resource) -> ()"
            ["ignore_lookup_error: bool = true"] stateful => reference;

        ScatterUpdate "(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))"
            ["T: type", INDICES, LOCKED] stateful => reference;
        ScatterAdd | ScatterSub | ScatterMul | ScatterDiv
            "(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))"
            [NUMBER, INDICES, UNLOCKED] stateful => reference;
        ScatterMin | ScatterMax
            "(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))"
            ["T: {half, bfloat16, float, double, int32, int64}", INDICES, UNLOCKED]
            stateful => reference;
        ScatterNdUpdate "(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))"
            ["T: type", INDICES, LOCKED, POLICY] stateful => reference;
        ScatterNdAdd | ScatterNdSub | ScatterNdMin | ScatterNdMax
            "(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T))"
            [NUMBER, INDICES, UNLOCKED, POLICY] stateful => reference;
        ResourceScatterUpdate "(resource: resource, indices: Tindices, updates: dtype) -> ()"
            ["dtype: type", INDICES] stateful => reference;
        ResourceScatterAdd | ResourceScatterSub | ResourceScatterMul | ResourceScatterDiv
            | ResourceScatterMin | ResourceScatterMax
            "(resource: resource, indices: Tindices, updates: dtype) -> ()"
            ["dtype: numbertype", INDICES] stateful => reference;
        ResourceScatterNdUpdate | ResourceScatterNdAdd | ResourceScatterNdSub
            | ResourceScatterNdMin | ResourceScatterNdMax
            "(ref: resource, indices: Tindices, updates: T) -> ()"
            ["T: type", INDICES, LOCKED, POLICY] stateful => reference;
    }
    register_optimizers(registrar);
}

/// One step of training. A rule's variables are references in one op and handles in another.
fn register_optimizers(registrar: &mut Registrar) {
    let nesterov = Some("use_nesterov: bool = false");
    let rules = [
        ("GradientDescent", "var", "alpha delta", None),
        ("Momentum", "var accum", "lr grad momentum", nesterov),
        ("KerasMomentum", "var accum", "lr grad momentum", nesterov),
        ("Adagrad", "var accum", "lr grad", Some("update_slots: bool = true")),
        ("Adadelta", "var accum accum_update", "lr rho epsilon grad", None),
        ("RMSProp", "var ms mom", "lr rho momentum epsilon grad", None),
        ("Adam", "var m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad", nesterov),
    ];
    let typed = |names: &str, kind| {
        names.split(' ').map(|name| format!("{name}: {kind}")).collect::<Vec<_>>().join(", ")
    };
    for (name, variables, values, flag) in rules {
        let attrs = Vec::from_iter([NUMBER, UNLOCKED].into_iter().chain(flag));
        let mut define = |prefix, kind, outputs| {
            let (variables, values) = (typed(variables, kind), typed(values, "T"));
            let signature = format!("{name}({variables}, {values}) -> ({outputs})");
            registrar.op(op(prefix, &signature, &attrs, reference).stateful().not_differentiable());
        };
        define("ResourceApply", "resource", "");
        if name != "KerasMomentum" {
            define("Apply", "Ref(T)", "out: Ref(T)");
        }
    }
}

/// The shape of the variable behind the first input.
fn variable(op: &Infer) -> PartialShape {
    op.inputs[0].held().map(|held| held.shape.clone()).unwrap_or_default()
}

/// For ops that return the reference that they were given, if anything.
fn reference(op: &mut Infer) -> Result<()> {
    op.outputs.fill(op.inputs[0].clone());
    Ok(())
}

fn gather(op: &mut Infer) -> Result<Vec<Dim>> {
    let batch_dims: i64 = op.attr("batch_dims")?;
    gathered(op, &variable(op), batch_dims.max(0), batch_dims)
}

/// A gather's gradient is dense: it has the variable's shape.
fn gradient(g: &Gradient) -> Gradients {
    let shape = || g.x(0).map("VariableShape");
    match g.node.op() {
        "ResourceGather" => {
            let axis: i64 = g.attr("batch_dims")?;
            to([ungather(g, shape(), Some(axis), g.int(axis as i32))])
        }
        "ResourceGatherNd" => to([ungather_nd(g, shape())]),
        _ => none(g),
    }
}
