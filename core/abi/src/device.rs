//! Devices: memory, copies and a queue.

use crate::{Compiler, Object, Result};

/// The type of the device that runs whatever no other does.
pub const CPU: &str = "CPU";

/// The device type of a kernel that never reads its first input's elements, such as `Reshape` or
/// `Shape`. It runs wherever that input already is.
pub const ANY_DEVICE: &str = "*";

interface! {
    /// Finds the devices of one type. A closure `|| -> Result<Vec<Box<dyn Device>>>` is one.
    pub trait Platform: Send + Sync {
        /// Opens the devices. The host calls this only when it needs them, and keeps them.
        fn devices(&self) -> Result<Vec<Box<dyn Device>>>;
    }
}

impl<F: Fn() -> Result<Vec<Box<dyn Device>>> + Send + Sync> Platform for F {
    fn devices(&self) -> Result<Vec<Box<dyn Device>>> {
        self()
    }
}

interface! {
    /// Something that runs kernels.
    ///
    /// Kernels and copies may only queue their work, but it must take effect in the order of the
    /// calls. Memory is an [`Object`] of the device's choosing, which frees it when dropped; the
    /// host may drop it while queued work still uses it. All the calls of one run, up to its
    /// [`synchronize`](Self::synchronize), come from one thread.
    pub trait Device: Send + Sync {
        /// One line on what it is, such as the model of the hardware.
        fn description(&self) -> Result<String>;

        /// Whether its kernels work on host memory. If so, the host allocates for them, and calls
        /// none of the methods on memory.
        fn uses_host_memory(&self) -> Result<bool> {
            Ok(false)
        }

        /// What its kernels get from [`Context::device_state`](crate::Context::device_state),
        /// such as its queue.
        fn state(&self) -> Result<Object> {
            Ok(Object::default())
        }

        /// Allocates `size` bytes, which may be none. Running out is
        /// [`Code::ResourceExhausted`](crate::Code::ResourceExhausted).
        fn allocate(&self, size: usize) -> Result<Object> {
            bail!(Unimplemented, "the device cannot allocate memory")
        }

        /// Copies `from` to the start of `to`.
        fn upload(&self, from: &[u8], to: &Object) -> Result<()> {
            bail!(Unimplemented, "the device cannot copy from the host")
        }

        /// Waits for queued work, and fills `to` from the start of `from`.
        fn download(&self, from: &Object, to: &mut [u8]) -> Result<()> {
            bail!(Unimplemented, "the device cannot copy to the host")
        }

        /// Copies `size` bytes into this device from it or from another of its platform. Without
        /// this, the host downloads and uploads.
        fn copy(&self, from: &Object, to: &Object, size: usize) -> Result<()> {
            bail!(Unimplemented, "the device cannot copy between buffers")
        }

        /// Waits for queued work, and reports its failure. The host calls this to end each run.
        fn synchronize(&self) -> Result<()> {
            Ok(())
        }

        /// Says that a [`download`](Self::download) of `size` bytes follows before anything
        /// writes them, so that the device can fetch several results with one wait.
        fn prefetch(&self, from: &Object, size: usize) -> Result<()> {
            Ok(())
        }

        /// What compiles for it, if it runs whole subgraphs.
        fn compiler(&self) -> Result<Option<Box<dyn Compiler>>> {
            Ok(None)
        }
    }
}
