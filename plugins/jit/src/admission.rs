//! Asks a compiler about a node, and about the functions that the node runs.

use std::collections::BTreeSet;

use tenon_abi::{
    Compiler, DType, Effect, Function, FunctionRef, Graph, Host, Node, Output, Result, TensorInfo,
    bail, ensure, status,
};
use tenon_patterns::is_control_flow;

pub struct Admission<'a> {
    pub graph: &'a dyn Graph,
    pub host: &'a dyn Host,
    pub compiler: &'a dyn Compiler,
}

/// Whether a node's outputs follow from its inputs' shapes, which a compiler always knows.
pub fn reads_only_shapes(node: &Node) -> bool {
    matches!(node.op(), "Shape" | "ShapeN" | "Size" | "Rank")
}

/// How many of a node's inputs come before those that its functions get.
pub fn selectors(node: &Node) -> usize {
    usize::from(node.op().ends_with("If") || node.op().ends_with("Case"))
}

impl Admission<'_> {
    /// The positions of the inputs whose values the compiler must know, or else why it cannot take
    /// the node.
    pub fn ask(
        &self,
        node: &Node,
        inputs: &[&TensorInfo],
        outputs: &[TensorInfo],
    ) -> Result<BTreeSet<usize>> {
        ensure!(!is_control_flow(node), "TF1 control flow is not compiled");
        let mut types = inputs.iter().copied().chain(outputs).map(|info| info.dtype);
        if let Some(dtype) = types.find(|&t| !t.is_plain() && t != DType::VARIANT) {
            bail!(Unimplemented, "it works on a {dtype}, which only the host holds");
        }
        // What a call, branch or loop does is up to the nodes of its functions.
        let mut fixed = match (node.functions().next(), self.graph.effect_of(node.op())) {
            (Some(_), _) => self.ask_of_functions(node, inputs)?,
            (None, Effect::Pure) => BTreeSet::new(),
            (None, _) => bail!(Unimplemented, "it reads or changes state"),
        };
        fixed.extend(self.compiler.accepts(node, inputs, outputs)?);
        ensure!(fixed.iter().all(|&at| at < inputs.len()), "its compiler wants an input it lacks");
        Ok(fixed)
    }

    fn ask_of_functions(&self, node: &Node, inputs: &[&TensorInfo]) -> Result<BTreeSet<usize>> {
        let selectors = selectors(node);
        let passed_on = match node.attr::<FunctionRef>("body") {
            Ok(body) => self.graph.function(body.name())?.invariants(),
            Err(_) => (0..inputs.len()).collect(),
        };
        let arg = |(position, input): (usize, &&TensorInfo)| match input.constant() {
            Some(value) if passed_on.contains(&position) => TensorInfo::of_constant(value.clone()),
            _ => TensorInfo::new(input.dtype, input.shape.without_symbols()),
        };
        let args: Vec<TensorInfo> = inputs.iter().enumerate().skip(selectors).map(arg).collect();
        let mut fixed = BTreeSet::new();
        for name in node.functions().map(FunctionRef::name) {
            let wanted = self.ask_of_body(&self.graph.function(name)?, &args)?;
            fixed.extend(wanted.into_iter().map(|index| index + selectors));
        }
        ensure!(fixed.is_subset(&passed_on), "a shape depends on a value that the loop changes");
        Ok(fixed)
    }

    /// The indices of the arguments whose values the compiler must know.
    fn ask_of_body(&self, body: &Function, args: &[TensorInfo]) -> Result<BTreeSet<usize>> {
        let mut infos: Vec<Vec<TensorInfo>> = Vec::new();
        let mut is_wanted = vec![false; body.nodes().len()];
        for node in body.nodes() {
            let inside = |error: tenon_abi::Status| {
                error.context(format_args!("its node {:?} ({})", node.name(), node.op()))
            };
            let (outputs, fixed) = self.ask_of_member(node, &infos, args).map_err(inside)?;
            fixed.into_iter().for_each(|at| is_wanted[node.inputs()[at].node.index()] = true);
            infos.push(outputs);
        }
        let mut indices = BTreeSet::new();
        for (id, node) in body.nodes().iter().enumerate().rev() {
            if is_wanted[id] && node.op() == "_Arg" {
                indices.insert(node.attr("index")?);
            } else if is_wanted[id] && !reads_only_shapes(node) {
                node.inputs().iter().for_each(|input| is_wanted[input.node.index()] = true);
            }
        }
        Ok(indices)
    }

    /// A body's node's outputs and fixed inputs, given the outputs of the nodes before it.
    fn ask_of_member(
        &self,
        node: &Node,
        earlier: &[Vec<TensorInfo>],
        args: &[TensorInfo],
    ) -> Result<(Vec<TensorInfo>, BTreeSet<usize>)> {
        let missing = || status!(InvalidArgument, "it reads a value that is not there");
        let info = |input: &Output| earlier.get(input.node.index())?.get(input.index as usize);
        let inputs: Option<Vec<&TensorInfo>> = node.inputs().iter().map(info).collect();
        let inputs = inputs.ok_or_else(missing)?;
        let outputs = match node.op() {
            "_Arg" => vec![args.get(node.attr::<usize>("index")?).ok_or_else(missing)?.clone()],
            "_Retval" | "_Effects" | "NoOp" => Vec::new(),
            "Const" => self.host.infer(node, &[])?,
            _ => {
                let outputs =
                    self.host.infer(node, &Vec::from_iter(inputs.iter().copied().cloned()))?;
                let fixed = self.ask(node, &inputs, &outputs)?;
                let bare =
                    |info: &TensorInfo| TensorInfo::new(info.dtype, info.shape.without_symbols());
                return Ok((outputs.iter().map(bare).collect(), fixed));
            }
        };
        Ok((outputs, BTreeSet::new()))
    }
}
