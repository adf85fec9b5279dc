//! The graph pass `{{name}}`, which turns `a + (-b)` into `a - b`.

#![forbid(unsafe_code)]

use tenon_abi::{Graph, Node, PassDef, Registrar, Result, export_plugin};

const NAME: &str = "{{name}}";

fn register(registrar: &mut Registrar) -> Result<()> {
    // One of Tenon's own passes does the same, so this one must come first to find anything.
    let pass = PassDef::new(NAME, "turns a + (-b) into a - b").order(0);
    registrar.optimizer(pass, optimize);
    Ok(())
}

fn optimize(graph: &mut dyn Graph) -> Result<()> {
    for id in graph.nodes() {
        // A node is gone once a patch has taken away its last use.
        let Some(sum) = graph.node(id) else { continue };
        let Some(addend) = sum.inputs().get(1) else { continue };
        let Some(difference) = as_difference(sum, &graph[addend.node]) else { continue };
        if graph.has_kernel(&difference) {
            let mut patch = graph.patch();
            patch.update(id, difference);
            graph.apply(patch)?;
        }
    }
    Ok(())
}

/// The node that does the work of `sum` and of its second input, if that is a negation.
fn as_difference(sum: &Node, addend: &Node) -> Option<Node> {
    let ("AddV2", &[a, _], "Neg", &[b]) = (sum.op(), sum.inputs(), addend.op(), addend.inputs())
    else {
        return None;
    };
    // It must wait for all that they waited for, or an assertion could be lost.
    let controls = sum.controls().iter().chain(addend.controls()).copied();
    let difference = Node::new("Sub", &[a, b]).with_controls(controls);
    Some(difference.with_name(sum.name()).with_device(sum.device()))
}

export_plugin!(register);

#[test]
fn adding_a_negation_is_subtracting() {
    use tenon_abi::NodeId;
    let [a, b, minus_b] = [0, 1, 2].map(|id| NodeId(id).output(0));
    let sum = Node::new("AddV2", &[a, minus_b]);
    assert_eq!(as_difference(&sum, &Node::new("Neg", &[b])), Some(Node::new("Sub", &[a, b])));
    assert_eq!(as_difference(&sum, &Node::new("Abs", &[b])), None);
}
