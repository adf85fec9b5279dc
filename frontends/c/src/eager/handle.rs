//! Tensor handles: what they are, and how they are made, copied and read.

use std::borrow::Cow;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use tenon_abi::{Code, DType, Result, Shape, Status, Tensor, bail};
use tenon_c_types::{StatusOut, TF_Tensor, Text, guard};
use tenon_runtime::DeviceName;
use tenon_runtime::eager::{Context, Value};

use super::custom::CustomTensor;
use super::packed::Packed;
use super::{TFE_Context, names};

/// It exists only behind a [`Handle`].
pub struct TFE_TensorHandle(Kind);

pub enum Kind {
    /// The C API makes these without a context.
    Host(Box<HostTensor>),
    Value(Value),
    Custom(CustomTensor),
    Packed(Packed),
}

pub struct HostTensor {
    tensor: Tensor,
    /// The caller's own strings, which some callers free through `TFE_TensorHandleResolve`.
    strings: Option<Box<TF_Tensor>>,
    /// The tensor as a value of the first context that used it.
    value: OnceLock<Value>,
}

/// One count of a handle, as the pointer that C holds.
#[repr(transparent)]
pub struct Handle(NonNull<TFE_TensorHandle>);

impl Handle {
    pub fn new(kind: Kind) -> Self {
        #[expect(clippy::arc_with_non_send_sync, reason = "C may use a handle from any thread")]
        let pointer = Arc::into_raw(Arc::new(TFE_TensorHandle(kind)));
        // SAFETY: an `Arc` is never null.
        Self(unsafe { NonNull::new_unchecked(pointer.cast_mut()) })
    }

    pub fn on_host(tensor: Tensor) -> Self {
        Self::host(tensor, None)
    }

    fn sharing(tensor: &TF_Tensor) -> Result<Self> {
        let strings = (tensor.dtype() == DType::STRING).then(|| Box::new(tensor.clone()));
        Ok(Self::host(tensor.to_tensor()?, strings))
    }

    fn host(tensor: Tensor, strings: Option<Box<TF_Tensor>>) -> Self {
        Self::new(Kind::Host(Box::new(HostTensor { tensor, strings, value: OnceLock::new() })))
    }
}

impl From<Value> for Handle {
    fn from(value: Value) -> Self {
        Self::new(Kind::Value(value))
    }
}

impl Deref for Handle {
    type Target = TFE_TensorHandle;
    fn deref(&self) -> &TFE_TensorHandle {
        // SAFETY: this count keeps it alive.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the pointer is from `Arc::into_raw`, and this gives up its count.
        drop(unsafe { Arc::from_raw(self.0.as_ptr()) });
    }
}

impl TFE_TensorHandle {
    pub fn retain(&self) -> Handle {
        // SAFETY: only `Handle::new` makes one, in an `Arc`, which the borrow keeps alive.
        unsafe { Arc::increment_strong_count(self) };
        Handle(self.into())
    }

    pub fn kind(&self) -> &Kind {
        &self.0
    }

    pub fn dtype(&self) -> DType {
        match &self.0 {
            Kind::Host(host) => host.tensor.dtype(),
            Kind::Value(value) => value.dtype(),
            Kind::Custom(custom) => custom.dtype,
            Kind::Packed(packed) => packed.first().dtype(),
        }
    }

    pub fn shape(&self) -> Result<Shape> {
        match &self.0 {
            Kind::Host(host) => Ok(host.tensor.shape().into()),
            Kind::Value(value) => value.shape(),
            Kind::Custom(custom) => custom.shape(),
            Kind::Packed(packed) => packed.first().shape(),
        }
    }

    pub fn device(&self) -> DeviceName {
        match &self.0 {
            Kind::Host(_) => DeviceName::cpu(),
            Kind::Value(value) => value.device().cloned().unwrap_or_else(DeviceName::cpu),
            Kind::Custom(custom) => custom.device.name.clone(),
            Kind::Packed(packed) => packed.device(),
        }
    }

