//! Turns a function of TensorFlow's ops into a StableHLO program.
//!
//! Each op has a rule in `ops`. Before a rule runs, the op's own shape function has checked its
//! inputs; afterwards it checks the rule's results.

mod control;
mod known;
mod lists;
mod op;
mod ops;
mod rules;
mod table;

use tenon_abi::{
    Context, DType, Function, Host, Node, Output, Result, Shape, Tensor, TensorInfo, bail, ensure,
    status,
};

pub use table::accepts;

use crate::element::widened;
use crate::hlo::{Module, Program, Value};
use known::{Folder, Known};
use lists::List;
use op::Op;
use rules::{Lower, Rule};

/// As in the runtime.
const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 2_000_000;

/// What a program must suit.
#[derive(Clone, Copy)]
pub struct Target {
    pub is_cpu: bool,
    /// Of products and convolutions, as StableHLO spells it.
    pub precision: &'static str,
}

/// What flows along an edge.
#[derive(Clone)]
enum Operand<'p> {
    /// A tensor and, if it follows from constants and shapes, the way to its value.
    Tensor(Value<'p>, Option<Known>),
    List(List<'p>),
}

struct Lowering<'p> {
    program: &'p Program,
    context: &'p dyn Context,
    host: Box<dyn Host>,
    target: Target,
    folder: Folder,
    depth: usize,
    nodes: usize,
}

/// The program, and the shapes of the function's results.
pub fn lower(
    function: &Function,
    args: &[TensorInfo],
    target: Target,
    context: &dyn Context,
) -> Result<(Module, Vec<Shape>)> {
    let (program, host, folder) = (&Program::default(), context.host(), Folder::default());
    let mut lowering = Lowering { program, context, host, target, folder, depth: 0, nodes: 0 };
    let argument = |arg: &TensorInfo| match (arg.constant(), arg.shape.known()) {
        (Some(tensor), _) => Ok(lowering.constant(tensor.clone())),
        (_, Some(shape)) => Ok(program.parameter(arg.dtype, &shape)?.into()),
        _ => bail!(InvalidArgument, "cannot compile for the unknown shape {:?}", arg.shape),
    };
    let args: Vec<Operand> = args.iter().map(argument).collect::<Result<_>>()?;
    let results = lowering.function(function, &args)?;
    let results: Vec<Value> = results.iter().map(Operand::value).collect::<Result<_>>()?;
    Ok((program.finish(&results)?, results.iter().map(|result| result.shape()).collect()))
}

impl<'p> Operand<'p> {
    fn value(&self) -> Result<Value<'p>> {
        match self {
            Self::Tensor(value, _) => Ok(*value),
            Self::List(_) => bail!(Unimplemented, "XLA cannot use a list as a tensor"),
        }
    }

    fn known(&self) -> Option<Known> {
        match self {
            Self::Tensor(_, known) => *known,
            Self::List(_) => None,
        }
    }
}

impl<'p> From<Value<'p>> for Operand<'p> {
    fn from(value: Value<'p>) -> Self {
        Self::Tensor(value, None)
    }
}

