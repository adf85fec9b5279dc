//! A host for one kernel, which watches what the kernel does to memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tenon_abi::{
    Buffer, Context, DType, Device, Entry, FileSystem, Host, Object, Reader, Recycler, Result,
    Stat, Task, Tensor, Update, bail, ensure,
};
use tenon_runtime::Runtime;

/// The guard bytes behind every allocation, and in host memory in front of it too.
const GUARD: usize = 256;
/// Random sizes must not fill the machine's memory.
const LARGEST: usize = 1 << 22;

pub struct Bench<'a> {
    runtime: &'a Runtime,
    /// Absent for a device that works on host memory.
    device: Option<&'a dyn Device>,
    state: Object,
    threads: usize,
    guards: Arc<Guards>,
    on_device: Mutex<Vec<(Object, usize)>>,
    resources: Mutex<HashMap<String, Object>>,
}

/// Looks at each host buffer as its last user lets go, so that until then it stays unique.
struct Guards {
    /// What fresh memory holds, guards and all.
    filler: u8,
    broken: AtomicBool,
}

impl Guards {
    fn inspect(&self, guard: &[u8]) {
        self.broken.fetch_or(guard != [self.filler; GUARD], Relaxed);
    }
}

impl Recycler for Guards {
    fn recycle(&self, buffer: Buffer) {
        self.inspect(&buffer.bytes()[..GUARD]);
        self.inspect(&buffer.bytes()[buffer.len() - GUARD..]);
        buffer.discard();
    }
}

/// What a variable's handle holds here.
pub struct Variable(pub Mutex<Tensor>);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Bench<'a> {
    pub fn new(
        runtime: &'a Runtime,
        device: &'a dyn Device,
        threads: usize,
        filler: u8,
    ) -> Result<Self> {
        Ok(Self {
            runtime,
            device: (!device.uses_host_memory()?).then_some(device),
            state: device.state()?,
            threads,
            guards: Arc::new(Guards { filler, broken: false.into() }),
            on_device: Mutex::default(),
            resources: Mutex::default(),
        })
    }

    pub fn has_own_memory(&self) -> bool {
        self.device.is_some()
    }

    /// Looks at every guard. The tensors that it allocated must have been dropped.
    pub fn finish(self) -> Result<()> {
        if let Some(device) = self.device {
            for (memory, size) in lock(&self.on_device).iter() {
                let mut bytes = vec![0; size + GUARD];
                device.download(memory, &mut bytes)?;
                self.guards.inspect(&bytes[*size..]);
            }
        }
        ensure!(!self.guards.broken.load(Relaxed), "it wrote outside a tensor, into guard bytes");
        Ok(())
    }
}

fn size_of(dtype: DType, shape: &[usize]) -> Result<usize> {
    match Tensor::size_of(dtype, shape)? {
        size if size <= LARGEST => Ok(size),
        _ => bail!(ResourceExhausted, "{dtype}{shape:?} is too large for a check"),
    }
}

impl Context for Bench<'_> {
    fn host(&self) -> Box<dyn Host> {
        self.runtime.host()
    }

    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let Some(device) = self.device.filter(|_| dtype.is_plain()) else {
            return self.allocate_host(dtype, shape);
        };
        let size = size_of(dtype, shape)?;
        let memory = device.allocate(size + GUARD)?;
        let mut bytes = vec![self.guards.filler; size + GUARD];
        if dtype == DType::BOOL {
            bytes[..size].fill(0);
        }
        device.upload(&bytes, &memory)?;
        lock(&self.on_device).push((memory.clone(), size));
        Tensor::from_buffer(dtype, shape, Buffer::on_device(memory, size), 0)
    }

    fn allocate_host(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let size = size_of(dtype, shape)?;
        if !dtype.is_plain() {
            return Tensor::zeros(dtype, shape);
        }
        let guards: Weak<Guards> = Arc::downgrade(&self.guards);
        let mut buffer = Buffer::recyclable(GUARD + size + GUARD, guards)?;
        let bytes = buffer.bytes_mut().unwrap_or_default();
        bytes.fill(self.guards.filler);
        if dtype == DType::BOOL {
            bytes[GUARD..][..size].fill(0);
        }
        Tensor::from_buffer(dtype, shape, buffer, GUARD)
    }

    fn threads(&self) -> usize {
        self.threads
    }

    /// Backwards, which is as good an order as any and not the one that a kernel may assume.
    fn run_tasks(&self, count: usize, task: &dyn Task) -> Result<()> {
        (0..count).rev().try_for_each(|index| task.run(index, index % self.threads))
    }

    fn device_state(&self) -> &Object {
        &self.state
    }

    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        if !tensor.dtype().is_plain() {
            return Ok(tensor.clone());
        }
        let mut copy = self.allocate(tensor.dtype(), tensor.shape())?;
        match self.device.zip(copy.device_memory()) {
            Some((device, memory)) => device.upload(tensor.bytes()?, memory)?,
            None => copy.bytes_mut()?.copy_from_slice(tensor.bytes()?),
        }
        Ok(copy)
    }

    /// Always a copy, outside any guarded buffer.
    fn download(&self, tensor: &Tensor) -> Result<Tensor> {
        if !tensor.dtype().is_plain() {
            return Ok(tensor.clone());
        }
        let mut copy = Tensor::zeros(tensor.dtype(), tensor.shape())?;
        match self.device.zip(tensor.device_memory()) {
            Some((device, memory)) => device.download(memory, copy.bytes_mut()?)?,
            None => copy.bytes_mut()?.copy_from_slice(tensor.bytes()?),
        }
        Ok(copy)
    }

    fn read_variable(&self, handle: &Tensor) -> Result<Tensor> {
        Ok(lock(&handle.item::<Object>()?.get::<Variable>()?.0).clone())
    }

    fn apply_update(&self, handle: &Tensor, update: &mut dyn Update) -> Result<()> {
        update.apply(&mut lock(&handle.item::<Object>()?.get::<Variable>()?.0))
    }

    fn resource(&self, name: &str, fresh: Object) -> Object {
        lock(&self.resources).entry(name.to_owned()).or_insert(fresh).clone()
    }

    fn files(&self) -> Box<dyn FileSystem> {
        Box::new(NoFiles)
    }
}

/// Random strings must not name real files.
struct NoFiles;

fn denied<T>(uri: &str) -> Result<T> {
    bail!(PermissionDenied, "{uri}: a kernel under check has no files")
}

impl FileSystem for NoFiles {
    fn open(&self, uri: &str) -> Result<Box<dyn Reader>> {
        denied(uri)
    }

    fn stat(&self, uri: &str) -> Result<Stat> {
        denied(uri)
    }

    fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        denied(uri)
    }
}
