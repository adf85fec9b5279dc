//! A PJRT device as one of Tenon's.

use std::path::Path;
use std::sync::Arc;

use tenon_abi::{Compiler, Device, Host, Object, Result};

use crate::compiler::XlaCompiler;
use crate::memory::Memory;
use crate::queue::Queue;
use crate::{api, setting};

struct XlaDevice(Arc<Queue>);

/// Loads a library, and opens its devices.
pub fn open(path: &Path, host: &dyn Host) -> Result<Vec<Box<dyn Device>>> {
    let options: String = setting(host, "options")?;
    let accelerators = api::open(path, &options)?;
    let device =
        |accelerator| -> Box<dyn Device> { Box::new(XlaDevice(Arc::new(Queue::new(accelerator)))) };
    Ok(accelerators.into_iter().map(device).collect())
}

impl Device for XlaDevice {
    fn description(&self) -> Result<String> {
        Ok(self.0.accelerator.description())
    }

    fn allocate(&self, size: usize) -> Result<Object> {
        Ok(Object::new(Memory::new(size)))
    }

    fn upload(&self, from: &[u8], to: &Object) -> Result<()> {
        to.get::<Memory>()?.write(from)
    }

    fn download(&self, from: &Object, to: &mut [u8]) -> Result<()> {
        from.get::<Memory>()?.read(to)
    }

    fn synchronize(&self) -> Result<()> {
        self.0.drain()
    }

    fn compiler(&self) -> Result<Option<Box<dyn Compiler>>> {
        Ok(Some(Box::new(XlaCompiler(self.0.clone()))))
    }
}
