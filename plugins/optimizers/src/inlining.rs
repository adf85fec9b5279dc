//! `function_optimization`: puts a function's body in the place of its call.

use tenon_abi::{
    Effect, Function, FunctionRef, Graph, Host, Node, NodeId, Optimizer, Output, Patch, Result,
};
use tenon_patterns::{Dependencies, is_control_flow, must_compile, say_uncompiled};

/// Calls nested deeper than this stay calls.
const MAX_DEPTH: usize = 64;

/// So do those that would make the graph larger than this, as calls that double at each level can.
const MAX_NODES: usize = 500_000;

pub(crate) struct Inlining;

impl Optimizer for Inlining {
    fn optimize(&self, graph: &mut dyn Graph, host: &dyn Host) -> Result<()> {
        run(graph, host)
    }
}

fn run(graph: &mut dyn Graph, host: &dyn Host) -> Result<()> {
    let nodes = graph.nodes();
    let mut calls: Vec<NodeId> = nodes.iter().copied().filter(|&id| is_call(&graph[id])).collect();
    if calls.is_empty() {
        return Ok(());
    }
    // One dead input makes a whole call dead, which would not hold of its nodes.
    let dependencies = Dependencies::of(graph);
    calls.retain(|&id| !dependencies.is_conditional(id));

    let mut room = MAX_NODES.saturating_sub(nodes.len());
    let mut pending: Vec<(NodeId, Vec<String>)> =
        calls.into_iter().rev().map(|id| (id, Vec::new())).collect();
    while let Some((id, mut callers)) = pending.pop() {
        let Some((name, skipped)) = callee(graph, id) else { continue };
        if callers.len() == MAX_DEPTH || callers.contains(&name) {
            continue;
        }
        // A call that is wrong in any way stays, for the host to refuse with its own message.
        let Ok(body) = graph.function(&name) else { continue };
        if body.nodes().len() > room || body.nodes().iter().any(is_control_flow) {
            continue;
        }
        let call = graph[id].clone().with_device(&device_of(graph, id, host));
        let Some(added) = inline(graph, id, &call, &body, skipped) else { continue };
        room -= body.nodes().len();
        callers.push(name);
        let nested = added.into_iter().rev().filter(|&id| graph.node(id).is_some_and(is_call));
        pending.extend(nested.map(|id| (id, callers.clone())));
    }
    Ok(())
}

fn is_call(node: &Node) -> bool {
    let op = node.op().trim_start_matches("Stateless").trim_start_matches("Stateful");
    matches!(op, "PartitionedCall" | "If" | "Case")
}

/// Where a call's nodes go unless they ask for a device themselves.
fn device_of(graph: &dyn Graph, call: NodeId, host: &dyn Host) -> String {
    let asked = graph[call].device().to_owned();
    if !must_compile(&graph[call]) {
        return asked;
    }
    let compiling: Vec<String> = graph.compilers().into_iter().map(|(name, _)| name).collect();
    if compiling.is_empty() {
        say_uncompiled(host);
    }
    compiling.first().filter(|_| !compiling.contains(&asked)).cloned().unwrap_or(asked)
}

/// The function that a node is sure to call, and how many inputs precede its arguments.
fn callee(graph: &dyn Graph, id: NodeId) -> Option<(String, usize)> {
    let node = graph.node(id)?;
    let choice = || graph.info(*node.inputs().first()?).constant().filter(|c| c.rank() == 0);
    let (function, skipped): (FunctionRef, _) = match node.op().trim_start_matches("Stateless") {
        "If" => {
            let choice = choice()?;
            let integer = || Some(choice.to_i64s().ok()? != [0]);
            let holds = choice.item::<bool>().ok().copied().or_else(integer)?;
            (node.attr(if holds { "then_branch" } else { "else_branch" }).ok()?, 1)
        }
        "Case" => {
            let branches: Vec<FunctionRef> = node.attr("branches").ok()?;
            let index = usize::try_from(*choice()?.item::<i32>().ok()?).unwrap_or(usize::MAX);
            (branches.get(index).or(branches.last())?.clone(), 1)
        }
        _ => (node.attr("f").ok()?, 0),
    };
    Some((function.name().into(), skipped))
}

