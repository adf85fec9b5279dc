//! Chooses and prepares a kernel for each node.

use std::collections::HashMap;

use tenon_abi::{
    ANY_COMPILER, ANY_DEVICE, CPU, DType, Node, NodeId, Output, Result, Tensor, ensure, status,
};

use super::Compiler;
use crate::session::context::KernelContext;
use crate::session::graph::{Dag, MAX_EXPANSIONS, at_node};
use crate::session::place::Placement;
use crate::session::plan::Location;
use crate::session::plan::kernels::{Declined, Prepared, in_device_memory, prepare_best};
use crate::{Arg, DeviceName, builtin};

/// A node's kernel, and where its tensors are.
pub(super) struct Binding {
    pub prepared: Prepared,
    pub device: usize,
    pub inputs: Vec<Location>,
    pub outputs: Vec<Location>,
    pub reason: String,
}

pub(super) type Bindings = HashMap<NodeId, Binding>;

impl Compiler<'_> {
    /// Binds every node that needs a kernel, expanding those that have none and can be.
    pub(super) fn bind(&mut self, dag: &mut Dag, placement: &Placement) -> Result<Bindings> {
        let mut bindings = Bindings::new();
        let mut releases: HashMap<NodeId, usize> = HashMap::new();
        let mut pending: Vec<(NodeId, usize)> =
            dag.order()?.into_iter().rev().map(|id| (id, 0)).collect();
        while let Some((id, expansions)) = pending.pop() {
            let Some(node) = dag.get(id).filter(|node| needs_kernel(node)) else { continue };
            let Some(schema) = dag.schema(id).cloned() else {
                self.missing.insert(node.op().to_owned());
                continue;
            };
            // What follows an undefined op has no types to choose by, and is refused with it.
            if !self.missing.is_empty()
                && dag.input_infos(id).iter().any(|input| input.dtype == DType::INVALID)
            {
                let kernels = &self.scope.runtime().0.registries.kernels;
                self.missing
                    .extend((!kernels.contains_key(node.op())).then(|| node.op().to_owned()));
                continue;
            }
            match self
                .choose(dag, id, placement, &bindings)
                .map_err(|error| at_node(error, node))?
            {
                Ok(binding) => {
                    release_constants(dag, id, &binding.prepared.needed, &mut releases);
                    bindings.insert(id, binding);
                }
                Err(_) if schema.expands => {
                    let node = node.clone();
                    ensure!(
                        expansions < MAX_EXPANSIONS,
                        "the expansion of {} never ends",
                        node.op()
                    );
                    let parts = dag.expand(id).map_err(|error| at_node(error, &node))?;
                    pending.extend(parts.into_iter().rev().map(|part| (part, expansions + 1)));
                }
                Err(description) => drop(self.missing.insert(description)),
            }
        }
        Ok(bindings)
    }

    /// Tries the node's device, then the kernels for any device, and then if it may the CPU.
    fn choose(
        &mut self,
        dag: &Dag,
        id: NodeId,
        placement: &Placement,
        bindings: &Bindings,
    ) -> Result<Result<Binding, String>> {
        let (node, options) = (&dag[id], self.scope.options);
        let name = DeviceName::parse(node.device())?.unwrap_or_else(|| options.device.clone());
        let placed = self.device(&name)?;
        let explanation = dag.explanations.get(&id);
        let reason = explanation.map_or(placement.reason(id), |reason| reason);
        let mut declined = match self.try_on(dag, id, placed, &name.device_type, reason)? {
            Ok(binding) => return Ok(Ok(binding)),
            Err(declined) => declined,
        };
        if self.devices[placed].compiles {
            let unclustered = "it runs only what the plugin jit has clustered: load that";
            let reason = explanation.map_or(unclustered, |reason| reason);
            declined.0.get_or_insert_with(|| status!(Unimplemented, "{reason}"));
        }
        let location =
            |input: &Output| *bindings.get(&input.node)?.outputs.get(input.index as usize)?;
        let beside_input = node.inputs().first().and_then(location).unwrap_or(0);
        if let Ok(binding) =
            self.try_on(dag, id, beside_input, ANY_DEVICE, "it runs where its input is")?
        {
            return Ok(Ok(binding));
        }
        if name.device_type == CPU || dag.schema(id).is_some_and(|schema| schema.expands) {
            return Ok(Err(declined.describe(node)));
        }
        let reason = match &declined.0 {
            Some(reason) => format!("{} declined it: {reason}", name.device_type),
            None => format!("{} has no kernel for it", name.device_type),
        };
        let is_chore = placement.is_chore(id) || node.op() == "NoOp";
        Ok(match self.try_on(dag, id, 0, CPU, &reason)? {
            Ok(binding) if options.fallback || is_chore => Ok(binding),
            Ok(_) => {
                Err(format!("{} on {name} (fallback to the CPU is off)", declined.describe(node)))
            }
            Err(declined) => Err(declined.describe(node)),
        })
    }

    fn try_on(
        &self,
        dag: &Dag,
        id: NodeId,
        device: usize,
        device_type: &str,
        reason: &str,
    ) -> Result<Result<Binding, Declined>> {
        let (node, runtime) = (&dag[id], self.scope.runtime());
        let open = self.devices[device].clone();
        let mut kernels = runtime.0.registries.kernels_for(node, device_type);
        if open.compiles && open.name.device_type == device_type {
            kernels.extend(runtime.0.registries.kernels_for(node, ANY_COMPILER));
        }
        let own_memory = !open.uses_host_memory;
        let context = KernelContext::new(self.scope.session, self.scope.options, open);
        let prepared =
            match prepare_best(&kernels, node, &dag.input_infos(id), dag.outputs(id), &context)? {
                Ok(prepared) => prepared,
                Err(declined) => return Ok(Err(declined)),
            };
        let locations = |args: Option<&Vec<Arg>>| -> Result<Vec<Location>> {
            let on_device =
                in_device_memory(args.map_or(&[], |args| args), node, &prepared.entry, own_memory)?;
            Ok(on_device.into_iter().map(|on_device| on_device.then_some(device)).collect())
        };
        let schema = dag.schema(id);
        let (inputs, outputs) =
            (locations(schema.map(|s| &s.inputs))?, locations(schema.map(|s| &s.outputs))?);
        Ok(Ok(Binding { prepared, device, inputs, outputs, reason: reason.to_owned() }))
    }
}

fn needs_kernel(node: &Node) -> bool {
    !builtin::is_structural(node) && node.op() != "Const"
}

/// Gives up each constant that its last reader has now packed, so that weights are held once.
fn release_constants(
    dag: &mut Dag,
    id: NodeId,
    needed: &[bool],
    releases: &mut HashMap<NodeId, usize>,
) {
    let inputs = dag[id].inputs().iter().zip(needed);
    let released: Vec<Output> =
        inputs.filter(|(_, needed)| !**needed).map(|(&input, _)| input).collect();
    for input in released {
        dag.info(input).constant().into_iter().for_each(Tensor::evict);
        let count = releases.entry(input.node).or_default();
        *count += 1;
        if dag[input.node].op() == "Const" && *count == dag.uses(input.node).len() {
            dag.forget_value(input.node);
        }
    }
}
