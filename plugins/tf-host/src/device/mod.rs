//! `stream_executor.h`: a platform and its devices.

mod memory;
mod queue;
mod tables;

use std::sync::Arc;

use once_cell::sync::OnceCell;
use tenon_abi::{Device, Object, Registrar, Result, ensure};
use tenon_c_types::TF_Status;

pub use self::memory::Memory;
use self::queue::Executor;
pub use self::queue::Queue;
use self::tables::*;
use crate::strings::required_text;
use crate::table::{Form, required};

const VERSION: [i32; 3] = [0, 0, 1];

type Init = extern "C" fn(Form<SE_PlatformRegistrationParams>, &mut TF_Status);

pub struct Platform {
    pub device_type: String,
    name: String,
    table: Form<SP_Platform>,
    count_devices: CountDevices,
    create_device: CreateDevice,
    executor: Executor,
    /// As in TensorFlow, a device is opened once and lasts as long as the process.
    queues: OnceCell<Vec<Arc<Queue>>>,
}

impl Platform {
    pub fn new(init: Init) -> Result<Self> {
        let (table, functions) = (Form::blank(), Form::blank());
        let params = Form::new(|params: &mut SE_PlatformRegistrationParams| {
            params.version = VERSION;
            (params.platform, params.platform_fns) = (table.as_ptr(), functions.as_ptr());
        });
        TF_Status::check(|status| init(params, status))?;
        let major = params.filled()?.version[0];
        ensure!(major == VERSION[0], "its major_version is {major}, and Tenon's {}", VERSION[0]);
        let (platform, functions) = (table.filled()?, functions.filled()?);

        let (executor, create_executor) =
            (Form::blank(), required!(functions.create_stream_executor)?);
        let params = Form::new(|params: &mut SE_CreateStreamExecutorParams| {
            params.stream_executor = executor.as_ptr();
        });
        TF_Status::check(|status| create_executor(table, params, status))?;
        Ok(Self {
            device_type: required_text(platform.device_type, "SP_Platform.type")?,
            name: required_text(platform.name, "SP_Platform.name")?,
            table,
            count_devices: required!(functions.get_device_count)?,
            create_device: required!(functions.create_device)?,
            executor: Executor::new(executor.filled()?)?,
            queues: OnceCell::new(),
        })
    }

    pub fn register(self: &Arc<Self>, registrar: &mut Registrar) {
        let platform = self.clone();
        registrar.devices(&self.device_type, move || {
            let queues = platform.queues.get_or_try_init(|| platform.open_all())?.iter();
            Ok(queues.map(|queue| Box::new(Adapted(queue.clone())) as Box<dyn Device>).collect())
        });
    }

    fn open_all(&self) -> Result<Vec<Arc<Queue>>> {
        let mut count = 0;
        TF_Status::check(|status| (self.count_devices)(self.table, &mut count, status))?;
        (0..count).map(|ordinal| self.open(ordinal).map(Arc::new)).collect()
    }

    fn open(&self, ordinal: i32) -> Result<Queue> {
        let device = Form::blank();
        let params = Form::new(|params: &mut SE_CreateDeviceParams| {
            (params.ordinal, params.device) = (ordinal, device.as_ptr());
        });
        TF_Status::check(|status| (self.create_device)(self.table, params, status))?;
        let SP_Device { device_vendor, hardware_name, .. } = device.filled()?;
        let label = format!("{} {} ({})", device_vendor.lossy(), hardware_name.lossy(), self.name);
        let description = Vec::from_iter(label.split_whitespace()).join(" ");
        Queue::new(self.executor, device, &self.device_type, ordinal, description)
    }
}

/// A device, as Tenon has them.
struct Adapted(Arc<Queue>);

impl Device for Adapted {
    fn description(&self) -> Result<String> {
        Ok(self.0.description.clone())
    }

    fn state(&self) -> Result<Object> {
        Ok(Object::new(self.0.clone()))
    }

    fn allocate(&self, size: usize) -> Result<Object> {
        Memory::allocate(&self.0, size).map(Object::new)
    }

    fn upload(&self, from: &[u8], to: &Object) -> Result<()> {
        self.0.upload(from, to.get()?)
    }

    fn download(&self, from: &Object, to: &mut [u8]) -> Result<()> {
        self.0.download(from.get()?, to)
    }

    fn copy(&self, from: &Object, to: &Object, size: usize) -> Result<()> {
        self.0.copy(from.get()?, to.get()?, size)
    }

    fn synchronize(&self) -> Result<()> {
        self.0.wait()
    }
}
