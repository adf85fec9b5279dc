//! One choice of feeds and fetches, and the plans that compute it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use once_cell::sync::OnceCell;
use tenon_abi::{DType, Function, PartialShape, Result, Stage, Tensor, TensorInfo, ensure};

use crate::remote::RemoteCall;
use crate::session::freeze;
use crate::session::graph::{Dag, Scope, SymbolTable};
use crate::session::import::Request;
use crate::session::optimize::Pipeline;
use crate::session::plan::Plan;
use crate::variables::Variable;
use crate::{Cancellation, NodeReport, NodeTiming, Options, PassReport, Session, builtin, lock};

/// How many combinations of its inputs' ranks a callable keeps plans for.
const MAX_PLANS: usize = 8;

/// A run whose feeds and fetches are fixed. Many threads can call it at once.
///
/// The first call optimizes and compiles it, for inputs of any size. That happens again only for
/// an input of another rank, or after a variable that it took for a constant has changed.
#[derive(Clone)]
pub struct Callable {
    session: Session,
    program: Arc<Program>,
}

pub struct Input {
    pub label: String,
    pub info: TensorInfo,
}

enum Body {
    /// Imported for each plan, so that nothing but the plan holds the constants.
    Request(Request),
    Function(Function),
}

pub struct Program {
    body: Body,
    inputs: Vec<Input>,
    /// In place of the session's.
    options: Option<Options>,
    plans: Mutex<Vec<Arc<Specialized>>>,
    /// Variables that have changed under a plan, and are no longer taken for constants. Held while
    /// a plan is compiled, so that threads that start together compile it once.
    changing: Mutex<HashSet<String>>,
    /// In place of plans, when the device is another task's.
    remote: OnceCell<RemoteCall>,
}

struct Specialized {
    plan: Plan,
    /// Each input's type and rank, and whether it has the shape that is declared for it.
    kinds: Vec<(DType, usize, bool)>,
    frozen: Vec<Frozen>,
}

struct Frozen {
    key: String,
    variable: Variable,
    version: u64,
}

impl Frozen {
    fn is_current(&self) -> bool {
        self.variable.version() == self.version
    }
}

/// How far along its way to a plan a [`Snapshot`] shows a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// As it was imported.
    Imported,
    /// After the passes that come before placement, in ops that have no expansion.
    Standard,
    /// After every pass, with devices.
    Placed,
}

/// A graph as plain data. The functions that it calls are in [`Session::function`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The nodes.
    pub function: Function,
    /// For each node, what is known of its outputs.
    pub outputs: Vec<Vec<TensorInfo>>,
    /// What the passes did, in order.
    pub passes: Vec<PassReport>,
}

impl Program {
    pub fn of_request(request: Request, inputs: Vec<Input>) -> Self {
        let (options, plans, changing, remote) = Default::default();
        Self { body: Body::Request(request), inputs, options, plans, changing, remote }
    }

    pub fn with_options(self, options: Options) -> Self {
        Self { options: Some(options), ..self }
    }

    pub fn of_function(function: Function) -> Result<Self> {
        let mut inputs = Vec::new();
        for node in function.nodes().iter().filter(|node| node.op() == "_Arg") {
            let index: usize = node.attr("index")?;
            let info = builtin::declared_by(node)?;
            let label =
                if node.name().is_empty() { index.to_string() } else { node.name().to_owned() };
            inputs.push((index, Input { label, info }));
        }
        inputs.sort_by_key(|(index, _)| *index);
        let inputs = inputs.into_iter().map(|(_, input)| input).collect();
        Ok(Self { body: Body::Function(function), ..Self::of_request(Request::default(), inputs) })
    }
}

impl Callable {
    pub(crate) fn new(session: Session, program: Arc<Program>) -> Self {
        Self { session, program }
    }

