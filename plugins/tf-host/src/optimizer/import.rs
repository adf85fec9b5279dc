//! Turns the GraphDef that an optimizer returned into one patch of the host's graph.
//!
//! A node that came back as it went stays the node that it was, so weights are still held once.

use std::collections::HashMap;

use tenon_abi::{Graph, Host, Node, NodeId, Output, Result, Values, bail, ensure, status};
use tenon_c_types::LOCAL_TASK;
use tenon_formats::convert::attr_from_proto;
use tenon_formats::proto::{GraphDef, NodeDef};

use super::export::Exported;

pub fn apply(
    graph: &mut dyn Graph,
    host: &dyn Host,
    exported: &Exported,
    rewritten: &GraphDef,
) -> Result<()> {
    let mut defs = HashMap::new();
    for def in &rewritten.node {
        let is_new = defs.insert(def.name.as_str(), def).is_none();
        ensure!(is_new, "its result has two nodes named {:?}", def.name);
    }
    let mut kept = HashMap::new();
    let mut roots = Vec::new();
    for (id, old) in exported.nodes() {
        let new = defs.get(old.name.as_str()).filter(|new| new.op == old.op);
        if graph.is_preserved(id) {
            let lost = || status!(InvalidArgument, "it lost the preserved node {:?}", old.name);
            roots.push(*new.ok_or_else(lost)?);
        } else if new.is_none_or(|new| (&new.attr, &new.device) != (&old.attr, &old.device)) {
            continue;
        }
        kept.insert(old.name.as_str(), id);
    }

    let order = in_order(roots, &defs)?;
    let mut patch = graph.patch();
    let mut ids = kept.clone();
    let added = order.iter().filter(|def| !kept.contains_key(def.name.as_str()));
    ids.extend(added.zip(patch.next_id().0..).map(|(def, id)| (def.name.as_str(), NodeId(id))));
    let mut is_changed = false;
    for def in order {
        match kept.get(def.name.as_str()) {
            Some(&id) => {
                let (old, new) = (&graph[id], connected(graph[id].clone(), def, &ids));
                if (old.inputs(), old.controls()) == (new.inputs(), new.controls()) {
                    continue;
                }
                patch.update(id, new);
            }
            None => {
                let place = format_args!("its node {:?} ({})", def.name, def.op);
                let node = new_node(graph, host, def).map_err(|error| error.context(place))?;
                patch.add_node(connected(node, def, &ids));
            }
        }
        is_changed = true;
    }
    if is_changed { graph.apply(patch) } else { Ok(()) }
}

/// The node that an input names, and which output: none for a control edge.
fn source(input: &str) -> (&str, Option<u32>) {
    if let Some(name) = input.strip_prefix('^') {
        return (name, None);
    }
    let numbered =
        input.rsplit_once(':').and_then(|(name, index)| Some((name, index.parse().ok()?)));
    numbered.map_or((input, Some(0)), |(name, index)| (name, Some(index)))
}

/// What the roots depend on, each node after its inputs, the back edges of loops aside.
fn in_order<'a>(
    mut roots: Vec<&'a NodeDef>,
    defs: &HashMap<&str, &'a NodeDef>,
) -> Result<Vec<&'a NodeDef>> {
    let (mut order, mut is_done) = (Vec::new(), HashMap::new());
    while let Some(root) = roots.pop() {
        let mut stack = vec![(root, false)];
        while let Some((def, has_inputs)) = stack.pop() {
            match is_done.get(&def.name) {
                _ if has_inputs => order.push(def),
                Some(true) => continue,
                Some(false) => {
                    bail!(InvalidArgument, "its result has a cycle through {:?}", def.name)
                }
                None => stack.push((def, true)),
            }
            is_done.insert(&def.name, has_inputs);
            for input in def.input.iter().filter(|_| !has_inputs) {
                let Some(&from) = defs.get(source(input).0) else {
                    bail!(
                        InvalidArgument,
                        "its node {:?} reads {input:?}, which is no node",
                        def.name
                    );
                };
                match (from.op.as_str(), def.op.as_str()) {
                    ("NextIteration", "Merge") => roots.push(from),
                    _ => stack.push((from, false)),
                }
            }
        }
    }
    Ok(order)
}

fn connected(node: Node, def: &NodeDef, ids: &HashMap<&str, NodeId>) -> Node {
    let sources =
        def.input.iter().map(|input| source(input)).map(|(name, index)| (ids[name], index));
    let inputs = sources.clone().filter_map(|(node, index)| Some(Output { node, index: index? }));
    let controls = sources.filter_map(|(node, index)| index.is_none().then_some(node));
    node.with_inputs(inputs).with_controls(controls)
}

/// What the host could not run is refused here, where the pass can still be undone.
fn new_node(graph: &dyn Graph, host: &dyn Host, def: &NodeDef) -> Result<Node> {
    host.op_def(&def.op)?;
    let device = def.device.strip_prefix(LOCAL_TASK).unwrap_or(&def.device);
    let mut node = Node::new(&def.op, &[]).with_name(&def.name).with_device(device);
    for (name, value) in &def.attr {
        let attr = attr_from_proto(value).map_err(|error| error.context(name))?;
        if let Values::Function(functions) = attr.values() {
            functions.iter().try_for_each(|function| graph.function(function.name()).map(drop))?;
        }
        node.attrs.set(name, attr);
    }
    Ok(node)
}