impl<'p> Lowering<'p> {
    fn function(&mut self, function: &Function, args: &[Operand<'p>]) -> Result<Vec<Operand<'p>>> {
        self.nodes += function.nodes().len();
        if self.depth > MAX_DEPTH || self.nodes > MAX_NODES {
            bail!(ResourceExhausted, "the function is too large or too deeply nested to compile");
        }
        self.depth += 1;
        let mut outputs: Vec<Vec<Operand>> = Vec::new();
        let mut results = Vec::new();
        for node in function.nodes() {
            let find = |input: &Output| {
                let found = outputs.get(input.node.index())?.get(input.index as usize);
                found.cloned()
            };
            let inputs: Option<Vec<Operand>> = node.inputs().iter().map(find).collect();
            let inputs =
                inputs.ok_or_else(|| status!(Internal, "{} lacks an input", node.name()))?;
            outputs.push(match node.op() {
                "_Arg" => args.get(node.attr::<usize>("index")?).cloned().into_iter().collect(),
                "_Retval" => {
                    results.push((node.attr::<usize>("index")?, inputs));
                    Vec::new()
                }
                "_Effects" => Vec::new(),
                _ => self.node(node, &inputs).map_err(|error| error.context(label(node)))?,
            });
        }
        self.depth -= 1;
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().flat_map(|(_, inputs)| inputs).collect())
    }

    fn node(&mut self, node: &Node, inputs: &[Operand<'p>]) -> Result<Vec<Operand<'p>>> {
        let rule = table::find(node)?;
        self.program.comment(&label(node));
        let outputs = match rule.lower {
            Lower::Structure(lower) => lower(self, node, inputs)?,
            _ => self.computation(rule, node, inputs)?,
        };
        self.program.result().map(|()| outputs)
    }

    /// Lowers an op that takes tensors and gives tensors.
    fn computation(
        &mut self,
        rule: &Rule,
        node: &Node,
        operands: &[Operand<'p>],
    ) -> Result<Vec<Operand<'p>>> {
        let mut inputs: Vec<Value> = operands.iter().map(Operand::value).collect::<Result<_>>()?;
        let describe = |input: &Value| TensorInfo::new(input.dtype(), input.shape()[..].into());
        let mut infos: Vec<TensorInfo> = inputs.iter().map(describe).collect();
        for position in rule.constant_positions(operands.len()) {
            if let Some(known) = operands[position].known() {
                infos[position] = TensorInfo::of_constant(self.folder.value(known, &*self.host)?);
            }
        }
        let outputs = self.host.infer(node, &infos)?;
        rule.accepts(node, &Vec::from_iter(&infos), &outputs)?;
        if rule.widens {
            inputs.iter_mut().for_each(|input| *input = input.convert(widened(input.dtype())));
        }
        let (program, target) = (self.program, self.target);
        let op = Op { node: node.clone(), inputs, infos, outputs, program, target };
        let values = match op.empty_outputs() {
            Some(values) => values,
            None => rule.apply(&op)?,
        };
        program.result()?;
        let known = self.folder.apply(node, operands.iter().map(Operand::known).collect());
        let finish = |(index, (value, info)): (usize, (Value<'p>, &TensorInfo))| {
            let (shape, expected) = (value.shape(), &info.shape);
            ensure!(expected.admits(&shape), "the inputs give {shape:?}, not {expected:?}");
            Ok(Operand::Tensor(value.convert(info.dtype), known.map(|known| known.output(index))))
        };
        values.into_iter().zip(&op.outputs).enumerate().map(finish).collect()
    }

    fn constant(&mut self, tensor: Tensor) -> Operand<'p> {
        Operand::Tensor(self.program.constant(&tensor), Some(self.folder.constant(tensor)))
    }

    /// The value of an operand that the rule asked to know.
    fn value_of(&mut self, operand: &Operand) -> Result<Tensor> {
        self.folder.value(operand.known().ok_or_else(op::not_known)?, &*self.host)
    }

    /// A constant of `int32` or `int64`.
    fn sizes(&mut self, dtype: DType, shape: &[usize], sizes: &[usize]) -> Result<Operand<'p>> {
        let wide = sizes.iter().map(|&size| size as i64);
        let tensor = if dtype == DType::I64 {
            Tensor::from_slice(shape, &Vec::from_iter(wide))?
        } else {
            let narrow: Result<Vec<i32>, _> = wide.map(i32::try_from).collect();
            let refusal = |_| status!(InvalidArgument, "{sizes:?} does not fit int32");
            Tensor::from_slice(shape, &narrow.map_err(refusal)?)?
        };
        Ok(self.constant(tensor))
    }
}

/// How messages name a node.
fn label(node: &Node) -> String {
    match node.name() {
        "" => node.op().to_owned(),
        name => format!("{name} ({})", node.op()),
    }
}
