//! The ops that are execution itself: feeds and fetches, calls, control flow and variables.
//!
//! They are registered like any plugin's. Those with no kernel here are steps of the plan.

mod control;
mod variables;

use tenon_abi::{
    ANY_DEVICE, Attr, CPU, Call, DType, Gradient, Header, Infer, KernelDef, Node, Op, Output,
    PartialShape, Registrar, Result, Tensor, TensorInfo, ensure,
};

pub use self::control::{branches, is_functional};

pub const PLUGIN: &str = "core";

/// The attribute of a node whose gradient the model replaces, as `tf.custom_gradient` does.
pub const CUSTOM_GRADIENT: &str = "_gradient_op_type";

pub static HEADER: Header = Header::new(
    PLUGIN,
    env!("CARGO_PKG_VERSION"),
    "The runtime's own ops: feeds, fetches, calls, control flow and variables",
    register,
);

/// Whether a node marks an input, an output or the effects of its graph.
pub fn is_boundary(node: &Node) -> bool {
    matches!(node.op(), "_Arg" | "_Retval" | "_Effects")
}

/// Whether the plan runs a node itself, with no kernel.
pub fn is_structural(node: &Node) -> bool {
    is_boundary(node) || is_dataflow(node) || is_functional(node)
}

/// Whether a node is TF1 control flow.
pub fn is_dataflow(node: &Node) -> bool {
    matches!(node.op(), "Switch" | "Merge" | "Enter" | "Exit" | "NextIteration")
}

pub fn arg(index: usize, dtype: DType) -> Node {
    Node::new("_Arg", &[]).with_attr("T", dtype).with_attr("index", index as i64)
}

/// An `_Arg` that declares what `info` knows of its shape, and of the variable behind it.
pub fn described_arg(index: usize, info: &TensorInfo) -> Node {
    let node = arg(index, info.dtype).with_attr("shape", info.shape.without_symbols());
    match info.held().filter(|_| info.dtype == DType::RESOURCE) {
        Some(held) => node
            .with_attr("held_type", held.dtype)
            .with_attr("held_shape", held.shape.without_symbols()),
        None => node,
    }
}

/// The reverse of [`described_arg`].
pub fn declared_by(arg: &Node) -> Result<TensorInfo> {
    let optional = |name| arg.attrs.find(name).and_then(Attr::get).unwrap_or_default();
    let mut info = TensorInfo::new(arg.attr("T")?, optional("shape"));
    if let Some(dtype) = arg.attrs.find("held_type").and_then(Attr::get) {
        info.set_held(TensorInfo::new(dtype, optional("held_shape")));
    }
    Ok(info)
}

pub fn retval(index: usize, value: Output) -> Node {
    Node::new("_Retval", &[value]).with_attr("index", index as i64)
}

/// The gradient of an op whose output is its first input.
fn pass_back(gradient: &Gradient) -> Result<Vec<Option<Output>>> {
    Ok(vec![Some(gradient.incoming(0))])
}

fn register(registrar: &mut Registrar) -> Result<()> {
    let marker = "T: type; index: int >= 0";
    let declared = |op: &mut Infer| {
        op.outputs[0].shape = op.attr::<PartialShape>("shape").unwrap_or_default();
        Ok(())
    };
    for op in [
        Op::new("_Arg() -> (output: T)").attrs(marker).stateful().shape(|op| {
            op.outputs[0] = declared_by(op.node)?;
            Ok(())
        }),
        Op::new("_Retval(input: T)").attrs(marker).stateful(),
        Op::new("_Effects()").stateful(),
        Op::new("Placeholder() -> (output: dtype)")
            .attrs("dtype: type; shape: shape = unknown")
            .shape(declared),
        Op::new("PlaceholderV2() -> (output: dtype)")
            .attrs("dtype: type; shape: shape")
            .shape(declared),
        Op::new("PlaceholderWithDefault(input: dtype) -> (output: dtype)")
            .attrs("dtype: type; shape: shape")
            .shape(declared),
        Op::new("Const() -> (output: dtype)").attrs("value: tensor; dtype: type").shape(|op| {
            op.outputs[0] = TensorInfo::of_constant(constant_value(op.node)?);
            Ok(())
        }),
        Op::new("NoOp()"),
        Op::new("Identity(input: T) -> (output: T)")
            .attrs("T: type")
            .shape(forward)
            .gradient(pass_back),
        Op::new("RefIdentity(input: Ref(T)) -> (output: Ref(T))").attrs("T: type"),
    ] {
        registrar.op(op);
    }
    registrar.kernel(KernelDef::new("Const", CPU), |node| {
        let value = constant_value(node.node)?;
        Ok(move |call: &mut Call| call.set_output(0, value.clone()))
    });
    registrar.function_kernel(KernelDef::new("NoOp", CPU), |_| Ok(()));
    registrar.function_kernel(KernelDef::new("Identity", ANY_DEVICE), identity);
    control::register(registrar);
    variables::register(registrar);
    Ok(())
}

fn constant_value(node: &Node) -> Result<Tensor> {
    let (value, dtype): (Tensor, DType) = (node.attr("value")?, node.attr("dtype")?);
    ensure!(value.dtype() == dtype, "its value is {}, but its dtype is {dtype}", value.dtype());
    Ok(value)
}

/// The shape function of an op whose every output is its first input.
fn forward(op: &mut Infer) -> Result<()> {
    op.outputs.fill(op.inputs[0].clone());
    Ok(())
}

fn identity(call: &mut Call) -> Result<()> {
    let [input] = call.take_inputs()?;
    call.set_output(0, input)
}
