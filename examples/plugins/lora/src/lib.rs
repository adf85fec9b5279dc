//! Merges low-rank adapters (LoRA) into the weights that they adapt.
//!
//! A fine-tuned layer computes `x·W + x·A·B·scale`: three products and a sum in every run. When the
//! weights are constant, one product `x·(W + A·B·scale)` does the same.

#![forbid(unsafe_code)]

use tenon_abi::{Graph, Node, NodeId, Output, PassDef, Registrar, Result, Tensor, export_plugin};

fn register(registrar: &mut Registrar) -> Result<()> {
    let pass = PassDef::new("merge-lora", "merges low-rank adapters into their layers' weights");
    registrar.optimizer(pass, merge_adapters);
    Ok(())
}

fn merge_adapters(graph: &mut dyn Graph) -> Result<()> {
    for id in graph.nodes() {
        let Some(layer) = adapted_layer(graph, id) else { continue };
        let compute = |op, inputs: [Tensor; 2]| -> Result<Tensor> {
            Ok(graph.evaluate(&Node::new(op, &[]), &inputs)?.remove(0))
        };
        let mut change = compute("MatMul", [layer.down, layer.up])?;
        if let Some(scale) = layer.scale {
            change = compute("Mul", [change, scale])?;
        }
        let merged = compute("AddV2", [layer.weights, change])?;

        let mut patch = graph.patch();
        let merged = patch.constant(merged);
        let product = Node::new("MatMul", &[layer.input, merged]).with_name(graph[id].name());
        patch.update(id, product.with_device(graph[id].device()));
        graph.apply(patch)?;
    }
    Ok(())
}

/// `input·weights + input·down·up·scale`.
struct AdaptedLayer {
    input: Output,
    weights: Tensor,
    down: Tensor,
    up: Tensor,
    scale: Option<Tensor>,
}

fn adapted_layer(graph: &dyn Graph, sum: NodeId) -> Option<AdaptedLayer> {
    let [left, right] = operands(graph, sum.output(0), "AddV2")?;
    [(left, right), (right, left)].into_iter().find_map(|(base, adapter)| {
        let (unscaled, scale) = scaled(graph, adapter).unzip();
        let (input, weights) = product(graph, base)?;
        let (narrow, up) = product(graph, unscaled.unwrap_or(adapter))?;
        let (adapter_input, down) = product(graph, narrow)?;
        // The sum might broadcast, or the products might not fit, and then the run must fail.
        let fits =
            down.shape()[1] == up.shape()[0] && weights.shape() == [down.shape()[0], up.shape()[1]];
        (adapter_input == input && fits).then_some(AdaptedLayer { input, weights, down, up, scale })
    })
}

/// `value` as `x·scale`, for a constant scalar.
fn scaled(graph: &dyn Graph, value: Output) -> Option<(Output, Tensor)> {
    let [left, right] = operands(graph, value, "Mul")?;
    [(left, right), (right, left)]
        .into_iter()
        .find_map(|(x, scale)| Some((x, constant(graph, scale, 0)?)))
}

/// `value` as `x·matrix`, for a constant matrix.
fn product(graph: &dyn Graph, value: Output) -> Option<(Output, Tensor)> {
    let [x, matrix] = operands(graph, value, "MatMul")?;
    let is_plain = |attr| graph[value.node].attr(attr) == Ok(false);
    let matrix = constant(graph, matrix, 2)?;
    (is_plain("transpose_a") && is_plain("transpose_b")).then_some((x, matrix))
}

/// The inputs of `value`'s node, if it is an `op` that waits for nothing else.
fn operands(graph: &dyn Graph, value: Output, op: &str) -> Option<[Output; 2]> {
    let node = graph.node(value.node).filter(|node| node.op() == op)?;
    node.controls().is_empty().then(|| node.inputs().try_into().ok())?
}

fn constant(graph: &dyn Graph, value: Output, rank: usize) -> Option<Tensor> {
    let tensor = graph.info(value).constant().filter(|tensor| tensor.rank() == rank)?;
    // A constant that waits for an assertion cannot be dropped.
    let node = &graph[value.node];
    (node.op() == "Const" && node.controls().is_empty()).then(|| tensor.clone())
}

export_plugin!(register);
