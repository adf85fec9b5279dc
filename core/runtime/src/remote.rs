//! Sessions whose device is another task's: each run is one call of a function there.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use once_cell::sync::OnceCell;
use tenon_abi::{
    Code, DType, Function, FunctionRef, Node, NodeId, Result, Tensor, TensorInfo, bail, status,
};

use crate::eager::{Context, ContextOptions, RemoteFunction, Value};
use crate::encode::{is_table, with_shared_name};
use crate::variables::Variable;
use crate::{
    Cancellation, Cluster, DeviceName, NodeReport, NodeTiming, Options, Session, Snapshot, lock,
};

/// What the runs of one session share.
#[derive(Default)]
pub struct RemoteState {
    context: OnceCell<Context>,
    /// The variables and tables that live on the task by now.
    moved: Mutex<HashSet<String>>,
}

/// One choice of feeds and fetches, ready on the task.
pub struct RemoteCall {
    context: Context,
    device: DeviceName,
    call: Node,
    function: RemoteFunction,
    /// Whether the last run could not reach the task.
    was_cut_off: AtomicBool,
}

impl RemoteCall {
    /// Sends the graph as it was imported, for the task to optimize, and what it needs of the state.
    pub fn new(session: &Session, options: &Options, graph: Snapshot) -> Result<Self> {
        let (state, device) = (session.remote(), options.device.clone());
        let context = state.context.get_or_try_init(|| connect(session, options))?.clone();
        resume(&context, &device)?;
        let body = with_input_shapes(&graph);
        let function = context.send_function(&device, session, &body)?;
        let results = body.nodes().iter().filter(|node| node.op() == "_Retval");
        let typed = results.map(|node| Ok((node.attr::<usize>("index")?, node.attr("T")?)));
        let mut types: Vec<(usize, DType)> = typed.collect::<Result<_>>()?;
        types.sort_unstable();
        let call = Node::new("StatefulPartitionedCall", &[])
            .with_attr("f", FunctionRef::new(function.name()))
            .with_attr("Tout", Vec::from_iter(types.into_iter().map(|(_, dtype)| dtype)));
        let this = Self { context, device, call, function, was_cut_off: false.into() };
        this.move_state(session, &body)?;
        for callee in session.functions_called_by(&body)? {
            this.move_state(session, &*session.function(&callee)?)?;
        }
        Ok(this)
    }

    pub fn run(&self, inputs: &[Tensor], cancellation: &Cancellation) -> Result<Vec<Tensor>> {
        let inputs = Vec::from_iter(inputs.iter().map(|x| self.context.constant(x.clone())));
        let inputs = Vec::from_iter(&inputs);
        if self.was_cut_off.load(Ordering::Relaxed) {
            resume(&self.context, &self.device)?;
        }
        let outputs = self.context.send(&self.device, &self.call, &inputs, cancellation);
        let outcome = outputs.and_then(|outputs| outputs.iter().map(Value::tensor).collect());
        let is_cut_off = matches!(&outcome, Err(error) if error.code() == Code::Unavailable);
        self.was_cut_off.store(is_cut_off, Ordering::Relaxed);
        outcome
    }

    pub fn report(&self) -> NodeReport {
        NodeReport {
            name: self.function.name().to_owned(),
            op: self.call.op().to_owned(),
            device: self.device.clone(),
            plugin: self.function.plugin().to_owned(),
            reason: "the task runs the whole graph, and places its nodes itself".to_owned(),
        }
    }

    pub fn profile(
        &self,
        inputs: &[Tensor],
        cancellation: &Cancellation,
    ) -> Result<(Vec<Tensor>, Vec<NodeTiming>)> {
        let start = Instant::now();
        let outputs = self.run(inputs, cancellation)?;
        let duration = start.elapsed();
        let [input_shapes, output_shapes] = [inputs, &outputs]
            .map(|tensors| tensors.iter().map(|tensor| tensor.shape().to_vec()).collect());
        let node = self.report();
        Ok((outputs, vec![NodeTiming { node, calls: 1, duration, input_shapes, output_shapes }]))
    }

