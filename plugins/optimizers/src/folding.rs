//! `constant_folding`: computes once what is the same in every run.

use tenon_abi::{DType, Effect, Graph, Node, NodeId, Output, Result, Tensor, TensorInfo};
use tenon_patterns::{Site, rewrite};

use crate::{transposes, views};

/// A result may always be this large, in bytes.
const SMALL: usize = 1 << 18;

/// A larger one may be this many times its inputs, as when bytes become floats.
const GROWTH: usize = 4;

pub(crate) fn run(graph: &mut dyn Graph) -> Result<()> {
    let mut folder = Folder::default();
    rewrite(graph, |site| folder.fold(site).or_else(|| frozen_gather(site)))
}

/// Remembers the last node evaluated, whose other outputs are asked for next.
#[derive(Default)]
pub(crate) struct Folder(Option<(NodeId, Vec<Tensor>)>);

impl Folder {
    pub fn fold(&mut self, site: &Site) -> Option<Output> {
        let info = site.graph.info(site.value);
        if !info.dtype.is_plain() && info.dtype != DType::STRING {
            return None;
        }
        let value = inferred(info).or_else(|| {
            if self.0.as_ref().is_none_or(|(id, _)| *id != site.value.node) {
                self.0 = Some((site.value.node, evaluate(site).unwrap_or_default()));
            }
            self.0.as_ref()?.1.get(site.value.index as usize).cloned()
        })?;
        Some(site.add_constant(value))
    }
}

/// The value, if shape inference has already found it.
fn inferred(info: &TensorInfo) -> Option<Tensor> {
    if let Some(constant) = info.constant() {
        return Some(constant.clone());
    }
    let values: Option<Vec<i64>> = info.values()?.iter().map(|value| value.value()).collect();
    views::integers(info.dtype, &info.shape.known()?, &values?)
}

/// Runs the node, unless its results would be too large to keep. A failure is left to the run.
fn evaluate(site: &Site) -> Option<Vec<Tensor>> {
    let (graph, id) = (site.graph, site.value.node);
    if site.node.inputs().is_empty() || graph.effect(id) != Effect::Pure {
        return None;
    }
    let inputs = site.node.inputs().iter().map(|&input| site.constant(input).cloned());
    let inputs: Vec<Tensor> = inputs.collect::<Option<_>>()?;
    if views::viewed(site, site.value).is_some()
        && let Some(shape) = graph.info(site.value).shape.known()
    {
        return Some(vec![inputs[0].clone().reshaped(&shape).ok()?]);
    }
    let input_size: usize = inputs.iter().map(Tensor::size).sum();
    if input_size > SMALL && transposes::folds_into_products(site) {
        return None;
    }
    let limit = input_size.saturating_mul(GROWTH).max(SMALL);
    let too_large = |info: &TensorInfo| {
        let size = info.shape.known().map(|shape| Tensor::size_of(info.dtype, &shape));
        size.is_some_and(|size| !size.is_ok_and(|size| size <= limit))
    };
    if graph.outputs(id).iter().any(too_large) {
        return None;
    }
    let outputs = graph.evaluate(site.node, &inputs).ok()?;
    inputs.iter().filter(|input| input.size() > SMALL).for_each(Tensor::evict);
    outputs.iter().all(|output| output.size() <= limit).then_some(outputs)
}

/// A lookup in a frozen table is pure, and other passes can see through it.
fn frozen_gather(site: &Site) -> Option<Output> {
    let [handle, indices] = site.inputs_of(&["ResourceGather"])?;
    let table = site.graph.info(handle).held()?.constant()?;
    let is_plain = site.node.attr::<i64>("batch_dims").ok()? == 0;
    (is_plain && table.dtype() == site.dtype(site.value)).then(|| {
        let (table, axis) =
            (site.add_constant(table.clone()), site.add_constant(Tensor::scalar(0)));
        site.add(Node::new("GatherV2", &[table, indices, axis]))
    })
}
