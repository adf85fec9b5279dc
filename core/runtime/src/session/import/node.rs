//! Converting one NodeDef.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_abi::{Attr, DType, FunctionRef, Node, PartialShape, Result};
use tenon_formats::convert::{attr_from_proto, dtype_from_proto};
use tenon_formats::graph::GraphFile;
use tenon_formats::proto::attr_value::Value;
use tenon_formats::proto::{AttrValue, FunctionDef, Message, NodeDef};

use crate::builtin::{self, CUSTOM_GRADIENT};
use crate::{OpSchema, Runtime};

/// Up to this version of the format, an empty shape on a placeholder meant an unknown one.
const LAST_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;

/// Marks a function with `jit_compile=True`, and each node that calls one.
const MUST_COMPILE: &str = "_XlaMustCompile";
/// The attributes that mean something to Tenon, though no op declares them.
const KEPT: [&str; 2] = ["_class", MUST_COMPILE];

/// Of a `FunctionDef`, only the attributes.
#[derive(prost::Message)]
struct FunctionAttrs {
    #[prost(btree_map = "string, message", tag = 5)]
    attr: BTreeMap<String, AttrValue>,
}

/// The node without its edges, and its op's definition if there is one.
pub fn convert(
    runtime: &Runtime,
    file: &GraphFile,
    def: &NodeDef,
) -> Result<(Node, Option<Arc<OpSchema>>)> {
    let callee = file.library.get(&def.op)?;
    let node =
        callee.as_ref().map_or_else(|| Node::new(&def.op, &[]), |callee| call(&def.op, callee));
    let mut node = node.with_name(&def.name).with_device(&def.device);
    let Some(schema) = runtime.op(node.op()) else { return Ok((node, None)) };
    for (name, value) in &def.attr {
        if KEPT.contains(&name.as_str()) || (callee.is_none() && schema.attr(name).is_some()) {
            let attr = attr_from_proto(value);
            node.attrs
                .set(name, attr.map_err(|error| error.context(format_args!("attribute {name}")))?);
        } else if !name.starts_with('_') {
            tracing::warn!(
                "ignoring the unknown attribute {name} of node {:?} ({})",
                def.name,
                def.op
            );
        }
    }
    if def.op.ends_with("PartitionedCall")
        && let Some(callee) = node.attrs.find("f").and_then(Attr::get::<FunctionRef>)
        && let Some(encoded) = file.library.encoded(callee.name())
        && let Ok(head) = FunctionAttrs::decode(encoded.clone())
    {
        node = marked(node, &head.attr);
    }
    if let Some(gradient) = custom_gradient(file, def, &node) {
        node.attrs.set(CUSTOM_GRADIENT, gradient.as_str());
    }
    schema.add_defaults(&mut node);
    if def.op == "Placeholder"
        && file.producer <= LAST_WITHOUT_SCALAR_PLACEHOLDERS
        && node.attr::<PartialShape>("shape")?.rank() == Some(0)
    {
        node.attrs.set("shape", PartialShape::default());
    }
    Ok((node, Some(schema)))
}

/// What the model calls the gradient that it has in place of the node's own, if it has one.
fn custom_gradient(file: &GraphFile, def: &NodeDef, node: &Node) -> Option<String> {
    if builtin::is_functional(node) {
        // TensorFlow puts the attribute on every call, where it stands for the usual gradient.
        let callee: FunctionRef = node.attrs.find("f")?.get()?;
        return file.library.gradients.get(callee.name()).cloned();
    }
    attr_from_proto(def.attr.get(CUSTOM_GRADIENT)?).ok()?.get()
}

/// A node whose op is the name of a function calls it.
pub fn call(name: &str, callee: &FunctionDef) -> Node {
    let signature = callee.signature.clone().unwrap_or_default();
    let [inputs, outputs] = [signature.input_arg, signature.output_arg]
        .map(|args| args.iter().map(|arg| dtype_from_proto(arg.r#type)).collect::<Vec<_>>());
    let call = Node::new("StatefulPartitionedCall", &[]).with_attr("f", FunctionRef::new(name));
    marked(call.with_attr("Tin", inputs).with_attr("Tout", outputs), &callee.attr)
}

fn marked(call: Node, callee_attrs: &BTreeMap<String, AttrValue>) -> Node {
    match callee_attrs.get(MUST_COMPILE).and_then(|attr| attr.value.as_ref()) {
        Some(Value::B(true)) => call.with_attr(MUST_COMPILE, true),
        _ => call,
    }
}

/// Writes TF1's variables, and the ops that only pass them on, with resource handles.
pub fn lowered(node: Node) -> Node {
    let renamed = |op: &str| {
        let mut new = Node::new(op, &[]).with_name(node.name()).with_device(node.device());
        new.attrs = node.attrs.clone();
        new
    };
    match node.op() {
        "Variable" | "VariableV2" => renamed("VarHandleOp"),
        "PlaceholderWithDefault" => {
            let mut identity = renamed("Identity");
            identity.attrs.remove("shape");
            identity
                .attrs
                .remove("dtype")
                .into_iter()
                .for_each(|dtype| identity.attrs.set("T", dtype));
            identity
        }
        "RefIdentity" | "RefSwitch" | "RefMerge" | "RefEnter" | "RefExit" | "RefNextIteration" => {
            renamed(&node.op()["Ref".len()..]).with_attr("T", DType::RESOURCE)
        }
        _ => node,
    }
}