    /// The tensor where it lies, and the device whose memory that is.
    pub fn stored(&self) -> Result<(&Tensor, DeviceName)> {
        match &self.0 {
            Kind::Host(host) => Ok((&host.tensor, DeviceName::cpu())),
            Kind::Value(value) => value.stored().map(|(tensor, device)| (tensor, device.clone())),
            _ => bail!(InvalidArgument, "the handle on {} has no memory of its own", self.device()),
        }
    }

    /// The elements in host memory.
    pub fn tensor(&self) -> Result<Tensor> {
        match &self.0 {
            Kind::Host(host) => Ok(host.tensor.clone()),
            Kind::Value(value) => value.tensor(),
            Kind::Custom(custom) => custom.copy_to_physical(self, names::HOST)?.tensor(),
            Kind::Packed(_) => bail!(
                InvalidArgument,
                "a packed handle has several values: run an op on the device of one"
            ),
        }
    }

    /// The handle as an input for `context`, which need not be the one that made it.
    #[inline]
    pub fn value_in(&self, context: &Context) -> Result<Cow<'_, Value>> {
        let own = match &self.0 {
            Kind::Host(host) => {
                Some(host.value.get_or_init(|| context.constant(host.tensor.clone())))
            }
            Kind::Value(value) => Some(value),
            Kind::Custom(_) | Kind::Packed(_) => None,
        };
        Ok(match own.filter(|value| value.belongs_to(context)) {
            Some(value) => Cow::Borrowed(value),
            None => Cow::Owned(context.constant(self.tensor()?)),
        })
    }

    pub fn copy_to(&self, context: &TFE_Context, device: &DeviceName) -> Result<Handle> {
        if let Some(target) = context.custom_devices.get(device) {
            return target.copy_in(self);
        }
        let name = names::full_name(device);
        match &self.0 {
            Kind::Custom(custom) => custom.copy_to_physical(self, &name),
            _ => match self.value_in(&context.context)?.to_device(&name) {
                Err(error) if error.code() == Code::NotFound => {
                    Err(Status::new(Code::InvalidArgument, error.message()))
                }
                copy => copy.map(Handle::from),
            },
        }
    }
}

/// The handle that a caller passed. TensorFlow answers a null one with a status.
pub fn given(handle: Option<&TFE_TensorHandle>) -> Result<&TFE_TensorHandle> {
    handle.ok_or_else(|| Status::new(Code::InvalidArgument, "Invalid handle"))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewTensorHandle(tensor: Option<&TF_Tensor>, status: StatusOut) -> Option<Handle> {
    guard(status, || match tensor {
        Some(tensor) => Handle::sharing(tensor).map(Some),
        None => bail!(InvalidArgument, "the tensor is null"),
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewTensorHandleFromTensor(
    _context: &TFE_Context,
    tensor: Option<&TF_Tensor>,
    status: StatusOut,
) -> Option<Handle> {
    TFE_NewTensorHandle(tensor, status)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteTensorHandle(_handle: Option<Handle>) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleCopySharingTensor(
    handle: Option<&TFE_TensorHandle>,
    status: StatusOut,
) -> Option<Handle> {
    guard(status, || Ok(Some(given(handle)?.retain())))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleResolve(
    handle: Option<&TFE_TensorHandle>,
    status: StatusOut,
) -> Option<Box<TF_Tensor>> {
    guard(status, || match given(handle)? {
        TFE_TensorHandle(Kind::Host(host)) if host.strings.is_some() => Ok(host.strings.clone()),
        handle => TF_Tensor::sharing(handle.tensor()?).map(Some),
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleCopyToDevice(
    handle: Option<&TFE_TensorHandle>,
    context: &TFE_Context,
    device: Text,
    status: StatusOut,
) -> Option<Handle> {
    guard(status, || given(handle)?.copy_to(context, &names::resolve(device.to_str()?)?).map(Some))
}
