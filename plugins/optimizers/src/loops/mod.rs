//! `loop_optimization`: moves work out of `While` loops, and drops TF1 branches that never run.

mod branches;
pub(crate) mod counters;
mod hoisting;

use tenon_abi::{Function, FunctionRef, Graph, Node, NodeId, Output, Patch, Result};
use tenon_patterns::{Dependencies, is_control_flow};

pub(crate) fn run(graph: &mut dyn Graph) -> Result<()> {
    branches::drop_dead(graph)?;
    edit_each(graph, |graph, _, id, mut found| {
        let merged = counters::merge(graph, &mut found);
        match hoisting::hoist(graph, &mut found).or_else(|| merged.then(|| graph.patch())) {
            Some(patch) => found.write(graph, id, patch),
            None => Ok(()),
        }
    })
}

/// Gives `edit` each loop that is sure to run.
pub(crate) fn edit_each(
    graph: &mut dyn Graph,
    edit: fn(&mut dyn Graph, &Dependencies, NodeId, Loop) -> Result<()>,
) -> Result<()> {
    let mut loops = graph.nodes();
    loops.retain(|&id| matches!(graph[id].op(), "While" | "StatelessWhile"));
    if loops.is_empty() {
        return Ok(());
    }
    let dependencies = Dependencies::of(graph);
    for id in loops.into_iter().filter(|&id| !dependencies.is_conditional(id)) {
        if let Some(found) = Loop::read(graph, id) {
            edit(graph, &dependencies, id, found)?;
        }
    }
    Ok(())
}

/// A `While` node and its functions, as copies to edit.
pub(crate) struct Loop {
    pub node: Node,
    pub cond: Function,
    pub body: Function,
}

impl Loop {
    /// A loop that is wrong in any way stays, for the host to refuse with its own message.
    fn read(graph: &dyn Graph, id: NodeId) -> Option<Self> {
        let node = graph.node(id)?.clone();
        let function = |attr| {
            let function = graph.function(node.attr::<FunctionRef>(attr).ok()?.name()).ok()?;
            let is_plain = |(index, node): (usize, &Node)| {
                !is_control_flow(node) && node.producers().all(|id| id.index() < index)
            };
            function.nodes().iter().enumerate().all(is_plain).then_some(function)
        };
        Some(Self { cond: function("cond")?, body: function("body")?, node })
    }

    fn write(mut self, graph: &mut dyn Graph, id: NodeId, mut patch: Patch) -> Result<()> {
        for (attr, function) in [("cond", self.cond), ("body", self.body)] {
            let name = graph.define(self.node.attr::<FunctionRef>(attr)?.name(), function)?;
            self.node.attrs.set(attr, FunctionRef::new(&name));
        }
        patch.update(id, self.node);
        graph.apply(patch)
    }

    /// Each loop variable's index, and the value in the body that it has next.
    pub fn updates(&self) -> impl Iterator<Item = (usize, Output)> {
        let results = self.body.nodes().iter().filter(|node| node.op() == "_Retval");
        results.filter_map(|result| {
            let value = past_identities(&self.body, *result.inputs().first()?);
            Some((result.attr("index").ok()?, value))
        })
    }

    /// The body's node that computes a value.
    pub fn at(&self, value: Output) -> &Node {
        &self.body.nodes()[value.node.index()]
    }
}

pub(crate) fn past_identities(function: &Function, mut value: Output) -> Output {
    let at = |value: Output| &function.nodes()[value.node.index()];
    while let ("Identity", &[input]) = (at(value).op(), at(value).inputs()) {
        value = input;
    }
    value
}

/// The index of an `_Arg`.
pub(crate) fn argument_index(node: &Node) -> Option<usize> {
    (node.op() == "_Arg").then(|| node.attr("index").ok())?
}

/// A copy of a node for a function in which each node `id` has become `moved[id]`.
fn renumbered(node: &Node, moved: &[NodeId]) -> Node {
    let mut copy = node.clone();
    copy.inputs_mut().iter_mut().for_each(|input| input.node = moved[input.node.index()]);
    copy.controls_mut().iter_mut().for_each(|control| *control = moved[control.index()]);
    copy
}
