//! The host's side of the contract: what plugins and their kernels can ask for.

use std::sync::{Arc, Weak};

use tenon_abi::{
    Attr, Context, DType, FileSystem, Host, Level, Object, Result, Task, Tensor, Update, status,
};

use crate::Runtime;
use crate::devices::OpenDevice;

use crate::memory::BufferPool;
use crate::runtime::Shared;
use crate::shared_files::SharedFiles;
use crate::variables::{State, Variable};

/// Weak, because the runtime owns the plugins that keep one.
pub struct HostHandle(pub Weak<Shared>);

impl HostHandle {
    fn runtime(&self) -> Result<Arc<Shared>> {
        self.0.upgrade().ok_or_else(|| status!(Cancelled, "the runtime has shut down"))
    }
}

impl Host for HostHandle {
    fn log(&self, level: Level, message: &str) {
        match level {
            Level::Debug => tracing::debug!("{message}"),
            Level::Info => tracing::info!("{message}"),
            Level::Warning => tracing::warn!("{message}"),
        }
    }

    fn setting(&self, name: &str) -> Result<Attr> {
        self.runtime()?.settings.get(name)
    }

    fn files(&self) -> Result<Box<dyn FileSystem>> {
        Ok(Box::new(SharedFiles(self.runtime()?.files.clone())))
    }
}

/// One device, as the kernels of one session see it.
pub struct KernelContext {
    pub runtime: Runtime,
    pub state: Arc<State>,
    pub device: Arc<OpenDevice>,
    /// Absent while kernels are prepared: what they allocate then, they keep.
    pub pool: Option<Arc<BufferPool>>,
}

impl Context for KernelContext {
    fn host(&self) -> Box<dyn Host> {
        self.runtime.host()
    }

    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        if self.device.uses_host_memory || !dtype.is_plain() {
            self.allocate_host(dtype, shape)
        } else {
            self.device.allocate(dtype, shape)
        }
    }

    fn allocate_host(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        match &self.pool {
            Some(pool) => pool.allocate(dtype, shape),
            None => Tensor::zeros(dtype, shape),
        }
    }

    fn threads(&self) -> usize {
        self.runtime.threads()
    }

    fn run_tasks(&self, count: usize, task: &dyn Task) -> Result<()> {
        self.runtime.0.pool.run(count, task)
    }

    fn device_state(&self) -> &Object {
        &self.device.state
    }

    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        if self.device.uses_host_memory { Ok(tensor.clone()) } else { self.device.upload(tensor) }
    }

    fn download(&self, tensor: &Tensor) -> Result<Tensor> {
        if tensor.device_memory().is_none() {
            return Ok(tensor.clone());
        }
        self.device.download(tensor, self.allocate_host(tensor.dtype(), tensor.shape())?)
    }

    fn read_variable(&self, handle: &Tensor) -> Result<Tensor> {
        Variable::behind(handle)?.read()
    }

    fn apply_update(&self, handle: &Tensor, update: &mut dyn Update) -> Result<()> {
        Variable::behind(handle)?.update(update)
    }

    fn resource(&self, name: &str, fresh: Object) -> Object {
        self.state.resources.entry(name.to_owned()).or_insert(fresh).clone()
    }

    fn files(&self) -> Box<dyn FileSystem> {
        Box::new(SharedFiles(self.state.files.clone()))
    }
}
