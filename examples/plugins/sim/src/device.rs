//! The accelerator's memory and queue.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use tenon_abi::{Call, DType, Device, Host, Level, Object, Result, Status, Tensor, bail, status};

/// Runs jobs in order, on a thread of its own.
#[derive(Clone)]
struct Queue(Sender<Box<dyn FnOnce() + Send>>);

impl Queue {
    fn submit(&self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        self.0.send(Box::new(job)).map_err(stopped)
    }

    fn wait(&self) -> Result<()> {
        let (done, wait) = mpsc::channel();
        self.submit(move || _ = done.send(()))?;
        wait.recv().map_err(stopped)
    }
}

fn stopped<E>(_: E) -> Status {
    status!(Internal, "the accelerator has stopped")
}

/// One allocation. Queued jobs share it, so it outlives the host's handle if it must.
struct Memory {
    bytes: Mutex<Vec<u8>>,
    free: Arc<AtomicUsize>,
}

impl Memory {
    fn of(handle: &Object) -> Result<Arc<Self>> {
        handle.get().cloned()
    }

    fn of_tensor(tensor: &Tensor) -> Result<Arc<Self>> {
        Self::of(tensor.device_memory().ok_or_else(|| status!(Internal, "not on the device"))?)
    }

    fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.bytes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn floats(&self) -> Vec<f32> {
        let float = |bytes: &[u8]| f32::from_ne_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        self.bytes().chunks_exact(4).map(float).collect()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.free.fetch_add(self.bytes().len(), SeqCst);
    }
}

pub struct Sim {
    queue: Queue,
    capacity: usize,
    free: Arc<AtomicUsize>,
    host: Arc<dyn Host>,
}

impl Sim {
    pub fn open(capacity: usize, host: Arc<dyn Host>) -> Result<Self> {
        let (sender, jobs) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        thread::Builder::new().spawn(move || jobs.into_iter().for_each(|job| job()))?;
        Ok(Self { queue: Queue(sender), capacity, free: Arc::new(capacity.into()), host })
    }

    fn reserve(&self, size: usize) -> bool {
        self.free.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(size)).is_ok()
    }
}

impl Device for Sim {
    fn description(&self) -> Result<String> {
        Ok(format!("a simulated accelerator with {} MiB", self.capacity >> 20))
    }

    fn state(&self) -> Result<Object> {
        Ok(Object::new(self.queue.clone()))
    }

    fn allocate(&self, size: usize) -> Result<Object> {
        if !self.reserve(size) {
            // Queued jobs may hold memory that the host has already dropped.
            self.queue.wait()?;
            if !self.reserve(size) {
                bail!(ResourceExhausted, "no room for {size} bytes: raise sim.megabytes");
            }
        }
        let memory = Memory { bytes: Mutex::new(vec![0; size]), free: self.free.clone() };
        Ok(Object::new(Arc::new(memory)))
    }

    fn upload(&self, from: &[u8], to: &Object) -> Result<()> {
        self.host.log(Level::Debug, &format!("sim uploads {} bytes", from.len()));
        // `from` is only borrowed, so the job needs its own copy.
        let (staged, to) = (from.to_vec(), Memory::of(to)?);
        self.queue.submit(move || to.bytes()[..staged.len()].copy_from_slice(&staged))
    }

    fn download(&self, from: &Object, to: &mut [u8]) -> Result<()> {
        self.host.log(Level::Debug, &format!("sim downloads {} bytes", to.len()));
        self.queue.wait()?;
        to.copy_from_slice(&Memory::of(from)?.bytes()[..to.len()]);
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        self.queue.wait()
    }
}

/// Allocates a kernel's output, and queues the job that gives its element `i` the value
/// `element(inputs, i)`. Shapes must have been checked: by then the kernel has returned.
pub fn launch<const N: usize>(
    call: &mut Call,
    inputs: [&Tensor; N],
    shape: &[usize],
    element: impl Fn(&[Vec<f32>; N], usize) -> f32 + Send + 'static,
) -> Result<()> {
    let output = call.allocate(DType::F32, shape)?;
    let (target, len) = (Memory::of_tensor(&output)?, output.len());
    let sources = inputs.into_iter().map(Memory::of_tensor).collect::<Result<Vec<_>>>()?;
    call.device_state().get::<Queue>()?.submit(move || {
        let inputs = std::array::from_fn(|index| sources[index].floats());
        for (index, bytes) in target.bytes().chunks_exact_mut(4).take(len).enumerate() {
            bytes.copy_from_slice(&element(&inputs, index).to_ne_bytes());
        }
    })?;
    call.set_output(0, output)
}
