//! One client's tensors and functions, and what its requests do to them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tenon_abi::{Dispatcher, Node, Object, Result, Status, bail, ensure, status};
use tenon_formats::convert::{attr_from_proto, shape_to_proto};
use tenon_formats::proto::TensorProto;
use tenon_formats::proto::attr_value::Value;

use super::component::Step;
use super::functions::{Functions, reserve_constants};
use super::peers::Peers;
use super::rendezvous::Rendezvous;
use crate::proto::operation::{Input, input};
use crate::proto::queue_item::Item;
use crate::proto::*;
use crate::{lock, wire};

pub struct ClientContext {
    id: u64,
    pub dispatcher: Box<dyn Dispatcher>,
    pub peers: Peers,
    rendezvous: Arc<Rendezvous>,
    functions: Functions,
    /// By the id of the op that made each, and its place among that op's outputs.
    values: Mutex<HashMap<(i64, i32), Object>>,
    lease: Duration,
    last_heard: Mutex<Instant>,
}

impl ClientContext {
    pub fn new(
        id: u64,
        dispatcher: Box<dyn Dispatcher>,
        lease: Duration,
        peers: Peers,
        rendezvous: Arc<Rendezvous>,
    ) -> Self {
        let ((functions, values), last_heard) = (Default::default(), Mutex::new(Instant::now()));
        Self { id, dispatcher, peers, rendezvous, functions, values, lease, last_heard }
    }

    pub fn renew(&self) {
        *lock(&self.last_heard) = Instant::now();
    }

    pub fn has_expired(&self) -> bool {
        lock(&self.last_heard).elapsed() > self.lease
    }

    /// Does each thing in order, up to the first that fails. `host` can be cancelled.
    pub fn enqueue(&self, queue: Vec<QueueItem>, host: &dyn Dispatcher) -> Result<EnqueueResponse> {
        let answers = queue.into_iter().map(|item| self.answer(item, host));
        Ok(EnqueueResponse { queue_response: answers.collect::<Result<_>>()? })
    }

    fn answer(&self, item: QueueItem, host: &dyn Dispatcher) -> Result<QueueResponse> {
        match item.item {
            // The context's id also names the step in which its single ops send and receive.
            Some(Item::Operation(op)) => return self.run(&op, self.id as i64, &[], host),
            Some(Item::HandleToDecref(handle)) => {
                drop(lock(&self.values).remove(&(handle.op_id, handle.output_num)))
            }
            Some(Item::SendTensor(send)) => {
                let device = wire::split_device(&send.device_name).1;
                let place = |tensor| match (constant(tensor, host)?, device) {
                    (value, "") => Ok(value),
                    (value, _) => host.copy(&value, device),
                };
                let values: Vec<Object> = send.tensors.iter().map(place).collect::<Result<_>>()?;
                self.keep(send.op_id, &[], values, host)?;
            }
            Some(Item::RegisterFunction(register)) => self.functions.register(register, host)?,
            Some(Item::RemoveFunction(remove)) => {
                self.functions.remove(&remove.function_name, host)?
            }
            Some(Item::CleanupFunction(cleanup)) => self.rendezvous.end_step(cleanup.step_id),
            // Everything before it has been done.
            Some(Item::SyncRemoteExecutorForStream(_)) => {}
            Some(Item::SendPackedHandle(_)) => {
                bail!(Unimplemented, "a Tenon worker takes no packed handles: pass each part")
            }
            None => {
                bail!(Unimplemented, "the request is of a kind that a Tenon worker does not know")
            }
        }
        Ok(QueueResponse::default())
    }

    /// Runs this task's part of a function that spans several.
    pub fn run_component(
        &self,
        request: RunComponentFunctionRequest,
        host: &dyn Dispatcher,
    ) -> Result<QueueResponse> {
        let op = request.operation.unwrap_or_default();
        let outcome = self.run(&op, op.func_step_id, &request.output_num, host);
        outcome.inspect_err(|error| self.rendezvous.fail_step(self.id, op.func_step_id, error))
    }

