//! Preparing a kernel and checking its work, for plans and for single ops alike.

use std::sync::Arc;

use tenon_abi::{
    Code, Context, DType, Kernel, Node, Result, Status, Tensor, TensorInfo, bail, status,
};

use crate::{Arg, KernelEntry, OpSchema};

pub struct Prepared {
    pub kernel: Box<dyn Kernel>,
    pub entry: Arc<KernelEntry>,
    /// For each input, whether the kernel still wants it.
    pub needed: Vec<bool>,
}

/// No kernel took a node. This holds the last one's reason, if there was any kernel to ask.
pub struct Declined(pub Option<Status>);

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

#[inline]
pub fn check_output(index: usize, output: &Tensor, dtype: DType, on_device: bool) -> Result<()> {
    if output.dtype() == DType::INVALID {
        bail!(Internal, "the kernel did not set output {index}");
    }
    if output.dtype() != dtype {
        bail!(
            Internal,
            "the kernel made output {index} {}, but it must be {dtype}",
            output.dtype()
        );
    }
    if output.device_memory().is_some() != on_device {
        let memory = if on_device { "its device's" } else { "the host's" };
        bail!(Internal, "the kernel did not put output {index} in {memory} memory");
    }
    Ok(())
}
