//! Takes a function, and each that it calls, through optimization and placement to a plan.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use tenon_abi::{
    DType, Function, FunctionRef, Node, NodeId, Output, PartialShape, Result, Stage, TensorInfo,
    ensure,
};

use super::emit::Emitter;
use super::{Action, Block, MAX_NESTING, NodeReport, Plan, Slot, missing_kernels};
use crate::devices::OpenDevice;
use crate::graph::{Dag, MAX_SIZE, Scope};
use crate::optimize::Pipeline;
use crate::{DeviceName, Session, builtin, place};

/// What the blocks of one plan share while it is compiled.
pub(super) struct Compiler<'a> {
    pub scope: &'a Scope<'a>,
    pipeline: Pipeline,
    slots: usize,
    pub nodes: Vec<NodeReport>,
    pub devices: Vec<Arc<OpenDevice>>,
    /// The ops that cannot run, to be refused together.
    pub missing: BTreeSet<String>,
    depth: usize,
}

impl Plan {
    pub fn compile(scope: &Scope, function: Function, args: &[TensorInfo]) -> Result<Self> {
        let session = scope.session;
        let size = inlined_size(session, &function, &mut HashMap::new(), 0)?;
        ensure!(size <= MAX_SIZE, "with its calls, the graph has over {MAX_SIZE} nodes");
        let pipeline = Pipeline::new(session.runtime(), &scope.options.passes)?;
        let (slots, nodes, devices, missing, depth) = Default::default();
        let mut compiler = Compiler { scope, pipeline, slots, nodes, devices, missing, depth };
        compiler.device(&DeviceName::cpu())?;
        compiler.device(&scope.options.device)?;
        let dag = Dag::new(scope, &function, args)?;
        // From here on each constant has one holder, and goes as soon as it has been packed.
        drop(function);
        let root = compiler.block(dag, args.len())?;
        if !compiler.missing.is_empty() {
            return Err(missing_kernels(compiler.missing));
        }
        let Compiler { slots, nodes, devices, .. } = compiler;
        let (runtime, state) = (session.runtime().clone(), session.state().clone());
        Ok(Self { root, slots, nodes, devices, runtime, state, workspaces: Mutex::default() })
    }
}

impl Compiler<'_> {
    pub fn slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots - 1
    }

    /// A device's place in the plan's list. The first CPU's is 0.
    pub fn device(&mut self, name: &DeviceName) -> Result<usize> {
        if let Some(known) = self.devices.iter().position(|device| device.name == *name) {
            return Ok(known);
        }
        self.devices.push(self.scope.runtime().0.registries.device(name)?);
        Ok(self.devices.len() - 1)
    }

    fn block(&mut self, mut dag: Dag, arg_count: usize) -> Result<Block> {
        self.pipeline.run(&mut dag, Stage::BeforePlacement)?;
        let placement = place::place(&mut dag)?;
        self.pipeline.run(&mut dag, Stage::AfterPlacement)?;
        dag.follow_constants = true;
        let order = dag.order()?;
        if order.iter().any(|&id| builtin::is_dataflow(&dag[id])) {
            order.iter().for_each(|&id| dag.infer(id));
        }
        let bindings = self.bind(&mut dag, &placement)?;
        Emitter::new(self, &dag, bindings).block(arg_count)
    }

    /// Compiles the functions of a call, branch or loop.
    pub fn functional(&mut self, dag: &Dag, id: NodeId) -> Result<Action> {
        let node = &dag[id];
        let inputs: Vec<TensorInfo> = dag.input_infos(id).into_iter().cloned().collect();
        let results: Vec<DType> = dag.outputs(id).iter().map(|output| output.dtype).collect();
        if node.op().ends_with("Call") {
            return Ok(Action::Call(self.callee(&node.attr("f")?, &inputs, Some(&results))?));
        }
        if node.op().ends_with("While") {
            let body: FunctionRef = node.attr("body")?;
            let args = loop_args(node, &*self.scope.session.function(body.name())?, inputs);
            let cond = self.callee(&node.attr("cond")?, &args, None)?;
            ensure!(cond.results.len() == 1, "its condition must return one value");
            return Ok(Action::While { cond, body: self.callee(&body, &args, Some(&results))? });
        }
        let by_index = node.op().ends_with("Case");
        let branches = builtin::branches(node)?;
        let blocks =
            branches.iter().map(|branch| self.callee(branch, &inputs[1..], Some(&results)));
        Ok(Action::Branch { blocks: blocks.collect::<Result<_>>()?, by_index })
    }

    fn callee(
        &mut self,
        callee: &FunctionRef,
        args: &[TensorInfo],
        results: Option<&[DType]>,
    ) -> Result<Block> {
        ensure!(self.depth < MAX_NESTING, "calls nest more than {MAX_NESTING} deep");
        self.depth += 1;
        let mut compile = || {
            let dag = Dag::new(self.scope, &*self.scope.session.function(callee.name())?, args)?;
            let given: Vec<DType> = args.iter().map(|arg| arg.dtype).collect();
            check_types(&dag, "_Arg", "takes", &given)?;
            results.map_or(Ok(()), |results| check_types(&dag, "_Retval", "returns", results))?;
            self.block(dag, args.len())
        };
        let block = compile();
        self.depth -= 1;
        block.map_err(|error| error.context(format_args!("function {:?}", callee.name())))
    }
}