    /// `numbers` are those under which the outputs are kept, unless they count from 0.
    fn run(
        &self,
        op: &Operation,
        step: i64,
        numbers: &[i32],
        host: &dyn Dispatcher,
    ) -> Result<QueueResponse> {
        let inputs = op.op_inputs.iter().map(|input| self.input(input, host));
        let inputs: Vec<Object> = inputs.collect::<Result<_>>()?;
        let Self { id, peers, rendezvous, .. } = self;
        let step = Step { context: *id, id: step, peers, rendezvous, host };
        let outputs = match self.functions.get(&op.name) {
            Some(function) if function.communicates => step.interpret(&op.name, &inputs)?,
            Some(function) => {
                step.execute(&function.call.clone().with_device(&op.device), &inputs)?
            }
            // Its kernel would hand out the attribute itself, which no limit counts.
            None if op.name == "Const" => {
                match op.attrs.get("value").and_then(|v| v.value.as_ref()) {
                    Some(Value::Tensor(tensor)) => vec![constant(tensor, host)?],
                    _ => bail!(InvalidArgument, "the Const has no value"),
                }
            }
            None => step.execute(&node(op, host)?, &inputs)?,
        };
        let mut reply = QueueResponse::default();
        if op.id == BY_VALUE {
            let tensors = outputs.iter().map(|output| wire::encode(host.read(output)?));
            reply.tensor = tensors.collect::<Result<_>>()?;
            return Ok(reply);
        }
        let (count, given) = (outputs.len(), numbers.len());
        ensure!(given == 0 || given == count, "{given} numbers were given to {count} outputs");
        let shapes = outputs.iter().map(|output| Ok(shape_to_proto(&host.describe(output)?.1)));
        reply.shape = shapes.collect::<Result<_>>()?;
        self.keep(op.id, numbers, outputs, host).map(|()| reply)
    }

    /// A client that has given an op up would never free what it made.
    fn keep(
        &self,
        op: i64,
        numbers: &[i32],
        made: Vec<Object>,
        host: &dyn Dispatcher,
    ) -> Result<()> {
        host.check_running()?;
        let keys = numbers.iter().copied().chain(0..).map(|number| (op, number));
        lock(&self.values).extend(keys.zip(made));
        Ok(())
    }

    fn input(&self, input: &Input, host: &dyn Dispatcher) -> Result<Object> {
        match &input.item {
            Some(input::Item::RemoteHandle(RemoteTensorHandle { op_id, output_num, .. })) => {
                lock(&self.values).get(&(*op_id, *output_num)).cloned().ok_or_else(|| {
                    status!(InvalidArgument, "the op {op_id} has left no output {output_num} here")
                })
            }
            Some(input::Item::Tensor(tensor)) => constant(tensor, host),
            None => bail!(InvalidArgument, "an input is empty"),
        }
    }
}

impl Drop for ClientContext {
    fn drop(&mut self) {
        self.rendezvous.forget_context(self.id);
    }
}

fn constant(tensor: &TensorProto, host: &dyn Dispatcher) -> Result<Object> {
    Ok(host.constant(wire::decode(tensor, host)?))
}

fn node(op: &Operation, host: &dyn Dispatcher) -> Result<Node> {
    reserve_constants(op.attrs.values(), 0, host)?;
    // TensorFlow's Python places each constant with an op of this name.
    let name = if op.name == "_EagerConst" { "Identity" } else { &op.name };
    let mut node = Node::new(name, &[]).with_device(&op.device);
    for (name, attr) in &op.attrs {
        let at_attr = |error: Status| error.context(format_args!("attribute {name}"));
        node.attrs.set(name, attr_from_proto(attr).map_err(at_attr)?);
    }
    Ok(node)
}
