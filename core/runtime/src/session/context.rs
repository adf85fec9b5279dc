//! What kernels can ask of the host.

use std::sync::Arc;

use tenon_abi::{
    Compiler, Context, DType, FileSystem, Function, Host, Kernel, Object, Result, Task, Tensor,
    Update,
};

use super::{Session, WeakSession};
use crate::devices::OpenDevice;
use crate::files::SharedFiles;
use crate::memory::BufferPool;
use crate::state::State;
use crate::threads::ThreadPool;
use crate::variables::Variable;
use crate::{Options, Runtime};

/// One device, as the kernels of one session see it.
#[derive(Clone)]
pub struct KernelContext {
    pub runtime: Runtime,
    pub state: Arc<State>,
    pub device: Arc<OpenDevice>,
    /// Absent while kernels are prepared: what they allocate then, they keep.
    pub pool: Option<Arc<BufferPool>>,
    pub session: WeakSession,
    pub fallback: bool,
}

impl KernelContext {
    /// A context with no pool.
    pub fn new(session: &Session, options: &Options, device: Arc<OpenDevice>) -> Self {
        let (runtime, state) = (session.runtime().clone(), session.state().clone());
        let (session, fallback) = (session.downgrade(), options.fallback);
        Self { runtime, state, device, pool: None, session, fallback }
    }

    fn thread_pool(&self) -> &ThreadPool {
        self.state.pool.as_ref().unwrap_or(&self.runtime.0.pool)
    }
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
            None => self.state.budget.zeros(dtype, shape),
        }
    }

    fn check_room(&self, size: usize) -> Result<()> {
        self.state.budget.check_room(size)
    }

    fn threads(&self) -> usize {
        self.thread_pool().threads()
    }

    fn run_tasks(&self, count: usize, task: &dyn Task) -> Result<()> {
        self.thread_pool().run(count, task)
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

    fn function(&self, name: &str) -> Result<Function> {
        Ok(Function::clone(&*self.session.upgrade()?.function(name)?))
    }

    fn prepare_function(&self, function: Function) -> Result<Box<dyn Kernel>> {
        self.session.upgrade()?.kernel_for(function)
    }

    fn compiler(&self) -> Result<Option<Box<dyn Compiler>>> {
        self.device.device.compiler()
    }

    fn may_fall_back(&self) -> bool {
        self.fallback
    }
}
