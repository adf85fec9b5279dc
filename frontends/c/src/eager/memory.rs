//! Handles as raw memory, and raw memory as handles.

use std::ffi::{c_int, c_void};

use tenon_abi::{DType, Result, Tensor, bail, ensure};
use tenon_c_types::{Deallocator, StatusOut, TF_Tensor, Text, borrow, guard, shape, slice};

use super::handle::{Handle, Kind, TFE_TensorHandle, given};
use super::{TFE_Context, names};

impl TFE_TensorHandle {
    /// The tensor, with no copy, if it lies in memory that this process can address.
    pub fn addressable(&self) -> Result<&Tensor> {
        let (tensor, device) = self.stored()?;
        if tensor.device_memory().is_some() {
            bail!(
                Unimplemented,
                "{device} does not show its addresses: copy the tensor to the CPU"
            );
        }
        Ok(tensor)
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDevicePointer(
    handle: Option<&TFE_TensorHandle>,
    status: StatusOut,
) -> *const c_void {
    guard(status, || {
        let handle = given(handle)?;
        match handle.kind() {
            Kind::Custom(custom) => Ok(custom.data.cast_const()),
            _ => Ok(handle.addressable()?.bytes()?.as_ptr().cast()),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDeviceMemorySize(
    handle: Option<&TFE_TensorHandle>,
    status: StatusOut,
) -> usize {
    guard(status, || Ok(given(handle)?.stored()?.0.size()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_NewTensorHandleFromDeviceMemory(
    context: &TFE_Context,
    device: Text,
    dtype: DType,
    dims: *const i64,
    rank: c_int,
    data: *mut c_void,
    len: usize,
    deallocator: Deallocator,
    argument: *mut c_void,
    status: StatusOut,
) -> Option<Handle> {
    guard(status, || {
        // SAFETY: by the header.
        let (buffer, shape) =
            unsafe { (borrow(data, len, deallocator, argument), shape(dims, rank)) };
        let device = names::resolve(device.to_str()?)?;
        let is_custom = context.custom_devices.get(&device).is_some();
        ensure!(!is_custom, "{device} is a custom device: use TFE_NewCustomDeviceTensorHandle");
        // Asked with no elements, since `data` must not be read unless it is the host's.
        let probe = Handle::on_host(Tensor::zeros(DType::U8, &[0])?).copy_to(context, &device)?;
        probe.addressable()?;
        // SAFETY: by the header, the memory holds elements of that type.
        let tensor = unsafe { TF_Tensor::over(dtype, shape?, buffer) }?.to_tensor()?;
        Handle::on_host(tensor).copy_to(context, &device).map(Some)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_NewTensorHandleFromScalar(
    dtype: DType,
    data: *const u8,
    len: usize,
    status: StatusOut,
) -> Option<Handle> {
    guard(status, || {
        // SAFETY: by the header.
        let (given, mut scalar) = (unsafe { slice(data, len) }, Tensor::zeros(dtype, &[])?);
        let bytes = scalar.bytes_mut()?;
        ensure!(
            given.len() == bytes.len(),
            "a {dtype} has {} bytes, not {}",
            bytes.len(),
            given.len()
        );
        bytes.copy_from_slice(given);
        Ok(Some(Handle::on_host(scalar)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_AllocateHostTensor(
    _context: &TFE_Context,
    dtype: DType,
    dims: *const i64,
    rank: c_int,
    status: StatusOut,
) -> Option<Box<TF_Tensor>> {
    guard(status, || {
        // SAFETY: by the header.
        let shape = unsafe { shape(dims, rank) }?;
        TF_Tensor::sharing(Tensor::zeros(dtype, &shape)?).map(Some)
    })
}
