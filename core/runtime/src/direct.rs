//! Running one op on plain tensors, with nothing cached: for folding constants, and for tests.

use std::sync::Arc;

use tenon_abi::{ANY_DEVICE, CPU, DType, Function, Node, Result, Tensor, TensorInfo, status};

use crate::session::context::KernelContext;
use crate::session::graph::SymbolTable;
use crate::session::plan::{check_output, missing_kernels, prepare_best};
use crate::state::State;
use crate::{DeviceName, OpSchema, Options, Passes, Runtime, Session, builtin};

impl Runtime {
    /// Runs one op on the CPU. Only the node's op and attributes matter, and of those only the
    /// ones that have no default and do not follow from the inputs.
    pub fn execute(&self, node: &Node, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.execute_in(&self.0.eager_state, node, inputs)
    }

    /// Runs an op's shape function.
    pub fn infer(&self, node: &Node, inputs: &[TensorInfo]) -> Result<Vec<TensorInfo>> {
        let (schema, node, types) = self.completed(node, inputs)?;
        schema.infer(&node, &Vec::from_iter(inputs), &types, &SymbolTable::default())
    }

    /// The op's definition, the node with all of its attributes, and its outputs' types.
    pub(crate) fn completed(
        &self,
        node: &Node,
        inputs: &[TensorInfo],
    ) -> Result<(Arc<OpSchema>, Node, Vec<DType>)> {
        let unknown = || status!(NotFound, "no plugin defines the op {}", node.op());
        let (schema, mut node) = (self.op(node.op()).ok_or_else(unknown)?, node.clone());
        let inputs: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
        let types =
            schema.complete(&mut node, &inputs).map_err(|error| error.context(&schema.name))?;
        Ok((schema, node, types))
    }

    pub(crate) fn execute_in(
        &self,
        state: &Arc<State>,
        node: &Node,
        inputs: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let describe = |input: &Tensor| TensorInfo::new(input.dtype(), input.shape().into());
        let infos: Vec<TensorInfo> = inputs.iter().map(describe).collect();
        let (schema, node, types) = self.completed(node, &infos)?;
        let registries = &self.0.registries;
        let device = registries.device(&DeviceName::cpu())?;
        let context = KernelContext {
            runtime: self.clone(),
            state: state.clone(),
            device,
            pool: None,
            session: Default::default(),
            fallback: true,
        };
        let kernels =
            [CPU, ANY_DEVICE].map(|device| registries.kernels_for(&node, device)).concat();
        let unknown: Vec<_> =
            types.iter().map(|&t| TensorInfo::new(t, Default::default())).collect();
        let run =
            || match prepare_best(&kernels, &node, &Vec::from_iter(&infos), &unknown, &context)? {
                Ok(prepared) => {
                    let mut outputs = vec![Tensor::default(); types.len()];
                    prepared.kernel.compute(&mut inputs.to_vec(), &mut outputs, &context)?;
                    for (index, (output, &dtype)) in outputs.iter().zip(&types).enumerate() {
                        check_output(index, output, dtype, false)?;
                    }
                    Ok(outputs)
                }
                Err(_) if schema.expands => {
                    let options = Options { passes: Passes::none(), ..Options::default() };
                    let session = Session::with_state(
                        self,
                        Default::default(),
                        &options,
                        state.clone(),
                        Vec::new(),
                    );
                    session.compile(alone(&node, &infos, types.len()))?.run(inputs)
                }
                Err(declined) => Err(missing_kernels([declined.describe(&node)])),
            };
        run().map_err(|error| error.context(node.op()))
    }
}

/// A function that is just `node`, for what has no kernel of its own.
pub fn alone(node: &Node, inputs: &[TensorInfo], outputs: usize) -> Function {
    let mut function = Function::default();
    let add_arg = |(index, info)| function.add(builtin::described_arg(index, info)).output(0);
    let args: Vec<_> = inputs.iter().enumerate().map(add_arg).collect();
    let id = function.add(node.clone().with_inputs(args).with_controls([]).with_device(""));
    for index in 0..outputs {
        function.add(builtin::retval(index, id.output(index)));
    }
    function.add(Node::new("_Effects", &[]).with_controls([id]));
    function
}
