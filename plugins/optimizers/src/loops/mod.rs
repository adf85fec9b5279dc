//! `loop_optimization`: moves work out of `While` loops, and drops TF1 branches that never run.

mod branches;
mod hoisting;

use tenon_abi::{Graph, Result};
use tenon_patterns::Dependencies;

pub(crate) fn run(graph: &mut dyn Graph) -> Result<()> {
    branches::drop_dead(graph)?;
    let mut loops = graph.nodes();
    loops.retain(|&id| matches!(graph[id].op(), "While" | "StatelessWhile"));
    if loops.is_empty() {
        return Ok(());
    }
    let dependencies = Dependencies::of(graph);
    loops.retain(|&id| !dependencies.is_conditional(id));
    loops.into_iter().try_for_each(|id| hoisting::hoist(graph, id))
}
