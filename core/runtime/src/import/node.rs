//! Converting one NodeDef.

use std::sync::Arc;

use tenon_abi::{DType, FunctionRef, Node, PartialShape, Result};
use tenon_formats::convert::{attr_from_proto, dtype_from_proto};
use tenon_formats::graph::GraphFile;
use tenon_formats::proto::{FunctionDef, NodeDef};

use crate::{OpSchema, Runtime};

/// Up to this version of the format, an empty shape on a placeholder meant an unknown one.
const LAST_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;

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
        if name == "_class" || (callee.is_none() && schema.attr(name).is_some()) {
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
    schema.add_defaults(&mut node);
    if def.op == "Placeholder"
        && file.producer <= LAST_WITHOUT_SCALAR_PLACEHOLDERS
        && node.attr::<PartialShape>("shape")?.rank() == Some(0)
    {
        node.attrs.set("shape", PartialShape::default());
    }
    Ok((node, Some(schema)))
}

/// A node whose op is the name of a function calls it.
fn call(name: &str, callee: &FunctionDef) -> Node {
    let signature = callee.signature.clone().unwrap_or_default();
    let [inputs, outputs] = [signature.input_arg, signature.output_arg]
        .map(|args| args.iter().map(|arg| dtype_from_proto(arg.r#type)).collect::<Vec<_>>());
    let call = Node::new("StatefulPartitionedCall", &[]).with_attr("f", FunctionRef::new(name));
    call.with_attr("Tin", inputs).with_attr("Tout", outputs)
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
