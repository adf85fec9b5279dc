//! Sends and receives, and the parts of functions that TensorFlow has cut along them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tenon_abi::{
    DType, Dispatcher, Node, Object, Op, Output, Registrar, Result, Status, bail, ensure, status,
};
use tenon_formats::proto::TensorProto;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::peers::Peers;
use super::rendezvous::Rendezvous;
use crate::proto::{RECV_TENSOR, RecvTensorRequest, RecvTensorResponse};
use crate::wire::{self, split_device};

/// How soon a step that waits for a tensor notices that it has been cancelled.
const GLANCE: Duration = Duration::from_millis(20);

/// They have no kernels: only a worker knows what to do with them.
pub fn define_ops(registrar: &mut Registrar) {
    let route = "tensor_name: string; send_device: string; send_device_incarnation: int; \
                 recv_device: string; client_terminated: bool = false";
    for prefix in ["_", "_Host"] {
        let send = Op::new(&format!("{prefix}Send(tensor: T)")).attrs("T: type");
        let receive = Op::new(&format!("{prefix}Recv() -> (tensor: tensor_type)"));
        registrar.op(send.attrs(route).stateful());
        registrar.op(receive.attrs("tensor_type: type").attrs(route).stateful());
    }
}

pub fn is_send(op: &str) -> bool {
    matches!(op, "_Send" | "_HostSend")
}

pub fn is_receive(op: &str) -> bool {
    matches!(op, "_Recv" | "_HostRecv")
}

/// One op or function on its way, in a thread that may block.
pub struct Step<'a> {
    /// The id of the client's context.
    pub context: u64,
    pub id: i64,
    pub peers: &'a Peers,
    pub rendezvous: &'a Arc<Rendezvous>,
    pub host: &'a dyn Dispatcher,
}

/// The tensors that are being fetched, each with the position of its node.
type Arrivals = JoinSet<(usize, Result<TensorProto>)>;

impl Step<'_> {
    pub fn execute(&self, node: &Node, inputs: &[Object]) -> Result<Vec<Object>> {
        if is_receive(node.op()) {
            let mut arrivals = Arrivals::new();
            self.fetch(node, 0, &mut arrivals)?;
            return Ok(vec![self.arrival(&mut arrivals, std::slice::from_ref(node))?.1]);
        }
        if !is_send(node.op()) {
            return self
                .host
                .execute(&node.clone().with_device(split_device(node.device()).1), inputs);
        }
        let [input] = inputs else { bail!(InvalidArgument, "{} takes one input", node.op()) };
        let (edge, tensor) = (node.attr("tensor_name")?, wire::encode(self.host.read(input)?)?);
        self.rendezvous.send(self.context, self.id, edge, tensor);
        Ok(Vec::new())
    }

    /// Runs each node as soon as it can, and waits only when none can. In any fixed order, two
    /// tasks might each wait for what the other has yet to send.
    pub fn interpret(&self, name: &str, args: &[Object]) -> Result<Vec<Object>> {
        let function = self.host.function(name)?;
        let nodes = function.nodes();
        let (mut missing, mut followers) = (vec![0; nodes.len()], vec![Vec::new(); nodes.len()]);
        for (position, node) in nodes.iter().enumerate() {
            if matches!(node.op(), "Switch" | "Merge" | "Enter") {
                bail!(
                    Unimplemented,
                    "a Tenon worker cannot run a branch or loop that spans tasks: call the \
                     function under tf.device, with all of its variables on one worker"
                );
            }
            for leader in node.producers() {
                missing[position] += 1;
                followers[leader.index()].push(position);
            }
        }
        let mut ready: VecDeque<usize> = (0..nodes.len()).filter(|&at| missing[at] == 0).collect();
        let (mut values, mut arrivals) = (vec![Vec::new(); nodes.len()], Arrivals::new());
        let mut results = Vec::new();
        while !ready.is_empty() || !arrivals.is_empty() {
            let (position, outputs) = match ready.pop_front().map(|at| (at, &nodes[at])) {
                None => self.arrival(&mut arrivals, nodes).map(|(at, value)| (at, vec![value]))?,
                Some((position, node)) if is_receive(node.op()) => {
                    self.fetch(node, position, &mut arrivals)?;
                    continue;
                }
                Some((position, node)) => {
                    let outputs = self.evaluate(node, args, &values, &mut results);
                    (position, outputs.map_err(|error| error.context(node.name()))?)
                }
            };
            values[position] = outputs;
            for &follower in &followers[position] {
                missing[follower] -= 1;
                ready.extend((missing[follower] == 0).then_some(follower));
            }
        }
        results.sort_by_key(|&(index, _)| index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    fn evaluate(
        &self,
        node: &Node,
        args: &[Object],
        values: &[Vec<Object>],
        results: &mut Vec<(usize, Object)>,
    ) -> Result<Vec<Object>> {
        let absent = || status!(InvalidArgument, "an input is missing");
        let value = |input: &Output| values[input.node.index()].get(input.index as usize).cloned();
        let inputs: Option<Vec<Object>> = node.inputs().iter().map(value).collect();
        Ok(match (node.op(), &inputs.ok_or_else(absent)?[..]) {
            ("_Arg", _) => vec![args.get(node.attr::<usize>("index")?).ok_or_else(absent)?.clone()],
            ("_Retval", [result]) => {
                results.push((node.attr("index")?, result.clone()));
                Vec::new()
            }
            ("_Effects" | "NoOp", _) => Vec::new(),
            ("Const", _) => vec![self.host.constant(node.attr("value")?)],
            (_, inputs) => self.execute(node, inputs)?,
        })
    }

    fn fetch(&self, node: &Node, position: usize, arrivals: &mut Arrivals) -> Result<()> {
        let (from, to): (String, String) = (node.attr("send_device")?, node.attr("recv_device")?);
        let incarnation = node.attr::<i64>("send_device_incarnation")? as u64;
        let edge: String = node.attr("tensor_name")?;
        let request = RecvTensorRequest {
            step_id: self.id,
            rendezvous_key: format!("{from};{incarnation:016x};{to};{edge};0:0"),
            request_id: crate::unique_id() as i64,
        };
        let peer = self.peers.find(split_device(&from).0)?;
        let rendezvous = self.rendezvous.clone();
        let fetch = async move {
            let Some(peer) = peer else {
                return rendezvous.receive(request.step_id, &request.rendezvous_key).await;
            };
            let reply: RecvTensorResponse = peer.watch(peer.call(RECV_TENSOR, request)).await?;
            let dead = || status!(Unimplemented, "it is on a branch that was not taken");
            reply.tensor.filter(|_| !reply.is_dead).ok_or_else(dead)
        };
        let at_sender = move |error: Status| error.context(format_args!("receiving from {from}"));
        arrivals.spawn(async move { (position, fetch.await.map_err(at_sender)) });
        Ok(())
    }

    fn arrival(&self, arrivals: &mut Arrivals, nodes: &[Node]) -> Result<(usize, Object)> {
        let (position, tensor) = loop {
            self.host.check_running()?;
            let next = async { timeout(GLANCE, arrivals.join_next()).await };
            if let Ok(next) = Handle::current().block_on(next) {
                let stopping = || status!(Cancelled, "the worker is stopping");
                break next.and_then(Result::ok).ok_or_else(stopping)?;
            }
        };
        let tensor = wire::decode(&tensor?, self.host)?;
        let (given, due) = (tensor.dtype(), nodes[position].attr::<DType>("tensor_type")?);
        ensure!(given == due, "a tensor of {given} arrived where one of {due} was due");
        Ok((position, self.host.constant(tensor)))
    }
}
