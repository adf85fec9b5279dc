//! The sweep that tries a rule on every value.

use tenon_abi::{Effect, Graph, Node, NodeId, Output, Patch, Result};

use crate::{Dependencies, Site, is_control_flow};

/// How many rewrites one node may set off, so that rules which undo each other still end.
const REWRITES_PER_NODE: usize = 32;

/// How many bypassed nodes are searched for what the replacement must wait for.
const SEARCH_LIMIT: usize = 64;

/// Tries `rule` on every value in use, inputs first, and then on the nodes that it adds.
///
/// The rule need only return an equal value. Whatever the bypassed nodes waited for, the new ones
/// wait for; where that cannot be arranged, the graph stays as it is. The rule never sees a
/// constant, a node with side effects, or one inside a TF1 loop. The time is linear in the graph's
/// size, if the rule looks at a bounded number of nodes.
pub fn rewrite(graph: &mut dyn Graph, mut rule: impl FnMut(&Site) -> Option<Output>) -> Result<()> {
    sweep(graph, &mut rule)
}

fn sweep(graph: &mut dyn Graph, rule: &mut dyn FnMut(&Site) -> Option<Output>) -> Result<()> {
    let mut dependencies = Dependencies::of(graph);
    let (mut pending, mut changed) = (Vec::new(), false);
    for original in graph.nodes() {
        pending.push(original);
        let mut budget = REWRITES_PER_NODE;
        while let Some(id) = pending.pop() {
            if graph.node(id).is_none_or(|node| node.op() == "Const") {
                continue;
            }
            if changed {
                graph.infer(id);
            }
            if budget == 0 || !is_open(graph, &dependencies, id) {
                continue;
            }
            let outputs = outputs_in_use(graph, id);
            for &value in &outputs {
                let site = Site::new(graph, value);
                let (first, in_place) = (site.first_added, outputs == [id.output(0)]);
                let Some(result) = rule(&site) else { continue };
                let Some(patch) = patch(site, result, in_place, &dependencies) else { continue };
                let added = (first.0..patch.next_id().0).map(NodeId);
                graph.apply(patch)?;
                added.clone().for_each(|new| dependencies.derive(new, id));
                pending.extend(in_place.then_some(id));
                pending.extend(added.rev());
                (budget, changed) = (budget.saturating_sub(1), true);
            }
        }
    }
    Ok(())
}

fn is_open(graph: &dyn Graph, dependencies: &Dependencies, id: NodeId) -> bool {
    !graph.is_preserved(id)
        && !is_control_flow(&graph[id])
        && !dependencies.is_in_loop(id)
        && graph.effect(id) != Effect::Stateful
}

fn outputs_in_use(graph: &dyn Graph, id: NodeId) -> Vec<Output> {
    let mut used = vec![false; graph.outputs(id).len()];
    for index in graph.uses(id).iter().filter_map(|edge| edge.output()) {
        used.get_mut(index as usize).into_iter().for_each(|used| *used = true);
    }
    (0..used.len()).filter(|&index| used[index]).map(|index| id.output(index)).collect()
}

/// The patch that puts `result` in the site's place, unless that would lose a dependency.
fn patch(site: Site, result: Output, in_place: bool, dependencies: &Dependencies) -> Option<Patch> {
    let (graph, id) = (site.graph, site.value.node);
    let controls = inherited_controls(&site, &values_read(&site, result), dependencies)?;
    let is_awaited = in_place && graph.uses(id).iter().any(|edge| edge.output().is_none());
    let mut patch = graph.patch();
    if !site.is_added(result) && controls.is_empty() && !is_awaited {
        patch.replace(site.value, result);
        return Some(patch);
    }
    if !site.is_added(result) && site.node.op() == "Identity" && site.node.inputs() == [result] {
        return None;
    }
    let count = site.added.borrow().len() as u32;
    if count == 0 || result != NodeId(site.first_added.0 + count - 1).output(0) {
        site.call("Identity", &[result]);
    }
    let mut added = site.added.take();
    let last = added.pop()?.with_controls(controls.iter().copied());
    for node in added {
        let waits = if node.inputs().is_empty() { &[][..] } else { &controls };
        patch.add_node(node.with_controls(waits.iter().copied()));
    }
    if in_place {
        patch.update(id, last);
    } else {
        let last = patch.add(last);
        patch.replace(site.value, last);
    }
    Some(patch)
}

/// The values already in the graph from which `result` is computed.
fn values_read(site: &Site, result: Output) -> Vec<Output> {
    let nodes = site.added.borrow();
    let mut added: Vec<Option<&Node>> = nodes.iter().map(Some).collect();
    let (mut read, mut pending) = (Vec::new(), vec![result]);
    while let Some(value) = pending.pop() {
        match value.node.index().checked_sub(site.first_added.index()) {
            Some(index) => {
                let node = added.get_mut(index).and_then(Option::take);
                pending.extend(node.into_iter().flat_map(Node::inputs));
            }
            None => read.push(value),
        }
    }
    read.sort_unstable();
    read
}

/// What a replacement that reads only `kept` must wait for.
fn inherited_controls(
    site: &Site,
    kept: &[Output],
    dependencies: &Dependencies,
) -> Option<Vec<NodeId>> {
    let root = site.value.node;
    let mut controls = site.node.controls().to_vec();
    let (mut pending, mut seen) = (site.node.inputs().to_vec(), Vec::new());
    while let Some(value) = pending.pop() {
        let is_covered = kept.binary_search(&value).is_ok() || seen.contains(&value.node);
        // What an absorbed node waited for, such as an assertion with a better message, comes first.
        let is_absorbed = !kept.is_empty()
            && seen.len() < SEARCH_LIMIT / 2
            && site.is_used_once(value)
            && dependencies.follows_action(value.node);
        if is_covered || !(is_absorbed || dependencies.needs(root, value.node)) {
            continue;
        }
        let node = &site.graph[value.node];
        if is_control_flow(node) || seen.len() == SEARCH_LIMIT {
            return None;
        }
        seen.push(value.node);
        if dependencies.acts(value.node) {
            controls.push(value.node);
        } else {
            controls.extend(node.controls());
            pending.extend(node.inputs());
        }
    }
    controls.sort_unstable();
    controls.dedup();
    Some(controls)
}
