//! The tensors of eager execution.

use std::fmt;
use std::sync::{Arc, Weak};

use tenon_abi::{
    DType, Element, Object, Output, PartialShape, Result, Shape, Tensor, TensorInfo, bail, status,
};

use super::Context;
use super::executor::Promise;
use super::place::Place;
use crate::{Cancellation, DeviceName};

/// A tensor on a device of a [`Context`]; or one that an executor has yet to compute; or, while a
/// function is traced, a stand-in for one. Clones share it.
#[derive(Clone)]
pub struct Value(Arc<Inner>);

struct Inner {
    context: Context,
    dtype: DType,
    data: Data,
    /// For a variable's handle, the type and shape of its value.
    variable: Option<Box<TensorInfo>>,
}

/// Finds a value again for as long as anything else holds it.
#[derive(Default)]
pub(super) struct Remembered(Weak<Inner>);

impl Remembered {
    pub fn or_become(&mut self, value: Value) -> Value {
        let value = self.0.upgrade().map_or(value, Value);
        self.0 = Arc::downgrade(&value.0);
        value
    }
}

#[derive(Clone)]
pub(super) enum Data {
    Ready(Tensor, Arc<Place>),
    Pending(Promise, Arc<Place>),
    Custom { payload: Object, shape: PartialShape, place: Arc<Place> },
    Traced { trace: u64, output: Output, info: Box<TensorInfo> },
}

impl Value {
    pub(super) fn new(context: &Context, dtype: DType, data: Data) -> Self {
        Self(Arc::new(Inner { context: context.clone(), dtype, data, variable: None }))
    }

    pub(super) fn ready(context: &Context, tensor: Tensor, place: &Arc<Place>) -> Self {
        Self::new(context, tensor.dtype(), Data::Ready(tensor, place.clone()))
    }

    /// The same data, as a value that tapes tell apart from this one.
    pub(super) fn twin(&self, variable: Option<TensorInfo>) -> Self {
        let Inner { context, dtype, data, .. } = &*self.0;
        let variable = variable.map(Box::new);
        Self(Arc::new(Inner {
            context: context.clone(),
            dtype: *dtype,
            data: data.clone(),
            variable,
        }))
    }

    /// Unique among the values that exist.
    pub(super) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn data(&self) -> &Data {
        &self.0.data
    }

    pub(super) fn variable(&self) -> Option<&TensorInfo> {
        self.0.variable.as_deref()
    }

    pub(super) fn place(&self) -> Option<&Arc<Place>> {
        match self.data() {
            Data::Ready(_, place) | Data::Pending(_, place) | Data::Custom { place, .. } => {
                Some(place)
            }
            Data::Traced { .. } => None,
        }
    }

    /// The tensor where it lies, once it is there.
    pub(super) fn resolved(&self) -> Result<(&Tensor, &Arc<Place>)> {
        match self.data() {
            Data::Ready(tensor, place) => Ok((tensor, place)),
            Data::Pending(promise, place) => {
                Ok((promise.wait().as_ref().map_err(Clone::clone)?, place))
            }
            Data::Custom { place, .. } => {
                bail!(InvalidArgument, "the value belongs to {}", place.name)
            }
            Data::Traced { .. } => bail!(
                FailedPrecondition,
                "the value stands for a tensor of a traced function, and has no elements: return \
                 it from the function, or branch on it with Context::cond"
            ),
        }
    }

    /// What shape and gradient functions are told. This waits for a value that is pending.
    pub(super) fn info(&self) -> Result<TensorInfo> {
        let mut info = match self.data() {
            Data::Traced { info, .. } => return Ok((**info).clone()),
            Data::Custom { payload, shape, place } => match place.custom() {
                Some(device) if shape.rank().is_none() => {
                    let shape = device.shape(payload).map_err(|e| e.context(&place.name))?;
                    TensorInfo::new(self.dtype(), shape)
                }
                _ => TensorInfo::new(self.dtype(), shape.clone()),
            },
            Data::Ready(..) | Data::Pending(..) => match self.resolved()?.0 {
                tensor if tensor.device_memory().is_none() && tensor.dtype().is_plain() => {
                    TensorInfo::of_constant(tensor.clone())
                }
                tensor => TensorInfo::new(tensor.dtype(), tensor.shape().into()),
            },
        };
        self.variable().into_iter().for_each(|held| info.set_held(held.clone()));
        Ok(info)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// Its dimensions. Inside a traced function they may not be known, which is an error.
    pub fn shape(&self) -> Result<Shape> {
        if let Data::Ready(tensor, _) = self.data() {
            return Ok(tensor.shape().into());
        }
        let shape = self.info()?.shape;
        shape
            .known()
            .ok_or_else(|| status!(FailedPrecondition, "only {shape:?} is known of the shape"))
    }

    /// Its device, unless it is part of a trace.
    pub fn device(&self) -> Option<&DeviceName> {
        self.place().map(|place| &place.name)
    }

    /// Whether ops of `context` can take it.
    #[doc(hidden)]
    pub fn belongs_to(&self, context: &Context) -> bool {
        self.context().is(context)
    }

    /// The tensor where it lies, which may be a device's memory, and the device whose memory that
    /// is. This waits for it. A value of a custom device or of a trace has none, which is an error.
    #[doc(hidden)]
    pub fn stored(&self) -> Result<(&Tensor, &DeviceName)> {
        let (tensor, place) = self.resolved()?;
        let left_on_host = tensor.device_memory().is_none() && !place.physical()?.uses_host_memory;
        Ok((tensor, if left_on_host { &self.context().0.cpu.name } else { &place.name }))
    }

    /// Its elements in host memory. This waits for them, and reports a failure to compute them.
    pub fn tensor(&self) -> Result<Tensor> {
        if let Data::Ready(tensor, _) = self.data()
            && tensor.device_memory().is_none()
        {
            return Ok(tensor.clone());
        }
        let context = self.context();
        let copy = context.transfer(self, &context.0.cpu, &Cancellation::default())?;
        context.moved(&copy, None)
    }

    /// Its only element.
    pub fn item<T: Element>(&self) -> Result<T> {
        self.tensor()?.item().cloned()
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = self.dtype();
        match self.data() {
            Data::Ready(tensor, place) => write!(f, "{tensor:?} on {}", place.name),
            Data::Pending(promise, place) => match promise.get() {
                Some(Ok(tensor)) => write!(f, "{tensor:?} on {}", place.name),
                Some(Err(error)) => write!(f, "{dtype} that failed: {error}"),
                None => write!(f, "{dtype} pending on {}", place.name),
            },
            Data::Custom { shape, place, .. } => write!(f, "{dtype}{shape:?} on {}", place.name),
            Data::Traced { info, .. } => write!(f, "{dtype}{:?} in a trace", info.shape),
        }
    }
}
