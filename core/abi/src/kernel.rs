//! Kernels: the code that runs an op on a type of device.

use std::ops::Deref;

use abi_stable::StableAbi;
use abi_stable::std_types::{RString, RVec};

use crate::{Context, DType, FromAttr, Node, Result, Tensor, TensorInfo};

/// The types that a kernel takes for one attribute.
#[repr(C)]
#[derive(StableAbi, Clone, Debug)]
pub struct Constraint {
    /// A `type` or `list(type)` attribute.
    pub attr: RString,
    /// The types allowed.
    pub types: RVec<DType>,
}

/// Which nodes a kernel is for.
#[repr(C)]
#[derive(StableAbi, Clone, Debug)]
pub struct KernelDef {
    /// The op's name.
    pub op: RString,
    /// The type of device, or [`ANY_DEVICE`](crate::ANY_DEVICE).
    pub device_type: RString,
    /// Of the kernels that accept a node, the highest rank wins.
    pub rank: i32,
    /// Limits on type attributes.
    pub constraints: RVec<Constraint>,
    /// The inputs and outputs, by their names in the op's signature, that are in host memory
    /// whatever the device. Strings, resources and variants always are.
    pub host_memory: RVec<RString>,
}

cross_unchanged!(KernelDef);

impl KernelDef {
    /// A kernel of rank 0, for every type that the op allows.
    pub fn new(op: &str, device_type: &str) -> Self {
        let (constraints, host_memory) = Default::default();
        Self { op: op.into(), device_type: device_type.into(), rank: 0, constraints, host_memory }
    }

    /// Sets the rank.
    pub fn rank(self, rank: i32) -> Self {
        Self { rank, ..self }
    }

    /// Takes only nodes whose attribute is among `types`.
    pub fn types(mut self, attr: &str, types: &[DType]) -> Self {
        self.constraints.push(Constraint { attr: attr.into(), types: types.into() });
        self
    }

    /// Keeps these inputs or outputs in host memory, as suits shapes and axes.
    pub fn host_memory(mut self, names: &[&str]) -> Self {
        self.host_memory.extend(names.iter().map(|&name| name.into()));
        self
    }
}

interface! {
    /// A kernel's first step, as the host calls it.
    /// [`Registrar::kernel`](crate::Registrar::kernel) makes one from a closure.
    pub trait KernelFactory: Send + Sync {
        /// Makes the kernel for a node, and clears `needed` for constants that it has copied.
        fn prepare(
            &self,
            node: &Node,
            inputs: &[&TensorInfo],
            outputs: &[TensorInfo],
            needed: &mut [bool],
            context: &dyn Context,
        ) -> Result<Box<dyn Kernel>>;
    }
}

interface! {
    /// A kernel prepared for one node. A closure `|call: &mut Call| -> Result<()>` is one.
    pub trait Kernel: Send + Sync {
        /// Sets every output. Runs of a session may call this from several threads at once.
        fn compute(
            &self,
            inputs: &mut [Tensor],
            outputs: &mut [Tensor],
            context: &dyn Context,
        ) -> Result<()>;
    }
}

impl<F: Fn(&mut Call) -> Result<()> + Send + Sync> Kernel for F {
    #[inline]
    fn compute(
        &self,
        inputs: &mut [Tensor],
        outputs: &mut [Tensor],
        context: &dyn Context,
    ) -> Result<()> {
        self(&mut Call { inputs, outputs, context })
    }
}

pub(crate) struct Factory<F>(pub F);

impl<K, F> KernelFactory for Factory<F>
where
    K: Fn(&mut Call) -> Result<()> + Send + Sync + 'static,
    F: Fn(&mut Prepare) -> Result<K> + Send + Sync,
{
    fn prepare(
        &self,
        node: &Node,
        inputs: &[&TensorInfo],
        outputs: &[TensorInfo],
        needed: &mut [bool],
        context: &dyn Context,
    ) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(self.0(&mut Prepare { node, inputs, outputs, needed, context })?))
    }
}

/// What a kernel's first step works with. It dereferences to the [`Context`].
///
/// The node has been checked against its op's definition, and has every attribute. Failing with
/// [`Code::Unimplemented`](crate::Code::Unimplemented) declines it, and the next kernel is tried.
pub struct Prepare<'a> {
    /// The node.
    pub node: &'a Node,
    /// What is known of its inputs.
    pub inputs: &'a [&'a TensorInfo],
    /// What is known of its outputs.
    pub outputs: &'a [TensorInfo],
    needed: &'a mut [bool],
    context: &'a dyn Context,
}

impl<'a> Prepare<'a> {
    /// An attribute's value.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.node.attr(name)
    }

    /// An input that is the same in every run, in host memory.
    pub fn constant(&self, input: usize) -> Option<&'a Tensor> {
        self.inputs.get(input)?.constant()
    }

    /// Says that the kernel has all it needs of a constant input, so that the host can free it.
    /// Calls then get [`Tensor::default`] in its place.
    pub fn release(&mut self, input: usize) {
        if self.constant(input).is_some() {
            self.needed[input] = false;
        }
    }
}

impl<'a> Deref for Prepare<'a> {
    type Target = dyn Context + 'a;
    fn deref(&self) -> &Self::Target {
        self.context
    }
}

/// One run of a kernel. It dereferences to the [`Context`], for allocation and threads.
///
/// Inputs have the types that the op declares; their shapes and values are for the kernel to
/// check. An input that [is unique](Tensor::is_unique) has no later reader, and may be reused.
pub struct Call<'a> {
    inputs: &'a mut [Tensor],
    outputs: &'a mut [Tensor],
    context: &'a dyn Context,
}

impl<'a> Call<'a> {
    /// Takes the first `N` inputs, as in `let [a, b] = call.take_inputs()?`. More may follow.
    #[inline]
    pub fn take_inputs<const N: usize>(&mut self) -> Result<[Tensor; N]> {
        let count = self.inputs.len();
        ensure!(N <= count, "the kernel takes {N} inputs, but {count} are left");
        let (taken, rest) = std::mem::take(&mut self.inputs).split_at_mut(N);
        self.inputs = rest;
        Ok(std::array::from_fn(|index| std::mem::take(&mut taken[index])))
    }

    /// Takes all the inputs that are left.
    #[inline]
    pub fn take_rest(&mut self) -> &'a mut [Tensor] {
        std::mem::take(&mut self.inputs)
    }

    /// How many outputs the node has.
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// Sets an output.
    #[inline]
    pub fn set_output(&mut self, index: usize, tensor: Tensor) -> Result<()> {
        let Some(output) = self.outputs.get_mut(index) else {
            bail!(Internal, "the kernel set output {index} of {}", self.outputs.len());
        };
        *output = tensor;
        Ok(())
    }
}

impl<'a> Deref for Call<'a> {
    type Target = dyn Context + 'a;
    #[inline]
    fn deref(&self) -> &Self::Target {
        self.context
    }
}
