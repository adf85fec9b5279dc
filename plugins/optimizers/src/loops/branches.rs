//! Resolves TF1 conditionals on constants, such as the training flag of a frozen graph.

use std::collections::HashSet;

use tenon_abi::{Graph, Node, NodeId, Output, Result, Tensor};
use tenon_patterns::Dependencies;

pub(super) fn drop_dead(graph: &mut dyn Graph) -> Result<()> {
    let mut order = graph.nodes();
    if !order.iter().any(|&id| taken_output(graph, id).is_some()) {
        return Ok(());
    }
    let dependencies = Dependencies::of(graph);
    order.retain(|&id| !dependencies.is_in_loop(id));
    let dead = Dead::find(graph, &dependencies, &order);
    for id in order {
        let Some(node) = graph.node(id).filter(|_| !dead.nodes.contains(&id)) else { continue };
        let mut patch = graph.patch();
        let identity = |input| Node::new("Identity", &[input]);
        if let Some(taken) = taken_output(graph, id) {
            if !graph.uses(id).iter().any(|edge| edge.output() == Some(taken as u32)) {
                continue;
            }
            // The predicate may itself be dead, or come after a side effect.
            let predicate = patch.add_node(identity(node.inputs()[1]));
            let waits = node.controls().iter().copied().chain([predicate]);
            let passed = patch.add(identity(node.inputs()[0]).with_controls(waits));
            patch.replace(id.output(taken), passed);
        } else if let Some(index) = dead.sole_live_input(node) {
            let passed = patch.add(identity(node.inputs()[index]));
            let index = Node::constant(Tensor::scalar(index as i32)).with_controls([passed.node]);
            let index = patch.add(index);
            patch.replace(id.output(0), passed);
            patch.replace(id.output(1), index);
            patch.replace_control(id, passed.node);
        } else {
            continue;
        }
        graph.apply(patch)?;
    }
    Ok(())
}

/// The output that a `Switch` on a constant takes.
fn taken_output(graph: &dyn Graph, id: NodeId) -> Option<usize> {
    let node = Some(&graph[id]).filter(|node| node.op() == "Switch")?;
    let predicate = graph.info(*node.inputs().get(1)?).constant().filter(|p| p.rank() == 0)?;
    Some(usize::from(*predicate.item::<bool>().ok()?))
}

/// What is dead in every run.
#[derive(Default)]
struct Dead {
    nodes: HashSet<NodeId>,
    outputs: HashSet<Output>,
    /// Nodes that are dead, or have a dead output, and come after a live one that acts.
    after_action: HashSet<NodeId>,
}

impl Dead {
    fn find(graph: &dyn Graph, dependencies: &Dependencies, order: &[NodeId]) -> Self {
        let mut dead = Self::default();
        for &id in order {
            let node = &graph[id];
            let is_dead = match node.op() {
                "Merge" | "RefMerge" => node.inputs().iter().all(|&input| dead.contains(input)),
                "ControlTrigger" => false,
                _ => {
                    node.inputs().iter().any(|&input| dead.contains(input))
                        || node.controls().iter().any(|control| dead.nodes.contains(control))
                }
            };
            match taken_output(graph, id) {
                _ if is_dead => dead.nodes.insert(id),
                Some(taken) => dead.outputs.insert(id.output(1 - taken)),
                None => continue,
            };
            let follows_action = |source| match dead.nodes.contains(&source) {
                true => dead.after_action.contains(&source),
                false => dependencies.follows_action(source),
            };
            if node.producers().any(follows_action) {
                dead.after_action.insert(id);
            }
        }
        dead
    }

    fn contains(&self, value: Output) -> bool {
        self.nodes.contains(&value.node) || self.outputs.contains(&value)
    }

    /// The only input that a `Merge` can pass on, if the others can go without loss.
    fn sole_live_input(&self, node: &Node) -> Option<usize> {
        let inputs = Some(node.inputs()).filter(|_| node.op() == "Merge")?;
        let live = inputs.iter().position(|&input| !self.contains(input))?;
        let can_go = |(index, input): (usize, &Output)| {
            index == live || self.contains(*input) && !self.after_action.contains(&input.node)
        };
        (node.controls().is_empty() && inputs.iter().enumerate().all(can_go)).then_some(live)
    }
}
