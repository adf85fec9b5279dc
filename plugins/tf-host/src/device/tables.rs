//! The structs of `stream_executor.h`.

use std::ffi::{c_int, c_void};

use tenon_c_types::{TF_Status, Text};

use crate::table::{Form, Handle, Head, Unused, tables};

pub type Device = Form<SP_Device>;
type Platform = Form<SP_Platform>;

pub type CountDevices = extern "C" fn(Platform, &mut c_int, &mut TF_Status);
pub type CreateDevice = extern "C" fn(Platform, Form<SE_CreateDeviceParams>, &mut TF_Status);
pub type CreateExecutor =
    extern "C" fn(Platform, Form<SE_CreateStreamExecutorParams>, &mut TF_Status);

pub type Allocate = extern "C" fn(Device, u64, i64, &mut SP_DeviceMemoryBase);
pub type Deallocate = extern "C" fn(Device, &mut SP_DeviceMemoryBase);
/// Makes a stream or an event.
pub type Create = extern "C" fn(Device, &mut Handle, &mut TF_Status);
pub type Destroy = extern "C" fn(Device, Handle);
/// Waits for a stream or an event, or asks how it is.
pub type Query = extern "C" fn(Device, Handle, &mut TF_Status);
pub type Record = extern "C" fn(Device, Handle, Handle, &mut TF_Status);
/// Queues on a stream a copy to the first place from the second.
pub type Memcpy<To, From> =
    unsafe extern "C" fn(Device, Handle, *mut To, *const From, u64, &mut TF_Status);

tables! {
    struct SE_PlatformRegistrationParams {
        head: Head,
        version: [i32; 3],
        platform: *mut SP_Platform,
        platform_fns: *mut SP_PlatformFns,
        destructors: [Unused; 2],
    }

    struct SP_Platform {
        head: Head,
        name: Text<'static>,
        device_type: Text<'static>,
        allocator_wishes: [u8; 3],
    }

    struct SP_PlatformFns {
        head: Head,
        get_device_count: Option<CountDevices>,
        create_device: Option<CreateDevice>,
        destroy_device: Unused,
        device_fns: [Unused; 2],
        create_stream_executor: Option<CreateExecutor>,
        destroy_stream_executor: Unused,
        timer_fns: [Unused; 2],
    }

    struct SE_CreateDeviceParams {
        head: Head,
        ordinal: i32,
        device: *mut SP_Device,
    }

    struct SP_Device {
        head: Head,
        ordinal: i32,
        device_handle: *mut c_void,
        hardware_name: Text<'static>,
        device_vendor: Text<'static>,
        pci_bus_id: Text<'static>,
    }

    struct SE_CreateStreamExecutorParams {
        head: Head,
        stream_executor: *mut SP_StreamExecutor,
    }

    struct SP_StreamExecutor {
        head: Head,
        allocate: Option<Allocate>,
        deallocate: Option<Deallocate>,
        host_and_unified_memory: [Unused; 4],
        statistics: [Unused; 2],
        create_stream: Option<Create>,
        destroy_stream: Unused,
        create_stream_dependency: Unused,
        get_stream_status: Option<Query>,
        create_event: Option<Create>,
        destroy_event: Option<Destroy>,
        get_event_status: Unused,
        record_event: Option<Record>,
        wait_for_event: Unused,
        timers: [Unused; 4],
        memcpy_dtoh: Option<Memcpy<u8, SP_DeviceMemoryBase>>,
        memcpy_htod: Option<Memcpy<SP_DeviceMemoryBase, u8>>,
        memcpy_dtod: Option<Memcpy<SP_DeviceMemoryBase, SP_DeviceMemoryBase>>,
        sync_memcpy: [Unused; 3],
        block_host_for_event: Option<Query>,
        block_host_until_done: Option<Query>,
        synchronize_all_activity: Unused,
        memset: [Unused; 3],
        host_callback: Unused,
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SP_DeviceMemoryBase {
    struct_size: usize,
    ext: Handle,
    pub opaque: Handle,
    size: u64,
    payload: u64,
}

impl SP_DeviceMemoryBase {
    pub const NULL: Self = Self {
        struct_size: size_of::<Self>(),
        ext: Handle::NULL,
        opaque: Handle::NULL,
        size: 0,
        payload: 0,
    };
}
