//! Devices that compile whole subgraphs, in place of having a kernel for each op.

use crate::{Context, Function, Kernel, Node, Result, TensorInfo};

/// The device type of a kernel for every device that has a [`Compiler`].
pub const ANY_COMPILER: &str = "*COMPILER";

interface! {
    /// Turns functions into kernels of its [device](crate::Device::compiler). The plugin `jit`
    /// finds the functions, and keeps the kernels.
    pub trait Compiler: Send + Sync {
        /// If a node without side effects can be compiled, the positions of the inputs whose
        /// values must be known by then. If not, an error that says why.
        ///
        /// Shapes may not be known yet. A call, branch or loop is offered only if every node of its
        /// functions has been accepted.
        fn accepts(
            &self,
            node: &Node,
            inputs: &[&TensorInfo],
            outputs: &[TensorInfo],
        ) -> Result<Vec<usize>>;

        /// Compiles a function of constants and accepted nodes, for arguments of known shapes.
        ///
        /// An argument that is [constant](TensorInfo::constant) is to be built in: the kernel gets
        /// it in host memory, and may ignore it. The others, and all results, are in the device's
        /// memory. Each value that must be known follows from constants and shapes alone.
        fn compile(
            &self,
            function: &Function,
            args: &[TensorInfo],
            context: &dyn Context,
        ) -> Result<Box<dyn Kernel>>;
    }
}
