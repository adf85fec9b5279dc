//! Ops that run on another task, or have an input there.

use std::cell::RefCell;
use std::sync::{Arc, mpsc};

use tenon_abi::{
    DType, Function, FunctionRef, Node, Pending, Result, Tensor, TensorInfo, bail, status,
};

use super::custom::{handles, values};
use super::executor::Promise;
use super::link::{Link, RemoteFunction};
use super::place::Place;
use super::thread::Choices;
use super::{Context, Executor, Value, refs, types_of};
use crate::encode::{with_callees_renamed, with_shared_name};
use crate::{Cancellation, DeviceName, Session, builtin, direct, lock};

/// The functions that an op calls, which must stay on the task until it has run.
type Callees = Vec<Arc<RemoteFunction>>;

impl Context {
    /// Runs an op on `place`, or beside its variables, which never move.
    pub(super) fn dispatch_across(
        &self,
        node: &Node,
        inputs: &[&Value],
        place: &Arc<Place>,
        choices: &Choices,
        cancellation: &Cancellation,
    ) -> Result<Vec<Value>> {
        let resources = inputs.iter().filter(|input| input.dtype() == DType::RESOURCE);
        let mut homes = resources.filter_map(|input| input.place());
        let place = match homes.clone().find(|home| !home.shares_task(place)) {
            None => place,
            Some(_) if builtin::is_functional(node) => {
                let _device = self.use_device(&place.name.to_string())?;
                return self.interpret(node, inputs);
            }
            Some(home) => match homes.find(|other| !other.shares_task(home)) {
                None => home,
                Some(other) => bail!(
                    InvalidArgument,
                    "{} has variables on two tasks, at {} and {}",
                    node.op(),
                    home.name,
                    other.name
                ),
            },
        };
        let is_foreign = |input: &Value| input.place().is_some_and(|at| !at.shares_task(place));
        for input in inputs.iter().filter(|input| is_foreign(input)) {
            self.check_policy(node, input, place, choices)?;
        }
        let Some(link) = &place.link else {
            let fetch = |&input: &&Value| match input.place().and_then(|at| at.custom()) {
                Some(_) => self.transfer(input, place, cancellation),
                None => Ok(input.clone()),
            };
            let copies: Vec<Value> = inputs.iter().map(fetch).collect::<Result<_>>()?;
            return self.run(node, &refs(&copies), place, choices, Some(cancellation));
        };
        let (node, callees) = self.portable(node, inputs, link)?;
        match choices.executor.as_ref().filter(|executor| executor.is_asynchronous()) {
            Some(executor) => self.start(&node, inputs, (place, link), callees, executor),
            None => self.call_device(&node, inputs, place, cancellation),
        }
    }

    /// The node in standard ops, with all of its attributes, and calling functions of the task's.
    fn portable(&self, node: &Node, inputs: &[&Value], link: &Link) -> Result<(Node, Callees)> {
        let (schema, node, types) = self.runtime().completed(node, &types_of(inputs))?;
        if schema.expands {
            let ranked = |input: &&Value| Ok(TensorInfo::new(input.dtype(), input.info()?.shape));
            let inputs: Vec<TensorInfo> = inputs.iter().map(ranked).collect::<Result<_>>()?;
            let body = direct::alone(&node, &inputs, types.len());
            let function = link.send(self.session(), node.op(), &body)?;
            let call = Node::new("StatefulPartitionedCall", &[])
                .with_attr("f", FunctionRef::new(function.name()))
                .with_attr("Tout", types);
            return Ok((self.runtime().completed(&call, &inputs)?.1, vec![Arc::new(function)]));
        }
        let callees = RefCell::new(Callees::new());
        let rename = |name: &str| {
            let function = link.function(self.session(), name)?;
            callees.borrow_mut().push(function.clone());
            Ok(function.name().to_owned())
        };
        Ok((with_callees_renamed(with_shared_name(&node), &rename)?, callees.take()))
    }

    fn call_device(
        &self,
        node: &Node,
        inputs: &[&Value],
        place: &Arc<Place>,
        cancellation: &Cancellation,
    ) -> Result<Vec<Value>> {
        self.ask(place, cancellation, |device, host| {
            values(&device.execute(node, &handles(inputs), host)?)
        })
    }

    /// Sends the op at once, so that many are on their way, and has the executor wait for it.
    fn start(
        &self,
        node: &Node,
        inputs: &[&Value],
        (place, link): (&Arc<Place>, &Link),
        callees: Callees,
        executor: &Executor,
    ) -> Result<Vec<Value>> {
        // Once the executor knows how the last op ended, it refuses this one itself if it should.
        let chained = lock(&link.last_started).as_ref().is_some_and(|last| last.get().is_none());
        let (hand_over, started) = mpsc::channel::<Option<Box<dyn Pending>>>();
        let (context, device, settled) = (self.clone(), place.clone(), Promise::default());
        let job = move |cancellation: &Cancellation| {
            if let Ok(Some(pending)) = started.recv() {
                context.ask(&device, cancellation, |_, host| pending.wait(host))?;
            }
            drop(callees);
            Ok(vec![Tensor::default()])
        };
        executor.enqueue(Box::new(job), vec![settled.clone()])?;
        *lock(&link.last_started) = Some(settled);
        self.ask(place, &Cancellation::default(), |device, host| {
            let (outputs, pending) = device.start(node, &handles(inputs), chained, host)?;
            // Nobody listens if the executor has failed meanwhile.
            let _ = hand_over.send(pending);
            values(&outputs)
        })
    }

    /// Sends a function of any session to a device's task.
    pub(crate) fn send_function(
        &self,
        device: &DeviceName,
        session: &Session,
        function: &Function,
    ) -> Result<RemoteFunction> {
        let place = self.place(&device.to_string())?;
        let local = || status!(Internal, "{device} is no other task's");
        let sent = place.link.as_ref().ok_or_else(local)?.send(session, "run", function);
        sent.map_err(|error| error.context(device))
    }

    /// Lets ops on a device go on, if its task still has this context's state.
    pub(crate) fn check_task(&self, device: &DeviceName) -> Result<()> {
        self.place(&device.to_string())?
            .link
            .as_ref()
            .map_or(Ok(()), |link| link.connection.check())
    }

    /// Runs a node that is already as the task needs it, unseen by tapes and traces.
    pub(crate) fn send(
        &self,
        device: &DeviceName,
        node: &Node,
        inputs: &[&Value],
        cancellation: &Cancellation,
    ) -> Result<Vec<Value>> {
        let (_, node, _) = self.runtime().completed(node, &types_of(inputs))?;
        self.call_device(&node, inputs, &self.place(&device.to_string())?, cancellation)
    }
}
