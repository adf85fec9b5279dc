//! Writes the host's graph as the GraphDef that TensorFlow would show for a function's body.

use std::collections::{HashMap, HashSet};

use tenon_abi::{Graph, Node, NodeId, Output, Result, ensure};
use tenon_c_types::{GRAPH_DEF_VERSION, LOCAL_TASK};
use tenon_formats::convert::attr_to_proto;
use tenon_formats::proto::{GraphDef, NodeDef, VersionDef};

/// Writes Tenon's fused ops in standard ones, which are all that a plugin can know.
pub fn expand_own_ops(graph: &mut dyn Graph) -> Result<()> {
    /// An expansion may hold other fused ops, but not without end.
    const MAX_DEPTH: usize = 16;
    for _ in 0..MAX_DEPTH {
        let is_ours = |&id: &NodeId| graph[id].op().starts_with("_Tenon");
        let ours: Vec<NodeId> = graph.nodes().into_iter().filter(is_ours).collect();
        if ours.is_empty() {
            break;
        }
        for id in ours {
            let Some(op) = graph.node(id).map(|node| node.op().to_owned()) else { continue };
            ensure!(graph.expand(id)?, "{op} cannot be written in standard ops");
        }
    }
    Ok(())
}

/// A node's name, op, device and attributes, without its edges.
pub fn node_def(node: &Node) -> NodeDef {
    let attrs = node.attrs.iter().map(|(name, value)| (name.to_owned(), attr_to_proto(value)));
    let task = if node.device().starts_with("/device:") { LOCAL_TASK } else { "" };
    NodeDef {
        name: node.name().into(),
        op: node.op().into(),
        device: format!("{task}{}", node.device()),
        attr: attrs.collect(),
        ..NodeDef::default()
    }
}

pub struct Exported {
    pub graph_def: GraphDef,
    /// For each of its nodes, the one that it stands for.
    pub ids: Vec<NodeId>,
}

impl Exported {
    pub fn new(graph: &dyn Graph) -> Self {
        let ids = graph.nodes();
        let names = unique_names(graph, &ids);
        let export = |id: &NodeId| {
            let node = &graph[*id];
            let edge = |input: &Output| match (&names[&input.node], input.index) {
                (name, 0) => name.clone(),
                (name, index) => format!("{name}:{index}"),
            };
            let waits = node.controls().iter().map(|id| format!("^{}", names[id]));
            let input = node.inputs().iter().map(edge).chain(waits).collect();
            let mut def = NodeDef { name: names[id].clone(), input, ..node_def(node) };
            match node.op() {
                "_Effects" => def.op = "NoOp".into(),
                "_Arg" => def.attr.retain(|name, _| name == "T" || name == "index"),
                // Placement is done with it, and the names in it may be gone.
                _ => drop(def.attr.remove("_class")),
            }
            def
        };
        let graph_def = GraphDef {
            node: ids.iter().map(export).collect(),
            versions: Some(VersionDef { producer: GRAPH_DEF_VERSION, ..VersionDef::default() }),
            ..GraphDef::default()
        };
        Self { graph_def, ids }
    }

    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &NodeDef)> {
        self.ids.iter().copied().zip(&self.graph_def.node)
    }
}

/// In Tenon a name is only for messages, so several nodes may have it, and it may hold anything.
fn unique_names(graph: &dyn Graph, ids: &[NodeId]) -> HashMap<NodeId, String> {
    let mut taken = HashSet::new();
    let name = |&id: &NodeId| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_./->".contains(c);
        let mut name = graph[id].name().replace(|c| !is_allowed(c), "_");
        while name.is_empty() || !taken.insert(name.clone()) {
            name = format!("{name}_{}", id.0);
        }
        (id, name)
    };
    ids.iter().map(name).collect()
}
