//! The host's side of custom devices, and copies between devices of any kind.

use std::sync::Arc;

use tenon_abi::{
    CustomDevice, DType, Dispatcher, Function, Node, Object, PartialShape, Result, Tensor, ensure,
    status,
};
use tenon_formats::proto::{FunctionDef, Message};

use super::place::Place;
use super::thread::Choices;
use super::value::Data;
use super::{Context, Policy, Value, refs, tape, trace, types_of};
use crate::{Cancellation, OpSchema};

/// How many custom devices a copy may pass through.
const MAX_HOPS: usize = 64;

/// A context as one of its custom devices sees it, or a server.
#[derive(Clone)]
pub(super) struct Host {
    context: Context,
    place: Option<Arc<Place>>,
    cancellation: Cancellation,
}

pub(super) fn handles(values: &[&Value]) -> Vec<Object> {
    values.iter().map(|&value| Object::new(value.clone())).collect()
}

pub(super) fn values(handles: &[Object]) -> Result<Vec<Value>> {
    handles.iter().map(|handle| handle.get().cloned()).collect()
}

impl Context {
    /// This context, as a server sees it.
    pub(crate) fn dispatcher(self) -> Box<dyn Dispatcher> {
        Box::new(Host { context: self, place: None, cancellation: Cancellation::default() })
    }

    /// Calls a custom device, and puts its name in front of an error.
    pub(super) fn ask<T>(
        &self,
        place: &Arc<Place>,
        cancellation: &Cancellation,
        question: impl FnOnce(&dyn CustomDevice, &Host) -> Result<T>,
    ) -> Result<T> {
        let host = Host {
            context: self.clone(),
            place: Some(place.clone()),
            cancellation: cancellation.child(),
        };
        let device =
            place.custom().ok_or_else(|| status!(InvalidArgument, "it is not a custom device"));
        device
            .and_then(|device| question(device, &host))
            .map_err(|error| error.context(&place.name))
    }

    pub(super) fn intercept(
        &self,
        node: &Node,
        inputs: &[&Value],
        place: &Arc<Place>,
        cancellation: &Cancellation,
    ) -> Result<Vec<Value>> {
        let (_, node, expected) = self.runtime().completed(node, &types_of(inputs))?;
        self.ask(place, cancellation, |device, host| {
            let outputs = values(&device.execute(&node, &handles(inputs), host)?)?;
            let given: Vec<DType> = outputs.iter().map(Value::dtype).collect();
            ensure!(given == expected, "it gave {given:?} for {}, not {expected:?}", node.op());
            Ok(outputs)
        })
    }

    /// A value on another device, with no tape or trace involved.
    pub(super) fn transfer(
        &self,
        value: &Value,
        to: &Arc<Place>,
        cancellation: &Cancellation,
    ) -> Result<Value> {
        let mut value = value.clone();
        for _ in 0..MAX_HOPS {
            let handle = Object::new(value.clone());
            value = match value.place() {
                Some(from) if Arc::ptr_eq(from, to) => return Ok(value),
                Some(_) if to.custom().is_some() => {
                    return self.ask(to, cancellation, |device, host| {
                        device.copy_in(&handle, host)?.get().cloned()
                    });
                }
                Some(from) if from.custom().is_some() => {
                    self.ask(from, cancellation, |device, host| {
                        device.copy_out(&handle, host)?.get().cloned()
                    })?
                }
                _ => {
                    let memory = Some(to.physical()?)
                        .filter(|to| !to.uses_host_memory && value.dtype().is_plain());
                    return Ok(Value::ready(self, self.moved(&value, memory)?, to));
                }
            };
        }
        Err(status!(Internal, "a custom device keeps copying a value to itself"))
    }

    /// Makes one value of a custom device from its parts, such as one for each replica.
    pub fn pack(&self, device: &str, parts: &[&Value]) -> Result<Value> {
        let pack = |device: &dyn CustomDevice, host: &Host| {
            device.pack(&handles(parts), host)?.get().cloned()
        };
        let packed: Value = self.ask(&self.place(device)?, &Cancellation::default(), pack)?;
        tape::record_custom(parts, std::slice::from_ref(&packed), |incoming| {
            Ok(incoming[0].unpack()?.into_iter().map(Some).collect())
        });
        Ok(packed)
    }
}