/// Inlines a call, and returns the new nodes.
///
/// A call starts after its inputs and ends before its consumers start, and so must whatever in it
/// touches state. `dependency_optimization` removes those of these edges that order nothing.
fn inline(
    graph: &mut dyn Graph,
    id: NodeId,
    call: &Node,
    body: &Function,
    skipped: usize,
) -> Option<Vec<NodeId>> {
    let mut patch = graph.patch();
    let start = patch.add_node(barrier(call.producers().collect()));
    let first = patch.next_id();
    let (results, effects) = copy_body(graph, &mut patch, body, call, skipped)?;
    let added: Vec<NodeId> = (first.0..patch.next_id().0).map(NodeId).collect();

    // For now the end waits for every result, so that the host keeps all that the call would run.
    let awaited = results.iter().map(|result| result.node).chain(effects.iter().copied());
    let end = patch.add_node(barrier(awaited.chain([start]).collect()));
    (results.len() == graph.outputs(id).len()).then_some(())?;
    for (index, &result) in results.iter().enumerate() {
        let result = patch.add(Node::new("Identity", &[result]).with_controls([end]));
        patch.replace(id.output(index), result);
    }
    patch.replace_control(id, end);
    graph.apply(patch).ok()?;

    // Only now is it known which of the new nodes touch state.
    let (mut patch, mut awaited) = (graph.patch(), effects);
    for &new in &added {
        if let Some(node) = graph.node(new).filter(|_| graph.effect(new) != Effect::Pure) {
            let controls = node.controls().iter().copied().chain([start]);
            patch.update(new, node.clone().with_controls(controls));
            awaited.push(new);
        }
    }
    awaited.push(start);
    patch.update(end, barrier(awaited));
    graph.apply(patch).ok()?;
    Some(added)
}

fn barrier(mut controls: Vec<NodeId>) -> Node {
    controls.sort_unstable();
    controls.dedup();
    Node::new("NoOp", &[]).with_controls(controls)
}

/// Adds a body's nodes, and returns its results and the nodes that it must run.
fn copy_body(
    graph: &dyn Graph,
    patch: &mut Patch,
    body: &Function,
    call: &Node,
    skipped: usize,
) -> Option<(Vec<Output>, Vec<NodeId>)> {
    let arguments = call.inputs().get(skipped..)?;
    let count = |op| body.nodes().iter().filter(|node| node.op() == op).count();
    (count("_Arg") == arguments.len()).then_some(())?;
    let (mut results, mut effects) = (vec![None; count("_Retval")], Vec::new());
    let mut copies: Vec<Option<NodeId>> = Vec::with_capacity(body.nodes().len());
    for node in body.nodes() {
        let device = if node.device().is_empty() { call.device() } else { node.device() };
        let mut copy = node.clone().with_device(device);
        for input in copy.inputs_mut() {
            input.node = (*copies.get(input.node.index())?)?;
        }
        for control in copy.controls_mut() {
            *control = (*copies.get(control.index())?)?;
        }
        copies.push(match node.op() {
            "_Arg" => {
                let argument = *arguments.get(node.attr::<usize>("index").ok()?)?;
                (graph.info(argument).dtype == node.attr("T").ok()?).then_some(())?;
                let passed = Node::new("Identity", &[argument]).with_name(node.name());
                Some(patch.add_node(passed.with_controls(call.controls().iter().copied())))
            }
            "_Retval" => {
                *results.get_mut(node.attr::<usize>("index").ok()?)? =
                    copy.inputs().first().copied();
                effects.extend(copy.controls());
                None
            }
            "_Effects" => {
                effects.extend(copy.controls());
                None
            }
            _ => Some(patch.add_node(copy)),
        });
    }
    Some((results.into_iter().collect::<Option<_>>()?, effects))
}