    /// Gives the task the present value of each variable and table that it does not have yet.
    fn move_state(&self, session: &Session, function: &Function) -> Result<()> {
        let mut moved = lock(&session.remote().moved);
        for node in function.nodes().iter().filter(|node| node.attrs.find("shared_name").is_some())
        {
            let Some(key) = Variable::key(node) else { continue };
            let identity = format!("{}:{key}", node.op());
            if moved.contains(&identity) {
                continue;
            }
            let node = node.clone().with_inputs([]).with_controls([]);
            if let Some((fill, values)) = contents(session, &node, &key)? {
                let send = |node: &Node, inputs: &[&Value]| {
                    self.context.send(&self.device, node, inputs, &Cancellation::default())
                };
                let mut inputs = send(&with_shared_name(&node), &[])?;
                inputs.extend(values.iter().map(|value| self.context.constant(value.clone())));
                send(&fill, &Vec::from_iter(&inputs))
                    .map_err(|error| error.context(format_args!("sending {}", node.name())))?;
                values.iter().for_each(Tensor::evict);
            }
            moved.insert(identity);
        }
        Ok(())
    }
}

/// Goes on with a task that still has the session's state. Sending that again would undo its changes.
fn resume(context: &Context, device: &DeviceName) -> Result<()> {
    context.check_task(device).map_err(|error| {
        let way_out = "if the task has been restarted, load the model again";
        status!(Unavailable, "{device} cannot be used ({error}): {way_out}")
    })
}

/// What the resource behind `node` holds here, if anything, and the op that fills another with it.
fn contents(session: &Session, node: &Node, key: &str) -> Result<Option<(Node, Vec<Tensor>)>> {
    if node.op() == "VarHandleOp" {
        let value = session.state().variable(key).and_then(|variable| variable.read().ok());
        return Ok(value.map(|value| (Node::new("AssignVariableOp", &[]), vec![value])));
    }
    if !is_table(node) || node.op().contains("Dense") {
        bail!(
            Unimplemented,
            "the state of {} ({}) cannot be sent to another task: run the model here",
            node.name(),
            node.op()
        );
    }
    let here = |node: &Node, inputs: &[Tensor]| {
        session.runtime().execute_in(session.state(), node, inputs)
    };
    let export = Node::new("LookupTableExportV2", &[])
        .with_attr("Tkeys", node.attr::<DType>("key_dtype")?)
        .with_attr("Tvalues", node.attr::<DType>("value_dtype")?);
    // A table that nothing has filled yet is left for a run on the task to fill.
    let entries = match here(&export, &here(node, &[])?) {
        Err(error) if error.code() == Code::FailedPrecondition => return Ok(None),
        entries => Some(entries?).filter(|entries| !entries[0].is_empty()),
    };
    Ok(entries.map(|entries| (Node::new("LookupTableImportV2", &[]), entries)))
}

/// A context that reaches just the session's task, where its state is its own.
fn connect(session: &Session, options: &Options) -> Result<Context> {
    let device = &options.device;
    let nowhere = || {
        status!(
            InvalidArgument,
            "{device} is another task's: give its address, as in --cluster worker=HOST:PORT"
        )
    };
    let (cluster, task) = options.cluster.as_ref().zip(device.task.as_ref()).ok_or_else(nowhere)?;
    let tasks = [(task.clone(), cluster.address(task)?.to_owned())].into();
    let own = Cluster::default().own;
    let strict = ContextOptions { soft_placement: false, ..ContextOptions::default() };
    let context = Context::new(session.runtime(), &strict)?;
    context.set_cluster(&Cluster { tasks, own, isolated: true, ..cluster.clone() })?;
    Ok(context)
}

/// A function's arguments have no shapes, so each passes through an op that gives it its own.
fn with_input_shapes(graph: &Snapshot) -> Function {
    let nodes = graph.function.nodes();
    let shape_of = |id: NodeId| {
        let info: &TensorInfo = graph.outputs[id.index()].first()?;
        let is_shaped = nodes[id.index()].op() == "_Arg" && info.shape.rank().is_some();
        is_shaped.then(|| (info.dtype, info.shape.without_symbols()))
    };
    // The ids move up, to make room for each new node right after its argument.
    let (mut ids, mut next) = (Vec::new(), 0);
    for id in (0..).map(NodeId).take(nodes.len()) {
        next += 1 + u32::from(shape_of(id).is_some());
        ids.push(NodeId(next - 1));
    }
    let mut function = Function::default();
    for (node, id) in nodes.iter().zip((0..).map(NodeId)) {
        let mut node = node.clone();
        node.inputs_mut().iter_mut().for_each(|input| input.node = ids[input.node.index()]);
        node.controls_mut().iter_mut().for_each(|control| *control = ids[control.index()]);
        let name = node.name().to_owned();
        let added = function.add(node);
        if let Some((dtype, shape)) = shape_of(id) {
            let ensure = Node::new("EnsureShape", &[added.output(0)]).with_name(&name);
            function.add(ensure.with_attr("T", dtype).with_attr("shape", shape));
        }
    }
    function
}
