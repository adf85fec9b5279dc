//! Static shape inference.

use tenon_abi::{DType, Dim, MAX_RANK, Node, NodeId, TensorInfo, ensure};

use super::{Dag, SymbolTable};
use crate::variables::Variable;
use crate::{OpSchema, builtin};

impl Dag<'_> {
    /// Works out a node's outputs from what is known of its inputs.
    pub fn infer(&mut self, id: NodeId) {
        let Some(schema) = self.schema(id) else { return };
        let node = &self[id];
        let types: Vec<DType> = self.outputs(id).iter().map(|output| output.dtype).collect();
        let inferred = schema.infer(node, &self.input_infos(id), &types, &self.scope.symbols);
        let mut outputs = inferred.unwrap_or_else(|_| super::typed(&types));
        self.add_outside_knowledge(node, &mut outputs);
        if !self.follow_constants && builtin::is_dataflow(node) {
            outputs.iter_mut().for_each(|output| *output = without_values(output));
        }
        let symbols = &self.scope.symbols;
        let entry = self.entry_mut(id);
        name_unknowns(&mut outputs, &entry.outputs, &mut entry.symbols, symbols);
        entry.outputs = outputs;
    }

    /// What the caller knows of an argument, and the session of a variable.
    fn add_outside_knowledge(&self, node: &Node, outputs: &mut [TensorInfo]) {
        match node.op() {
            "_Arg" => {
                let given = node.attr("index").ok().and_then(|index: usize| self.args.get(index));
                if let Some(given) = given.filter(|given| given.dtype == outputs[0].dtype) {
                    outputs[0] = given.clone();
                }
            }
            "VarHandleOp" => {
                if let Some(value) = Variable::key(node).and_then(|key| self.scope.frozen.get(&key))
                {
                    outputs[0].set_held(TensorInfo::of_constant(value.clone()));
                }
            }
            _ => {}
        }
    }
}

impl OpSchema {
    /// Runs the shape function, and distrusts one that changes a type.
    pub(crate) fn infer(
        &self,
        node: &Node,
        inputs: &[&TensorInfo],
        types: &[DType],
        symbols: &SymbolTable,
    ) -> tenon_abi::Result<Vec<TensorInfo>> {
        let mut outputs = super::typed(types);
        self.rules.infer(node, inputs, &mut outputs, symbols)?;
        for (output, &dtype) in outputs.iter_mut().zip(types) {
            // Some ops double a rank, so that a short chain of them would fill any memory.
            let rank = output.shape.rank().unwrap_or(0);
            ensure!(rank <= MAX_RANK, "rank {rank} is over the limit of {MAX_RANK}");
            if output.dtype != dtype {
                *output = TensorInfo::new(dtype, output.shape.clone());
            }
        }
        Ok(outputs)
    }
}

fn without_values(info: &TensorInfo) -> TensorInfo {
    let mut bare = TensorInfo::new(info.dtype, info.shape.clone());
    info.held().into_iter().for_each(|held| bare.set_held(without_values(held)));
    bare
}

/// Gives each unknown dimension and value a symbol, the same that it had before if it had one.
pub fn name_unknowns(
    outputs: &mut [TensorInfo],
    before: &[TensorInfo],
    own: &mut Vec<Dim>,
    table: &SymbolTable,
) {
    let mut name = |dims: &[Dim], before: Option<&[Dim]>, is_size: bool| {
        let before = before.filter(|before| before.len() == dims.len());
        let name_one = |(axis, &dim): (usize, &Dim)| match before.map(|before| before[axis]) {
            _ if dim != Dim::UNKNOWN => dim,
            Some(symbol) if own.binary_search(&symbol).is_ok() => symbol,
            _ => {
                own.push(table.fresh(is_size));
                own[own.len() - 1]
            }
        };
        dims.contains(&Dim::UNKNOWN)
            .then(|| dims.iter().enumerate().map(name_one).collect::<Vec<_>>())
    };
    for (output, before) in outputs.iter_mut().zip(before) {
        if let Some(dims) =
            output.shape.dims().and_then(|dims| name(dims, before.shape.dims(), true))
        {
            output.shape = dims.into_iter().collect();
        }
        if let Some(values) =
            output.values().and_then(|values| name(values, before.values(), false))
        {
            output.set_values(values);
        }
    }
}