/// How many nodes there are when a function counts once for each call of it.
fn inlined_size(
    session: &Session,
    function: &Function,
    known: &mut HashMap<String, usize>,
    depth: usize,
) -> Result<usize> {
    ensure!(depth <= MAX_NESTING, "calls nest more than {MAX_NESTING} deep");
    let mut size = function.nodes().len();
    for name in function.nodes().iter().flat_map(builtin::callees).map(FunctionRef::name) {
        if !known.contains_key(name) {
            let inner = inlined_size(session, &*session.function(name)?, known, depth + 1)?;
            known.insert(name.to_owned(), inner);
        }
        size = size.saturating_add(known[name]);
    }
    Ok(size)
}

/// The positions of the variables that a loop's body passes on unchanged.
pub fn invariants(body: &Function) -> BTreeSet<usize> {
    let origin = |mut value: Output| {
        for _ in body.nodes() {
            let source = body.nodes().get(value.node.index())?;
            match source.op() {
                "Identity" => value = *source.inputs().first()?,
                "_Arg" => return source.attr::<usize>("index").ok(),
                _ => break,
            }
        }
        None
    };
    let results = body.nodes().iter().filter(|node| node.op() == "_Retval");
    results
        .filter_map(|result| {
            origin(*result.inputs().first()?).filter(|&arg| result.attr("index") == Ok(arg))
        })
        .collect()
}

/// What holds of a loop's variables in every iteration: all that is known of the invariants, and
/// of the others the shapes that the loop declares.
fn loop_args(node: &Node, body: &Function, mut args: Vec<TensorInfo>) -> Vec<TensorInfo> {
    let unchanged = invariants(body);
    let shapes: Vec<PartialShape> = node.attr("output_shapes").unwrap_or_default();
    for (index, arg) in args.iter_mut().enumerate().filter(|(index, _)| !unchanged.contains(index))
    {
        *arg = TensorInfo::new(arg.dtype, shapes.get(index).cloned().unwrap_or_default());
    }
    args
}

/// Checks the types of a function's `_Arg` or `_Retval` nodes against what its caller says.
fn check_types(dag: &Dag, marker: &str, verb: &str, expected: &[DType]) -> Result<()> {
    let marked = dag.boundary().iter().map(|&id| &dag[id]).filter(|node| node.op() == marker);
    let typed = marked.map(|node| Ok((node.attr::<usize>("index")?, node.attr::<DType>("T")?)));
    let mut typed: Vec<_> = typed.collect::<Result<_>>()?;
    typed.sort();
    let agree = |(position, (&(index, a), &b)): (usize, (&(usize, DType), &DType))| {
        position == index && (a == b || a == DType::INVALID || b == DType::INVALID)
    };
    let fits = typed.len() == expected.len() && typed.iter().zip(expected).enumerate().all(agree);
    let types: Vec<DType> = typed.iter().map(|&(_, dtype)| dtype).collect();
    ensure!(fits, "it {verb} {types:?}, but its caller says {expected:?}");
    Ok(())
}