impl Value {
    /// Its copy on a device. Gradients flow through it.
    pub fn to_device(&self, device: &str) -> Result<Self> {
        let context = self.context();
        if trace::is_active() {
            return context.op(&Node::new("Identity", &[]).with_device(device), &[self]);
        }
        let copy =
            context.transfer(self, &context.place(device)?, &Cancellation::default())?.twin(None);
        tape::record_copy(self, &copy);
        Ok(copy)
    }

    /// The parts of a custom device's value; the reverse of [`Context::pack`].
    pub fn unpack(&self) -> Result<Vec<Value>> {
        let place =
            self.place().ok_or_else(|| status!(InvalidArgument, "a traced value has no parts"))?;
        let unpack = |device: &dyn CustomDevice, host: &Host| {
            values(&device.unpack(&Object::new(self.clone()), host)?)
        };
        let parts = self.context().ask(place, &Cancellation::default(), unpack)?;
        let parts: Vec<Value> = parts.iter().map(|part| part.twin(None)).collect();
        let (context, device) = (self.context().clone(), place.name.to_string());
        tape::record_custom(&[self], &parts, move |incoming| {
            Ok(vec![Some(context.pack(&device, &refs(incoming))?)])
        });
        Ok(parts)
    }
}

impl Dispatcher for Host {
    fn execute(&self, node: &Node, inputs: &[Object]) -> Result<Vec<Object>> {
        let choices = Choices { policy: Some(Policy::Silent), ..Choices::default() };
        let outputs = self.context.dispatch(
            node,
            &refs(&values(inputs)?),
            &choices,
            Some(&self.cancellation),
        )?;
        Ok(handles(&refs(&outputs)))
    }

    fn copy(&self, handle: &Object, device: &str) -> Result<Object> {
        self.context
            .transfer(handle.get()?, &self.context.place(device)?, &self.cancellation)
            .map(Object::new)
    }

    fn constant(&self, tensor: Tensor) -> Object {
        Object::new(self.context.constant(tensor))
    }

    fn read(&self, handle: &Object) -> Result<Tensor> {
        handle.get::<Value>()?.tensor()
    }

    fn describe(&self, handle: &Object) -> Result<(DType, PartialShape)> {
        handle.get::<Value>()?.info().map(|info| (info.dtype, info.shape))
    }

    fn wrap(&self, payload: Object, dtype: DType, shape: PartialShape) -> Object {
        let Some(place) = self.place.clone() else { return Object::default() };
        Object::new(Value::new(&self.context, dtype, Data::Custom { payload, shape, place }))
    }

    fn payload(&self, handle: &Object) -> Option<Object> {
        let own = self.place.as_ref()?;
        let is_own =
            |place| Arc::ptr_eq(place, own) || (own.link.is_some() && own.shares_task(place));
        match handle.get::<Value>().ok()?.data() {
            Data::Custom { payload, place, .. } if is_own(place) => Some(payload.clone()),
            _ => None,
        }
    }

    fn function(&self, name: &str) -> Result<Function> {
        Ok(Function::clone(&*self.context.session().function(name)?))
    }

    fn group(&self) -> Box<dyn Dispatcher> {
        Box::new(Self { cancellation: self.cancellation.child(), ..self.clone() })
    }

    fn cancel(&self) {
        self.cancellation.cancel();
    }

    fn check_running(&self) -> Result<()> {
        self.cancellation.check()
    }

    fn output_types(&self, node: &Node) -> Result<Vec<DType>> {
        let unknown = || status!(NotFound, "no plugin defines the op {}", node.op());
        let schema = self.context.runtime().op(node.op()).ok_or_else(unknown)?;
        let outputs = OpSchema::spread(&schema.outputs, node)?.into_iter();
        Ok(outputs.map(|(arg, dtype)| if arg.is_ref { DType::RESOURCE } else { dtype }).collect())
    }

    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        self.context.0.pool.allocate(dtype, shape)
    }

    fn define(&self, function: &[u8]) -> Result<()> {
        let corrupt = |error| status!(InvalidArgument, "the function is corrupt: {error}");
        self.context.session().add_function(&FunctionDef::decode(function).map_err(corrupt)?)
    }

    fn undefine(&self, name: &str) -> Result<()> {
        let was_there = self.context.session().remove_function(name);
        self.context.forget_calls(name);
        was_there.then_some(()).ok_or_else(|| status!(NotFound, "there is no function {name:?}"))
    }
}
