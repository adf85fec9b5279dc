//! The host's side of custom devices, and copies between devices of any kind.

use std::sync::Arc;

use tenon_abi::{
    CustomDevice, DType, Dispatcher, Function, Node, Object, PartialShape, Result, Tensor, ensure,
    status,
};

use super::context::Place;
use super::thread::Choices;
use super::value::Data;
use super::{Context, Policy, Value, refs, tape};
use crate::Cancellation;

/// How many custom devices a copy may pass through.
const MAX_HOPS: usize = 64;

/// A context as one of its custom devices sees it.
#[derive(Clone)]
struct Host {
    context: Context,
    place: Arc<Place>,
    cancellation: Cancellation,
}

fn handles(values: &[&Value]) -> Vec<Object> {
    values.iter().map(|&value| Object::new(value.clone())).collect()
}

fn values(handles: &[Object]) -> Result<Vec<Value>> {
    handles.iter().map(|handle| handle.get().cloned()).collect()
}

impl Context {
    /// Calls a custom device, and puts its name in front of an error.
    fn ask<T>(
        &self,
        place: &Arc<Place>,
        cancellation: &Cancellation,
        question: impl FnOnce(&dyn CustomDevice, &Host) -> Result<T>,
    ) -> Result<T> {
        let host = Host {
            context: self.clone(),
            place: place.clone(),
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
        let types: Vec<_> = inputs
            .iter()
            .map(|input| tenon_abi::TensorInfo::new(input.dtype(), Default::default()))
            .collect();
        let (_, node, expected) = self.runtime().completed(node, &types)?;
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
        let data = Data::Custom { payload, shape, place: self.place.clone() };
        Object::new(Value::new(&self.context, dtype, data))
    }

    fn payload(&self, handle: &Object) -> Option<Object> {
        match handle.get::<Value>().ok()?.data() {
            Data::Custom { payload, place, .. } if Arc::ptr_eq(place, &self.place) => {
                Some(payload.clone())
            }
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
}
