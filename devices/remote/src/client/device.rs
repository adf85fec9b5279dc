//! One device of another task, as eager ops see it.

use std::sync::Arc;

use tenon_abi::{
    CustomDevice, DType, Dispatcher, Node, Object, PartialShape, Result, Started, status,
};
use tenon_formats::convert::{attr_to_proto, dtype_from_proto, dtype_to_proto};

use super::context::{Entry, Queue, RemoteContext};
use super::handle::Handle;
use super::ticket::{Ticket, redeem, shapes};
use crate::framing::Encoded;
use crate::proto::operation::{Input, input};
use crate::proto::queue_item::Item;
use crate::proto::{BY_VALUE, Operation, RemoteTensorHandle, SendTensorOp};
use crate::wire;

pub struct RemoteDevice {
    pub context: Arc<RemoteContext>,
    pub name: String,
}

/// What an op is about to make.
struct Outputs {
    id: i64,
    ticket: Ticket,
    /// Each one's type and [`Handle`].
    handles: Vec<(DType, Object)>,
}

impl Outputs {
    fn wrap(&self, host: &dyn Dispatcher) -> Vec<Object> {
        let shapes = self.ticket.get().and_then(|outcome| outcome.as_ref().ok());
        let wrap = |(index, (dtype, handle)): (usize, &(DType, Object))| {
            let shape = shapes.map(|shapes| shapes[index].clone());
            host.wrap(handle.clone(), *dtype, shape.unwrap_or_default())
        };
        self.handles.iter().enumerate().map(wrap).collect()
    }

    fn settle(
        &self,
        outcome: Result<Vec<PartialShape>>,
        host: &dyn Dispatcher,
    ) -> Result<Vec<Object>> {
        let _ = self.ticket.set(outcome.clone());
        outcome.map(|_| self.wrap(host))
    }
}

impl RemoteDevice {
    fn outputs(&self, types: Vec<DType>) -> Outputs {
        let (id, ticket) = (self.context.new_op_id(), Ticket::default());
        let handle = |(dtype, output_num)| {
            let reference = RemoteTensorHandle {
                op_id: id,
                output_num,
                device: self.name.clone(),
                op_device: self.name.clone(),
                dtype: dtype_to_proto(dtype),
            };
            let (context, ticket) = (self.context.clone(), ticket.clone());
            (dtype, Object::new(Handle { context, reference, ticket }))
        };
        let handles = types.into_iter().zip(0..).map(handle).collect();
        Outputs { id, ticket, handles }
    }

    /// Inputs from elsewhere travel with the op.
    fn operation(
        &self,
        id: i64,
        node: &Node,
        inputs: &[Object],
        host: &dyn Dispatcher,
    ) -> Result<Item> {
        let input = |value| {
            let item = match host.payload(value) {
                Some(own) => input::Item::RemoteHandle(own.get::<Handle>()?.as_input()?),
                None => input::Item::Tensor(wire::encode(host.read(value)?)?),
            };
            Ok(Input { item: Some(item) })
        };
        let attrs = node.attrs.iter().map(|(name, attr)| (name.to_owned(), attr_to_proto(attr)));
        Ok(Item::Operation(Operation {
            id,
            name: node.op().to_owned(),
            attrs: attrs.collect(),
            device: self.name.clone(),
            func_step_id: 0,
            op_inputs: inputs.iter().map(input).collect::<Result<_>>()?,
        }))
    }
}

/// The op that gives one of the task's values again.
fn identity(payload: &Object) -> Result<(Node, DType)> {
    let dtype = dtype_from_proto(payload.get::<Handle>()?.reference.dtype);
    Ok((Node::new("Identity", &[]).with_attr("T", dtype), dtype))
}

impl CustomDevice for RemoteDevice {
    fn execute(
        &self,
        node: &Node,
        inputs: &[Object],
        host: &dyn Dispatcher,
    ) -> Result<Vec<Object>> {
        let outputs = self.outputs(host.output_types(node)?);
        let reply = self.context.run(self.operation(outputs.id, node, inputs, host)?, Some(host));
        outputs.settle(reply.and_then(|reply| shapes(&reply, outputs.handles.len())), host)
    }

    fn start(
        &self,
        node: &Node,
        inputs: &[Object],
        chained: bool,
        host: &dyn Dispatcher,
    ) -> Result<Started> {
        let outputs = self.outputs(host.output_types(node)?);
        let request = self.context.request(self.operation(outputs.id, node, inputs, host)?);
        let made = outputs.handles.iter().map(|(_, handle)| handle.clone());
        let entry = Entry {
            ticket: outputs.ticket.clone(),
            outputs: outputs.handles.len(),
            _held: inputs.iter().filter_map(|input| host.payload(input)).chain(made).collect(),
        };
        let pending = Queue::push(&self.context, Encoded::of(&request)?, entry, chained)?;
        Ok((outputs.wrap(host), Some(pending)))
    }

    fn shape(&self, payload: &Object) -> Result<PartialShape> {
        payload.get::<Handle>()?.shape()
    }

    fn copy_in(&self, value: &Object, host: &dyn Dispatcher) -> Result<Object> {
        if let Some(own) = host.payload(value) {
            let copies = self.execute(&identity(&own)?.0, std::slice::from_ref(value), host);
            return Ok(copies?.remove(0));
        }
        let tensor = host.read(value)?;
        let (outputs, shape) = (self.outputs(vec![tensor.dtype()]), tensor.shape().into());
        let (tensors, device_name) = (vec![wire::encode(tensor)?], self.name.clone());
        let send = Item::SendTensor(SendTensorOp { op_id: outputs.id, tensors, device_name });
        let outcome = self.context.run(send, Some(host)).map(|_| vec![shape]);
        Ok(outputs.settle(outcome, host)?.remove(0))
    }

    fn copy_out(&self, value: &Object, host: &dyn Dispatcher) -> Result<Object> {
        let own = host.payload(value).ok_or_else(|| status!(Internal, "it is not this task's"))?;
        let (node, dtype) = identity(&own)?;
        wire::check_movable(dtype)?;
        // A value that was never made is better explained by its own op than by this one.
        redeem(&own.get::<Handle>()?.ticket, Some(host))?;
        let fetch = self.operation(BY_VALUE, &node, std::slice::from_ref(value), host)?;
        let reply = self.context.run(fetch, Some(host))?;
        let tensor = reply.tensor.iter().find(|tensor| dtype_from_proto(tensor.dtype) == dtype);
        let tensor = tensor.ok_or_else(|| status!(Internal, "the task sent back no {dtype}"))?;
        Ok(host.constant(wire::adopt(tensor, host)?))
    }
}
