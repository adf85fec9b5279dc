//! `TF_TryEvaluateConstant`.

use std::collections::HashMap;
use std::mem::MaybeUninit;

use tenon_abi::{DType, NodeId, Output, Result, Tensor, TensorInfo};
use tenon_c_types::{StatusOut, TF_Tensor, guard};

use super::handles::{TF_Graph, TF_Output};
use super::store::Graph;

/// The value, if shape inference has found all of it.
fn inferred(info: &TensorInfo) -> Option<Tensor> {
    if let Some(constant) = info.constant() {
        return Some(constant.clone());
    }
    let values: Vec<i64> = info.values()?.iter().map(|dim| dim.value()).collect::<Option<_>>()?;
    let shape = info.shape.known()?;
    match info.dtype {
        DType::I64 => Tensor::from_slice(&shape, &values).ok(),
        DType::I32 => {
            Tensor::from_slice(&shape, &Vec::from_iter(values.iter().map(|&v| v as i32))).ok()
        }
        _ => None,
    }
}

impl Graph {
    /// The value, unless it depends on a feed, on state or on a function.
    fn evaluate(&self, value: Output) -> Result<Option<Tensor>> {
        let mut computed: HashMap<NodeId, Option<Vec<Tensor>>> = HashMap::new();
        let known = |computed: &HashMap<NodeId, Option<Vec<Tensor>>>, value: Output| {
            let result = || computed.get(&value.node)?.as_ref()?.get(value.index as usize).cloned();
            inferred(self.info(value)).or_else(result)
        };
        let mut stack = vec![value];
        while let Some(&top) = stack.last() {
            let entry = &self[top.node];
            if known(&computed, top).is_some() {
                stack.pop();
                continue;
            }
            if entry.signature.is_stateful
                || entry.def.op.starts_with("Placeholder")
                || self.library.contains(&entry.def.op)
            {
                return Ok(None);
            }
            let inputs: Option<Vec<Tensor>> =
                entry.inputs.iter().map(|&input| known(&computed, input)).collect();
            if let Some(inputs) = inputs {
                let node = entry.to_node()?;
                if node.functions().next().is_some() {
                    return Ok(None);
                }
                computed.insert(top.node, Some(crate::runtime()?.execute(&node, &inputs)?));
                stack.pop();
            } else if computed.insert(top.node, None).is_some() {
                // Its inputs have had their turn, so it is on a cycle.
                return Ok(None);
            } else {
                stack.extend(&entry.inputs);
            }
        }
        Ok(known(&computed, value))
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_TryEvaluateConstant(
    graph: &TF_Graph,
    output: TF_Output,
    result: &mut MaybeUninit<Option<Box<TF_Tensor>>>,
    status: StatusOut,
) -> u8 {
    let value = guard(status, || {
        let graph = graph.lock();
        graph.evaluate(graph.value(output)?)?.map(TF_Tensor::exclusive).transpose()
    });
    result.write(value).is_some().into()
}
