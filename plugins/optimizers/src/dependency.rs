//! `dependency_optimization`: removes the control edges that order nothing.

use tenon_abi::{Graph, Node, NodeId, Result};
use tenon_patterns::{Dependencies, is_control_flow};

pub(crate) fn run(graph: &mut dyn Graph) -> Result<()> {
    drop_true_assertions(graph)?;
    anchor_effects(graph)?;
    // One patch, since what an edge means was judged on the graph as it stands.
    let dependencies = Dependencies::of(graph);
    let (mut patch, mut changed) = (graph.patch(), false);
    for id in graph.nodes() {
        let node = &graph[id];
        if node.controls().is_empty() || is_control_flow(node) || merges_into_use(graph, id) {
            continue;
        }
        let controls = needed_controls(graph, &dependencies, id);
        if controls != node.controls() {
            patch.update(id, node.clone().with_controls(controls));
            changed = true;
        }
    }
    if changed { graph.apply(patch) } else { Ok(()) }
}

/// Turns into a `NoOp` each assertion whose condition is a true constant.
fn drop_true_assertions(graph: &mut dyn Graph) -> Result<()> {
    let holds = |node: &Node| {
        let condition = node.inputs().first().and_then(|&input| graph.info(input).constant());
        node.op() == "Assert" && condition.is_some_and(|c| c.rank() == 0 && c.item() == Ok(&true))
    };
    let assertions: Vec<NodeId> =
        graph.nodes().into_iter().filter(|&id| holds(&graph[id])).collect();
    if assertions.is_empty() {
        return Ok(());
    }
    let (dependencies, mut patch) = (Dependencies::of(graph), graph.patch());
    for id in assertions.into_iter().filter(|&id| !dependencies.is_conditional(id)) {
        let node = &graph[id];
        let inputs = node.inputs().iter().map(|input| input.node);
        let inputs = inputs.filter(|&input| dependencies.needs(id, input));
        let controls = node.controls().iter().copied().chain(inputs);
        patch.update(id, Node::new("NoOp", &[]).with_name(node.name()).with_controls(controls));
    }
    graph.apply(patch)
}

/// Makes the run wait directly for each side effect, so that the values computed after one are
/// free to be simplified.
fn anchor_effects(graph: &mut dyn Graph) -> Result<()> {
    let dependencies = Dependencies::of(graph);
    let loose = dependencies.loose_effects().iter().copied();
    let loose: Vec<NodeId> = loose.filter(|&id| !dependencies.is_conditional(id)).collect();
    let nodes = graph.nodes();
    let find = |op| nodes.iter().copied().find(|&id| graph[id].op() == op);
    let Some(end) = find("_Effects").or_else(|| find("_Retval")).filter(|_| !loose.is_empty())
    else {
        return Ok(());
    };
    let (node, mut patch) = (&graph[end], graph.patch());
    patch.update(end, node.clone().with_controls(node.controls().iter().copied().chain(loose)));
    graph.apply(patch)
}

/// A `NoOp` with one use hands its edges to that, which never makes more of them.
fn merges_into_use(graph: &dyn Graph, id: NodeId) -> bool {
    graph[id].op() == "NoOp"
        && matches!(graph.uses(id), [only] if !is_control_flow(&graph[only.consumer]))
}

fn needed_controls(graph: &dyn Graph, dependencies: &Dependencies, id: NodeId) -> Vec<NodeId> {
    let node = &graph[id];
    let mut read: Vec<NodeId> = node.inputs().iter().map(|input| input.node).collect();
    if let ("Identity", &[input]) = (node.op(), &read[..]) {
        // Each level of inlined calls leaves one of these, all waiting for the same.
        let inner = Some(&graph[input]).filter(|inner| inner.op() == "Identity");
        read.extend(inner.into_iter().flat_map(Node::controls).take(node.controls().len()));
    }
    read.sort_unstable();
    // An op still waits for an assertion, so that the user gets the assertion's message.
    let is_polite = |source| {
        let relays = matches!(graph[source].op(), "NoOp" | "Identity");
        node.op() != "Const"
            && (dependencies.acts(source) || relays && dependencies.follows_action(source))
    };
    let (mut kept, mut pending) = (Vec::new(), node.controls().to_vec());
    while let Some(source) = pending.pop() {
        let is_implied =
            !dependencies.is_conditional(source) && read.binary_search(&source).is_ok();
        let is_anchor = dependencies.acts(source) && dependencies.needs(id, source);
        if is_implied && !is_anchor || !(dependencies.needs(id, source) || is_polite(source)) {
            continue;
        }
        if merges_into_use(graph, source) {
            pending.extend(graph[source].controls());
        } else {
            kept.push(source);
        }
    }
    kept.sort_unstable();
    kept.dedup();
    kept
}
