//! `dlpack.h`. TensorFlow gives these functions C++ linkage, so each has that name too.

use std::ptr::NonNull;

use tenon_abi::status;
use tenon_c_types::{StatusOut, guard};
use tenon_runtime::dlpack::{self, DEVICE_CPU, ManagedTensor};

use super::TFE_Context;
use super::handle::{Handle, TFE_TensorHandle, given};

type Managed = Option<NonNull<ManagedTensor>>;

#[repr(C)]
struct DLDevice {
    device_type: i32,
    device_id: i32,
}

macro_rules! with_both_names {
    ($($mangled:literal fn $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) $(-> $result)? $body

        const _: () = {
            #[unsafe(export_name = $mangled)]
            unsafe extern "C" fn mangled($($arg: $type),*) $(-> $result)? {
                // SAFETY: the contract is the same.
                unsafe { $name($($arg),*) }
            }
        };
    )*};
}

with_both_names! {
    "_ZN10tensorflow15TFE_GetDLDeviceEP16TFE_TensorHandleP10TSL_Status"
    fn TFE_GetDLDevice(handle: Option<&TFE_TensorHandle>, status: StatusOut) -> *mut DLDevice {
        guard(status, || {
            given(handle)?.addressable()?;
            // SAFETY: any size may be asked for. The caller frees it, so it must be malloc's.
            let device = NonNull::new(unsafe { libc::malloc(size_of::<DLDevice>()) });
            let device = device.ok_or_else(|| status!(ResourceExhausted, "out of memory"))?.cast();
            // SAFETY: it was just allocated, with room for one.
            unsafe { device.write(DLDevice { device_type: DEVICE_CPU, device_id: 0 }) };
            Ok(device.as_ptr())
        })
    }

    "_ZN10tensorflow18TFE_HandleToDLPackEP16TFE_TensorHandleP10TSL_Status"
    fn TFE_HandleToDLPack(handle: Option<&TFE_TensorHandle>, status: StatusOut) -> Managed {
        guard(status, || dlpack::export(given(handle)?.addressable()?.clone()).map(Some))
    }

    "_ZN10tensorflow20TFE_HandleFromDLPackEPvP10TSL_StatusP11TFE_Context"
    fn TFE_HandleFromDLPack(
        managed: Managed,
        status: StatusOut,
        _context: Option<&TFE_Context>
    ) -> Option<Handle> {
        guard(status, || {
            let managed = managed.ok_or_else(|| status!(InvalidArgument, "the tensor is null"))?;
            // SAFETY: by the header.
            Ok(Some(Handle::on_host(unsafe { dlpack::import(managed) }?)))
        })
    }

    "_ZN10tensorflow30TFE_CallDLManagedTensorDeleterEPv"
    fn TFE_CallDLManagedTensorDeleter(managed: Managed) {
        let Some(managed) = managed else { return };
        // SAFETY: by the header, it is a tensor that the caller owns and is done with.
        unsafe {
            if let Some(deleter) = managed.as_ref().deleter {
                deleter(managed.as_ptr());
            }
        }
    }
}
