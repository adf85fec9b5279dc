//! Takes a function, and each that it calls, through optimization and placement to a plan.

mod bind;
mod emit;
mod frames;
mod lifetimes;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use tenon_abi::{
    DType, Function, FunctionRef, Node, NodeId, PartialShape, Result, Stage, TensorInfo, ensure,
};

use self::emit::Emitter;
use super::{Action, Block, MAX_NESTING, NodeReport, Plan, Slot, missing_kernels};
use crate::devices::OpenDevice;
use crate::session::context::KernelContext;
use crate::session::graph::{Dag, MAX_SIZE, Scope, streams};
use crate::session::optimize::Pipeline;
use crate::{DeviceName, Session, builtin};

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
        let context = KernelContext::new(session, scope.options, devices[0].clone());
        Ok(Self { root, slots, nodes, devices, context, workspaces: Mutex::default() })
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
        let placement = self.pipeline.place(&mut dag)?;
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
        let results = Some(&results[..]);
        if node.op().ends_with("Call") {
            return self.callee(node, "", &node.attr("f")?, &inputs, results).map(Action::Call);
        }
        if node.op().ends_with("While") {
            let body: FunctionRef = node.attr("body")?;
            let args = loop_args(node, &*self.scope.session.function(body.name())?, inputs);
            let cond = self.callee(node, ":cond", &node.attr("cond")?, &args, None)?;
            ensure!(cond.results.len() == 1, "its condition must return one value");
            let body = self.callee(node, ":body", &body, &args, results)?;
            return Ok(Action::While { cond, body });
        }
        let branch = |(index, branch)| {
            self.callee(node, &format!(":{index}"), &branch, &inputs[1..], results)
        };
        let blocks =
            builtin::branches(node)?.into_iter().enumerate().map(branch).collect::<Result<_>>()?;
        Ok(Action::Branch { blocks, by_index: node.op().ends_with("Case") })
    }

    /// Compiles `callee`, which is the `part` of `caller` that tells it from any others.
    fn callee(
        &mut self,
        caller: &Node,
        part: &str,
        callee: &FunctionRef,
        args: &[TensorInfo],
        results: Option<&[DType]>,
    ) -> Result<Block> {
        ensure!(self.depth < MAX_NESTING, "calls nest more than {MAX_NESTING} deep");
        let device =
            DeviceName::parse(caller.device())?.map(|name| self.device(&name)).transpose()?;
        // What could not be compiled whole is compiled in parts.
        let compiles = device.is_some_and(|at| self.devices[at].compiles);
        let scope = self.scope;
        let called = |node: &Node| {
            let mut node = node.clone();
            streams::name_within(scope.runtime(), &mut node, caller, part);
            if compiles && node.device().is_empty() {
                node.with_device(caller.device())
            } else {
                node
            }
        };
        self.depth += 1;
        let mut compile = || {
            let function = scope.session.function(callee.name())?;
            let dag = Dag::new(scope, &function.nodes().iter().map(called).collect(), args)?;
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
    for name in function.nodes().iter().flat_map(Node::functions).map(FunctionRef::name) {
        if !known.contains_key(name) {
            let inner = inlined_size(session, &*session.function(name)?, known, depth + 1)?;
            known.insert(name.to_owned(), inner);
        }
        size = size.saturating_add(known[name]);
    }
    Ok(size)
}

/// What holds of a loop's variables in every iteration: all that is known of the invariants, and
/// of the others the shapes that the loop declares.
fn loop_args(node: &Node, body: &Function, mut args: Vec<TensorInfo>) -> Vec<TensorInfo> {
    let unchanged = body.invariants();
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
