//! What the host offers to plugins.

use abi_stable::StableAbi;

use crate::{
    Attr, Compiler, DType, FileSystem, Function, Kernel, KernelDef, Node, Object, Result, Tensor,
    TensorInfo,
};

/// How much a log message matters.
#[repr(u8)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// For those who look for a fault.
    Debug,
    /// Worth knowing.
    Info,
    /// The user should see it.
    Warning,
}

cross_unchanged!(Level);

interface! {
    /// What any plugin can ask of the host, for as long as it likes.
    pub trait Host: Send + Sync {
        /// Writes to the host's log.
        fn log(&self, level: Level, message: &str) -> ();

        /// The present value of a setting, by its full name, such as `cpu.isa`.
        fn setting(&self, name: &str) -> Result<Attr>;

        /// Every registered filesystem as one, which goes by each URI's scheme.
        fn files(&self) -> Result<Box<dyn FileSystem>>;

        /// The names of the registered ops.
        fn ops(&self) -> Result<Vec<String>>;

        /// An op's definition, as a serialized `OpDef` of TensorFlow's.
        fn op_def(&self, name: &str) -> Result<Vec<u8>>;

        /// Which nodes each registered kernel is for.
        fn kernels(&self) -> Result<Vec<KernelDef>>;

        /// Runs an op's shape function. Only the node's op and attributes matter, and a graph's
        /// symbols mean nothing here.
        fn infer(&self, node: &Node, inputs: &[TensorInfo]) -> Result<Vec<TensorInfo>>;

        /// Runs one op on the CPU, now, outside any session. It may touch any file.
        fn evaluate(&self, node: &Node, inputs: &[Tensor]) -> Result<Vec<Tensor>>;

        /// Logs a warning, unless any plugin has given the same one before.
        fn warn_once(&self, message: &str) -> () {
            self.log(Level::Warning, message)
        }
    }
}

interface! {
    /// What a kernel can ask of the host, on the device and in the session that it runs in.
    pub trait Context: Send + Sync {
        /// The host.
        fn host(&self) -> Box<dyn Host>;

        /// A tensor on the kernel's device, for an output or for scratch. Numbers hold whatever
        /// the memory last did; other elements are false or empty.
        fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Tensor>;

        /// As [`allocate`](Self::allocate), but in host memory whatever the device.
        fn allocate_host(&self, dtype: DType, shape: &[usize]) -> Result<Tensor>;

        /// How many threads [`run_tasks`](Self::run_tasks) may use.
        fn threads(&self) -> usize;

        /// Runs `task` for each index below `count` on the host's pool, and waits. Each thread
        /// starts on the same contiguous share in every call, and then helps the others.
        fn run_tasks(&self, count: usize, task: &dyn Task) -> Result<()>;

        /// The [`state`](crate::Device::state) of the kernel's device.
        fn device_state(&self) -> &Object;

        /// A host tensor's copy on the kernel's device.
        fn upload(&self, tensor: &Tensor) -> Result<Tensor>;

        /// A device tensor's copy in host memory. This waits for the device.
        fn download(&self, tensor: &Tensor) -> Result<Tensor>;

        /// The value of the variable behind a handle, in host memory. It is an error, with
        /// [`Code::FailedPrecondition`](crate::Code::FailedPrecondition), if it has none yet.
        fn read_variable(&self, handle: &Tensor) -> Result<Tensor>;

        /// Changes a variable while no one else can. See
        /// [`update_variable`](trait.Context.html#method.update_variable).
        fn apply_update(&self, handle: &Tensor, update: &mut dyn Update) -> Result<()>;

        /// The session's resource with this name. `fresh` becomes it if there is none yet.
        fn resource(&self, name: &str, fresh: Object) -> Object;

        /// The files that this session's graphs may touch.
        fn files(&self) -> Box<dyn FileSystem>;

        /// A function that a node's attribute names.
        fn function(&self, name: &str) -> Result<Function> {
            bail!(NotFound, "there is no function {name:?} here")
        }

        /// A kernel that runs a function on the CPU, node by node, on tensors in host memory.
        fn prepare_function(&self, function: Function) -> Result<Box<dyn Kernel>> {
            bail!(Unimplemented, "functions cannot run here")
        }