    /// Takes the feeds and returns the fetches, each in order.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        if self.session.options().timeout.is_some() || self.options().device.task.is_some() {
            return self.run_until(inputs, &Cancellation::default());
        }
        self.plan_for(inputs)?.plan.run(inputs, None)
    }

    /// As [`run`](Self::run), but it stops between two nodes once it is cancelled.
    pub fn run_until(&self, inputs: &[Tensor], cancellation: &Cancellation) -> Result<Vec<Tensor>> {
        let cancellation = &self.timed(cancellation);
        match self.remote(inputs)? {
            Some(remote) => remote.run(inputs, cancellation),
            None => self.plan_for(inputs)?.plan.run(inputs, Some(cancellation)),
        }
    }

    /// Runs once, and tells how long each node took.
    pub fn profile(&self, inputs: &[Tensor]) -> Result<Vec<NodeTiming>> {
        Ok(self.run_profiled(inputs, &Cancellation::default())?.1)
    }

    /// As [`run_until`](Self::run_until), and tells how long each node took.
    pub fn run_profiled(
        &self,
        inputs: &[Tensor],
        cancellation: &Cancellation,
    ) -> Result<(Vec<Tensor>, Vec<NodeTiming>)> {
        let cancellation = &self.timed(cancellation);
        match self.remote(inputs)? {
            Some(remote) => remote.profile(inputs, cancellation),
            None => self.plan_for(inputs)?.plan.profile(inputs, cancellation),
        }
    }

    /// Where each node of a run on these inputs goes, and why.
    pub fn explain(&self, inputs: &[Tensor]) -> Result<Vec<NodeReport>> {
        match self.remote(inputs)? {
            Some(remote) => Ok(vec![remote.report()]),
            None => Ok(self.plan_for(inputs)?.plan.nodes.clone()),
        }
    }

    /// The graph at some phase, for inputs such as these or else as the graph declares them.
    pub fn snapshot(&self, phase: Phase, inputs: Option<&[Tensor]>) -> Result<Snapshot> {
        inputs.map_or(Ok(()), |inputs| self.check(inputs))?;
        let args = self.args(inputs);
        let (function, scope, _) = self.import(&args, &HashSet::new())?;
        let mut dag = Dag::new(&scope, &function, &args)?;
        let mut pipeline = Pipeline::new(self.session.runtime(), &scope.options.passes)?;
        if phase != Phase::Imported {
            pipeline.run(&mut dag, Stage::BeforePlacement)?;
        }
        if phase == Phase::Standard {
            dag.expand_all()?;
        } else if phase == Phase::Placed {
            pipeline.place(&mut dag)?;
        }
        let (function, outputs) = dag.to_function()?;
        Ok(Snapshot { function, outputs, passes: pipeline.reports })
    }

    fn options(&self) -> &Options {
        self.program.options.as_ref().unwrap_or(self.session.options())
    }

    /// What also stops a run that starts now when the session's timeout has passed.
    fn timed(&self, cancellation: &Cancellation) -> Cancellation {
        let timeout = self.session.options().timeout;
        timeout.map_or_else(|| cancellation.clone(), |time| cancellation.with_timeout(time))
    }

    /// What stands for the plans, if the device is another task's.
    fn remote(&self, inputs: &[Tensor]) -> Result<Option<&RemoteCall>> {
        if self.options().device.task.is_none() {
            return Ok(None);
        }
        self.check(inputs)?;
        let send = || {
            RemoteCall::new(&self.session, self.options(), self.snapshot(Phase::Imported, None)?)
        };
        self.program.remote.get_or_try_init(send).map(Some)
    }

    fn check(&self, inputs: &[Tensor]) -> Result<()> {
        let expected = &self.program.inputs;
        ensure!(
            inputs.len() == expected.len(),
            "expected {} inputs, not {}",
            expected.len(),
            inputs.len()
        );
        for (Input { label, info }, given) in expected.iter().zip(inputs) {
            let (dtype, shape) = (given.dtype(), given.shape());
            let in_memory = dtype != DType::INVALID && given.device_memory().is_none();
            ensure!(in_memory, "the input {label} must be a tensor in host memory");
            let fits = dtype == info.dtype || info.dtype == DType::INVALID;
            ensure!(fits, "the input {label} must be {}, not {dtype}", info.dtype);
            let fits = !self.session.options().check_shapes || info.shape.admits(shape);
            ensure!(fits, "the input {label} must have the shape {:?}, not {shape:?}", info.shape);
        }
        Ok(())
    }

    fn args(&self, inputs: Option<&[Tensor]>) -> Vec<TensorInfo> {
        let mut args: Vec<TensorInfo> =
            self.program.inputs.iter().map(|input| input.info.clone()).collect();
        for (arg, given) in args.iter_mut().zip(inputs.into_iter().flatten()) {
            arg.dtype = given.dtype();
            if arg.shape.rank().is_none() || !arg.shape.admits(given.shape()) {
                arg.shape = PartialShape::of_rank(given.rank());
            }
        }
        args
    }

    fn plan_for(&self, inputs: &[Tensor]) -> Result<Arc<Specialized>> {
        self.check(inputs)?;
        let kind = |(given, Input { info, .. }): (&Tensor, &Input)| {
            (given.dtype(), given.rank(), info.shape.admits(given.shape()))
        };
        let kinds = || inputs.iter().zip(&self.program.inputs).map(kind);
        let suits = |plan: &Arc<Specialized>| plan.kinds.iter().copied().eq(kinds());
        let find = || lock(&self.program.plans).iter().find(|plan| suits(plan)).cloned();
        let is_current = |plan: &Arc<Specialized>| plan.frozen.iter().all(Frozen::is_current);
        if let Some(plan) = find().filter(is_current) {
            return Ok(plan);
        }
        let mut changing = lock(&self.program.changing);
        if let Some(plan) = find() {
            if is_current(&plan) {
                return Ok(plan);
            }
            changing.extend(plan.frozen.iter().filter(|v| !v.is_current()).map(|v| v.key.clone()));
            lock(&self.program.plans).retain(|plan| !suits(plan));
        }
        let args = self.args(Some(inputs));
        let (function, scope, frozen) = self.import(&args, &changing)?;
        let plan = Plan::compile(&scope, function, &args)?;
        let plan = Arc::new(Specialized { plan, kinds: kinds().collect(), frozen });
        let mut plans = lock(&self.program.plans);
        plans.truncate(MAX_PLANS - 1);
        plans.insert(0, plan.clone());
        Ok(plan)
    }

    /// The function, and the variables that it can take for constants.
    fn import(
        &self,
        args: &[TensorInfo],
        changing: &HashSet<String>,
    ) -> Result<(Function, Scope<'_>, Vec<Frozen>)> {
        let function = match &self.program.body {
            Body::Function(function) => function.clone(),
            Body::Request(request) => {
                self.session.import(request, &Vec::from_iter(args.iter().map(|arg| arg.dtype)))?
            }
        };
        let (mut values, mut frozen) = (HashMap::new(), Vec::new());
        for key in freeze::read_only_variables(&self.session, &function)? {
            let Some(variable) =
                self.session.state().variable(&key).filter(|_| !changing.contains(&key))
            else {
                continue;
            };
            // The version comes first, so that a write in between makes the plan stale.
            if let (version, Ok(value)) = (variable.version(), variable.read()) {
                values.insert(key.clone(), value);
                frozen.push(Frozen { key, variable, version });
            }
        }
        let (session, symbols) = (&self.session, SymbolTable::default());
        let options = self.options();
        Ok((function, Scope { session, options, symbols, frozen: values }, frozen))
    }
}
