//! Chooses and prepares a kernel for each node.

use std::collections::HashMap;
use std::sync::Arc;

use tenon_abi::{
    ANY_DEVICE, CPU, Code, Context, DType, Kernel, Node, NodeId, Output, Result, Status, Tensor,
    TensorInfo, ensure, status,
};

use super::Location;
use super::compile::Compiler;
use crate::context::KernelContext;
use crate::graph::{Dag, MAX_EXPANSIONS, at_node};
use crate::place::Placement;
use crate::{Arg, DeviceName, KernelEntry, OpSchema, builtin};

pub struct Prepared {
    pub kernel: Box<dyn Kernel>,
    pub entry: Arc<KernelEntry>,
    /// For each input, whether the kernel still wants it.
    pub needed: Vec<bool>,
}

/// No kernel took a node. This holds the last one's reason, if there was any kernel to ask.
pub struct Declined(Option<Status>);

impl Declined {
    pub fn describe(&self, node: &Node) -> String {
        let types = ["T", "dtype"].iter().find_map(|name| node.attr::<DType>(name).ok());
        let types = types.map(|dtype| format!(" for {dtype}")).unwrap_or_default();
        let reason = self.0.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("{}{types}{reason}", node.op())
    }
}

pub fn missing_kernels(ops: impl IntoIterator<Item = String>) -> Status {
    status!(
        Unimplemented,
        "there is no kernel for: {}. Load a plugin that has them (--plugin), or feed the tensors \
         that they compute",
        Vec::from_iter(ops).join(", ")
    )
}

/// Prepares the first of `kernels` that does not decline the node.
pub fn prepare_best(
    kernels: &[Arc<KernelEntry>],
    node: &Node,
    inputs: &[&TensorInfo],
    outputs: &[TensorInfo],
    context: &dyn Context,
) -> Result<Result<Prepared, Declined>> {
    let mut reason = None;
    for entry in kernels {
        let mut needed = vec![true; inputs.len()];
        match entry.factory.prepare(node, inputs, outputs, &mut needed, context) {
            Ok(kernel) => return Ok(Ok(Prepared { kernel, entry: entry.clone(), needed })),
            Err(error) if error.code() == Code::Unimplemented => reason = Some(error),
            Err(error) => return Err(error),
        }
    }
    Ok(Err(Declined(reason)))
}

/// For each tensor of `args`, whether a kernel has it in its device's own memory, if that has any.
pub fn in_device_memory(
    args: &[Arg],
    node: &Node,
    kernel: &KernelEntry,
    own_memory: bool,
) -> Result<Vec<bool>> {
    let locate = |(arg, dtype): (&Arg, DType)| {
        let pinned = kernel.def.host_memory.iter().any(|name| *name == arg.name);
        own_memory && dtype.is_plain() && !arg.is_ref && !pinned
    };
    Ok(OpSchema::spread(args, node)?.into_iter().map(locate).collect())
}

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
        let declined =
            match self.try_on(dag, id, placed, &name.device_type, placement.reason(id))? {
                Ok(binding) => return Ok(Ok(binding)),
                Err(declined) => declined,
            };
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
        let kernels = runtime.0.registries.kernels_for(node, device_type);
        let (state, open) = (self.scope.session.state().clone(), self.devices[device].clone());
        let own_memory = !open.uses_host_memory;
        let context = KernelContext { runtime: runtime.clone(), state, device: open, pool: None };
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