        /// The [`compiler`](crate::Device::compiler) of the kernel's device.
        fn compiler(&self) -> Result<Option<Box<dyn Compiler>>> {
            Ok(None)
        }

        /// Whether the user lets work go to the CPU when its device cannot do it.
        fn may_fall_back(&self) -> bool {
            true
        }

        /// Fails if `size` more bytes, which the kernel is about to allocate by itself, would pass
        /// the user's limit on memory. Ask wherever an input's value or shape sets the size.
        fn check_room(&self, size: usize) -> Result<()> {
            Ok(())
        }
    }
}

interface! {
    /// The body of a parallel loop.
    pub trait Task: Sync {
        /// Runs one iteration. No two that run at once have the same `worker`, which is below
        /// [`Context::threads`].
        fn run(&self, index: usize, worker: usize) -> Result<()>;
    }
}

impl<F: Fn(usize, usize) -> Result<()> + Sync + ?Sized> Task for &F {
    #[inline]
    fn run(&self, index: usize, worker: usize) -> Result<()> {
        self(index, worker)
    }
}

interface! {
    /// A change to a variable.
    pub trait Update {
        /// Changes the value, which is [`Tensor::default`] if the variable has none yet.
        fn apply(&mut self, value: &mut Tensor) -> Result<()>;
    }
}

impl<F: FnMut(&mut Tensor) -> Result<()>> Update for F {
    fn apply(&mut self, value: &mut Tensor) -> Result<()> {
        self(value)
    }
}

impl dyn Context + '_ {
    /// Zeros or empty strings, from [`allocate_host`](Context::allocate_host).
    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let mut tensor = self.allocate_host(dtype, shape)?;
        if dtype.is_plain() {
            self.parallel_chunks(tensor.bytes_mut()?, 256 << 10, |_, bytes| {
                bytes.fill(0);
                Ok(())
            })?;
        }
        Ok(tensor)
    }

    /// An empty vector with room for `len` items, if [there is room](Context::check_room).
    pub fn vec_for<T>(&self, len: usize) -> Result<Vec<T>> {
        /// Asking about each of a million short strings would cost more than making them.
        const TRIFLING: usize = 1 << 16;
        let size = len.saturating_mul(size_of::<T>());
        if size > TRIFLING {
            self.check_room(size)?;
        }
        let mut items = Vec::new();
        if items.try_reserve_exact(len).is_err() {
            bail!(ResourceExhausted, "{len} elements are too large to allocate");
        }
        Ok(items)
    }

    /// Runs `body(index, worker)` for each index below `count`; see [`Context::run_tasks`].
    #[inline]
    pub fn parallel_for(&self, count: usize, body: impl Fn(usize, usize) + Sync) -> Result<()> {
        if count <= 1 {
            (0..count).for_each(|index| body(index, 0));
            return Ok(());
        }
        let task = |index, worker| {
            body(index, worker);
            Ok(())
        };
        self.run_tasks(count, &&task)
    }

    /// Runs `body(start, chunk)` in parallel over `items`, cut into chunks of `chunk_len`.
    pub fn parallel_chunks<T: Send>(
        &self,
        items: &mut [T],
        chunk_len: usize,
        body: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        struct Shared<T>(*mut T);
        // SAFETY: threads only make disjoint slices from it, and `T` is `Send`.
        unsafe impl<T: Send> Sync for Shared<T> {}

        let (len, chunk_len) = (items.len(), chunk_len.max(1));
        if len <= chunk_len {
            return if len == 0 { Ok(()) } else { body(0, items) };
        }
        let shared = &Shared(items.as_mut_ptr());
        let task = |index: usize, _| {
            let start = index * chunk_len;
            // SAFETY: the host runs each index below the count once, so that chunks are disjoint
            // and in bounds, and it returns only when all have finished.
            let chunk = unsafe {
                std::slice::from_raw_parts_mut(shared.0.add(start), chunk_len.min(len - start))
            };
            body(start, chunk)
        };
        self.run_tasks(len.div_ceil(chunk_len), &&task)
    }

    /// Changes a variable while no one else can; see [`Update::apply`]. Its type must stay.
    pub fn update_variable(
        &self,
        handle: &Tensor,
        mut update: impl FnMut(&mut Tensor) -> Result<()>,
    ) -> Result<()> {
        self.apply_update(handle, &mut update)
    }
}
