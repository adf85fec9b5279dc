//! `ops.h`: definitions of ops.

mod shapes;

use std::ffi::c_int;

use tenon_abi::Op;
use tenon_c_types::{StatusOut, Text, guard};

use self::shapes::ShapeFunction;
use crate::registration::define;

/// The specs are in TensorFlow's notation, which is also Tenon's. The host checks them.
#[derive(Default)]
struct TF_OpDefinitionBuilder {
    name: String,
    inputs: Vec<String>,
    outputs: Vec<String>,
    attrs: Vec<String>,
    is_stateful: bool,
    shape_function: Option<ShapeFunction>,
}

type Builder = TF_OpDefinitionBuilder;

impl Builder {
    fn to_op(&self) -> Op {
        let (inputs, outputs) = (self.inputs.join(", "), self.outputs.join(", "));
        let op = Op::new(&format!("{}({inputs}) -> ({outputs})", self.name));
        let mut op = op.attrs(&self.attrs.join(";"));
        if self.is_stateful || self.inputs.iter().chain(&self.outputs).any(|arg| is_handle(arg)) {
            op = op.stateful();
        }
        match self.shape_function {
            Some(function) => op.shape(move |op| shapes::infer(function, op)),
            None => op,
        }
    }
}

/// An op that has a variable or another resource may change it, whether or not it says so.
fn is_handle(arg: &str) -> bool {
    let arg_type = arg.rsplit([':', '*']).next().unwrap_or_default().trim();
    arg_type == "resource" || arg.contains("Ref(")
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewOpDefinitionBuilder(name: Text) -> Box<Builder> {
    Box::new(Builder { name: name.lossy().into(), ..Builder::default() })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteOpDefinitionBuilder(_builder: Option<Box<Builder>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_RegisterOpDefinition(builder: Box<Builder>, status: StatusOut) {
    guard(status, || define(Box::new(move |registrar, _| registrar.op(builder.to_op()))))
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpDefinitionBuilderAddInput(builder: &mut Builder, spec: Text) {
    builder.inputs.push(spec.lossy().into());
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpDefinitionBuilderAddOutput(builder: &mut Builder, spec: Text) {
    builder.outputs.push(spec.lossy().into());
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpDefinitionBuilderAddAttr(builder: &mut Builder, spec: Text) {
    builder.attrs.push(spec.lossy().into());
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpDefinitionBuilderSetIsStateful(builder: &mut Builder, is_stateful: bool) {
    builder.is_stateful = is_stateful;
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpDefinitionBuilderSetShapeInferenceFunction(
    builder: &mut Builder,
    function: Option<ShapeFunction>,
) {
    builder.shape_function = function;
}

// The rest are hints that none of Tenon's passes acts on.

#[unsafe(no_mangle)]
extern "C" fn TF_OpDefinitionBuilderSetIsCommutative(_: &Builder, _: bool) {}

#[unsafe(no_mangle)]
extern "C" fn TF_OpDefinitionBuilderSetIsAggregate(_: &Builder, _: bool) {}

#[unsafe(no_mangle)]
extern "C" fn TF_OpDefinitionBuilderSetAllowsUninitializedInput(_: &Builder, _: bool) {}

#[unsafe(no_mangle)]
extern "C" fn TF_OpDefinitionBuilderDeprecated(_: &Builder, _version: c_int, _why: Text) {}
