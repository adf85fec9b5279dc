//! `common_subgraph_elimination`: computes equal nodes once.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use tenon_abi::{Attr, Bytes, DType, Effect, Graph, Node, NodeId, Output, Result, Tensor, Values};
use tenon_patterns::is_control_flow;

/// A constant larger than this, in bytes, is never read: it equals only itself.
const LARGE: usize = 4096;

pub(crate) fn run(graph: &mut dyn Graph) -> Result<()> {
    let mut seen: HashMap<u64, NodeId> = HashMap::new();
    for id in graph.nodes() {
        let Some(node) = graph.node(id).filter(|_| is_shareable(graph, id)) else { continue };
        let first = *seen.entry(fingerprint(node)).or_insert(id);
        let is_equal = |other: &Node| key(other) == key(node) && other.attrs == node.attrs;
        if first != id && graph.node(first).is_some_and(is_equal) {
            let mut patch = graph.patch();
            for index in 0..graph.outputs(id).len() {
                patch.replace(id.output(index), first.output(index));
            }
            patch.replace_control(id, first);
            graph.apply(patch)?;
        }
    }
    Ok(())
}

fn is_shareable(graph: &dyn Graph, id: NodeId) -> bool {
    let node = &graph[id];
    graph.effect(id) == Effect::Pure
        && !graph.is_preserved(id)
        && !is_control_flow(node)
        && !node.op().starts_with("Placeholder")
        && graph.outputs(id).iter().all(|output| output.dtype != DType::RESOURCE)
}

/// All but the attributes of what a node computes.
fn key(node: &Node) -> (&str, &str, Vec<Output>, Vec<NodeId>) {
    let (mut inputs, mut controls) = (node.inputs().to_vec(), node.controls().to_vec());
    if matches!(node.op(), "AddV2" | "Mul" | "SquaredDifference" | "LogicalAnd" | "LogicalOr") {
        inputs.sort_unstable();
    }
    controls.sort_unstable();
    (node.op(), node.device(), inputs, controls)
}

fn fingerprint(node: &Node) -> u64 {
    let mut hasher = DefaultHasher::new();
    key(node).hash(&mut hasher);
    node.attrs.iter().for_each(|(_, attr)| hash_attr(attr, &mut hasher));
    hasher.finish()
}

fn hash_attr(attr: &Attr, hasher: &mut DefaultHasher) {
    match attr.values() {
        Values::Int(items) => items.hash(hasher),
        Values::Float(items) => items.iter().for_each(|item| item.to_bits().hash(hasher)),
        Values::Bool(items) => items.hash(hasher),
        Values::String(items) => items.hash(hasher),
        Values::Type(items) => items.hash(hasher),
        Values::Shape(items) => items.hash(hasher),
        Values::Tensor(items) => items.iter().for_each(|item| hash_tensor(item, hasher)),
        Values::Function(items) => items.iter().for_each(|item| item.name().hash(hasher)),
    }
}

fn hash_tensor(tensor: &Tensor, hasher: &mut DefaultHasher) {
    tensor.shape().hash(hasher);
    match tensor.bytes() {
        Ok(bytes) if bytes.len() <= LARGE => bytes.hash(hasher),
        Ok(bytes) => bytes.as_ptr().hash(hasher),
        Err(_) => tensor.as_slice::<Bytes>().ok().hash(hasher),
    }
}
