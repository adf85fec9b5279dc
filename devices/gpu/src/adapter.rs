//! Finds the adapters, and presents each to the host as a device.

use std::sync::{Arc, OnceLock};

use tenon_abi::{Context, Device, Host, Level, Object, Result, bail, status};
use wgpu::DeviceType;

use crate::driver::Driver;
use crate::launch::Pipelines;
use crate::memory::{Memory, Pool};
use crate::queue::Queue;

/// An adapter in use, with all that its kernels share.
pub struct Gpu {
    pub driver: Arc<Driver>,
    pub pipelines: Pipelines,
    pub pool: Arc<Pool>,
    pub queue: Queue,
}

impl Gpu {
    /// The GPU that a kernel runs on.
    pub fn of(context: &dyn Context) -> Result<&Self> {
        context.device_state().get::<Adapter>()?.gpu()
    }

    fn open(adapter: &wgpu::Adapter, host: &dyn Host) -> Result<Self> {
        let limit = |name: &str, unit: u64| -> Result<u64> {
            let value = host.setting(name)?;
            match value.get::<usize>() {
                Some(0) => Ok(u64::MAX),
                Some(count) => Ok(unit.saturating_mul(count as u64)),
                None => bail!(InvalidArgument, "{name} cannot be {value:?}"),
            }
        };
        let driver = Driver::open(adapter, limit("gpu.binding_kilobytes", 1 << 10)?)?;
        let pool = Pool::for_tensors(&driver, limit("gpu.megabytes", 1 << 20)?);
        Ok(Self { queue: Queue::new(&driver)?, pipelines: Pipelines::default(), pool, driver })
    }
}

/// The adapters of the best one's API, since one card shows up under each API that drives it.
pub fn find(host: &Arc<dyn Host>) -> Result<Vec<Box<dyn Device>>> {
    let mut options = wgpu::InstanceDescriptor::new_without_display_handle();
    options.flags = wgpu::InstanceFlags::empty();
    let options = options.with_env();
    let backends = options.backends;
    let mut adapters =
        pollster::block_on(wgpu::Instance::new(options).enumerate_adapters(backends));
    adapters.sort_by_key(|adapter| kind(adapter).0);
    let Some(backend) = adapters.first().map(|best| best.get_info().backend) else {
        bail!(
            Unavailable,
            "no GPU adapter was found: install a Vulkan, Metal or DirectX 12 driver, or run on \
             the CPU"
        );
    };
    adapters.retain(|adapter| adapter.get_info().backend == backend);
    let present = |adapter| Adapter { adapter, host: host.clone(), gpu: Arc::default() };
    Ok(adapters.into_iter().map(|adapter| Box::new(present(adapter)) as _).collect())
}

/// An adapter's place in the order of devices, and what to call it.
fn kind(adapter: &wgpu::Adapter) -> (u8, &'static str) {
    match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => (0, "a discrete GPU"),
        DeviceType::IntegratedGpu => (1, "an integrated GPU"),
        DeviceType::VirtualGpu => (2, "a virtual GPU"),
        DeviceType::Other => (3, "an adapter of unknown kind"),
        DeviceType::Cpu => (4, "a software adapter that runs on the CPU"),
    }
}

#[derive(Clone)]
struct Adapter {
    adapter: wgpu::Adapter,
    host: Arc<dyn Host>,
    /// Opened at first use, so that listing devices wakes none of them.
    gpu: Arc<OnceLock<Result<Gpu>>>,
}

impl Adapter {
    fn gpu(&self) -> Result<&Gpu> {
        let gpu = self.gpu.get_or_init(|| Gpu::open(&self.adapter, &*self.host));
        gpu.as_ref().map_err(Clone::clone)
    }

    /// The memory behind a handle, which must be this device's and hold `size` bytes.
    fn memory<'a>(&self, handle: &'a Object, size: usize) -> Result<&'a Memory> {
        let memory: &Memory = handle.get()?;
        if !memory.is_from(&self.gpu()?.pool) {
            bail!(Unimplemented, "the memory is another GPU's");
        }
        let overrun = || status!(OutOfRange, "cannot copy {size} of {} bytes", memory.len());
        Some(memory).filter(|memory| size <= memory.len()).ok_or_else(overrun)
    }
}

impl Device for Adapter {
    fn description(&self) -> Result<String> {
        let info = self.adapter.get_info();
        Ok(format!("{} through {:?}, {}", info.name, info.backend, kind(&self.adapter).1))
    }

    fn state(&self) -> Result<Object> {
        Ok(Object::new(self.clone()))
    }

    fn allocate(&self, size: usize) -> Result<Object> {
        let Gpu { pool, queue, .. } = self.gpu()?;
        let memory = pool.take(size).or_else(|_| {
            // The driver gets idle buffers back only when no queued work uses them.
            pool.clear();
            queue.drain()?;
            pool.take(size)
        });
        Ok(Object::new(memory?))
    }

    fn upload(&self, from: &[u8], to: &Object) -> Result<()> {
        self.gpu()?.queue.upload(from, self.memory(to, from.len())?)
    }

    fn download(&self, from: &Object, to: &mut [u8]) -> Result<()> {
        self.gpu()?.queue.download(self.memory(from, to.len())?, to)
    }

    fn copy(&self, from: &Object, to: &Object, size: usize) -> Result<()> {
        self.gpu()?.queue.copy(self.memory(from, size)?, self.memory(to, size)?, size)
    }

    fn synchronize(&self) -> Result<()> {
        let Some(Ok(gpu)) = self.gpu.get() else { return Ok(()) };
        let outcome = gpu.queue.finish();
        gpu.pool.end_run();
        self.host.log(Level::Debug, &gpu.driver.tally.take());
        outcome
    }

    fn prefetch(&self, from: &Object, size: usize) -> Result<()> {
        self.gpu()?.queue.prefetch(self.memory(from, size)?, size)
    }
}

#[cfg(test)]
mod tests {
    use tenon_abi::Code;
    use tenon_runtime::Runtime;

    use super::*;

    /// Only the plugin itself can reach the driver to have it lose a device.
    #[test]
    fn a_lost_device_is_an_error_from_then_on() -> Result<()> {
        let runtime = Runtime::new()?;
        let device = find(&runtime.host().into())?.remove(0);
        let memory = device.allocate(8)?;
        device.upload(&[1; 8], &memory)?;
        device.state()?.get::<Adapter>()?.gpu()?.driver.device.destroy();

        let download = device.download(&memory, &mut [0; 8]);
        let allocation = device.allocate(1 << 20).map(drop);
        for outcome in [download, allocation, device.upload(&[1; 8], &memory), device.synchronize()]
        {
            let error = outcome.expect_err("the device is gone");
            assert_eq!(error.code(), Code::Unavailable, "{error}");
            assert!(error.message().contains("the GPU was lost"), "{error}");
        }
        Ok(())
    }
}
