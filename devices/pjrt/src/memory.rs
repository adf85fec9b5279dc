//! Tenon's untyped device memory, on top of PJRT's typed buffers.
//!
//! Uploaded bytes wait on the host until a program reads them, which tells their type. Programs
//! take and return arrays of rank 1, so that one buffer serves a tensor under any shape.

use std::sync::{Arc, Mutex};

use tenon_abi::{Buffer, Object, Result, Tensor, ensure, status};

use crate::api::{Accelerator, DeviceBuffer};
use crate::lock;

pub struct Memory {
    size: usize,
    contents: Mutex<Contents>,
}

#[derive(Clone)]
enum Contents {
    Unwritten,
    Waiting(Buffer),
    OnDevice(Arc<DeviceBuffer>),
}

impl Memory {
    pub fn new(size: usize) -> Self {
        Self { size, contents: Mutex::new(Contents::Unwritten) }
    }

    /// A program's result, as a tensor.
    pub fn tensor(buffer: DeviceBuffer, shape: &[usize]) -> Result<Tensor> {
        let (dtype, size) = (buffer.dtype, buffer.size());
        let memory = Self { size, contents: Mutex::new(Contents::OnDevice(Arc::new(buffer))) };
        Tensor::from_buffer(dtype, shape, Buffer::on_device(Object::new(memory), size), 0)
    }

    /// The buffer that holds a tensor's elements.
    pub fn buffer(tensor: &Tensor, device: &Accelerator) -> Result<Arc<DeviceBuffer>> {
        let memory = tensor.device_memory();
        let memory: &Self =
            memory.ok_or_else(|| status!(Internal, "the tensor is not on a device"))?.get()?;
        let (dtype, len) = (tensor.dtype(), tensor.len());
        let mut contents = lock(&memory.contents);
        if let Contents::OnDevice(buffer) = &*contents
            && (buffer.dtype, buffer.len) == (dtype, len)
        {
            return Ok(buffer.clone());
        }
        let buffer = Arc::new(device.send(memory.on_host(&contents)?, dtype, len)?);
        if buffer.size() == memory.size {
            *contents = Contents::OnDevice(buffer.clone());
        }
        Ok(buffer)
    }

    /// Overwrites the first bytes. Queued programs go on reading the old ones.
    pub fn write(&self, from: &[u8]) -> Result<()> {
        self.require(from.len())?;
        let mut contents = lock(&self.contents);
        let mut memory = Buffer::zeroed(self.size)?;
        let (head, tail) = writable(&mut memory).split_at_mut(from.len());
        head.copy_from_slice(from);
        if !tail.is_empty() {
            tail.copy_from_slice(&self.on_host(&contents)?.bytes()[from.len()..]);
        }
        *contents = Contents::Waiting(memory);
        Ok(())
    }

    /// Fills `to` from the first bytes.
    pub fn read(&self, to: &mut [u8]) -> Result<()> {
        self.require(to.len())?;
        let contents = lock(&self.contents).clone();
        match contents {
            Contents::OnDevice(buffer) if to.len() == self.size => buffer.read(to)?,
            _ => to.copy_from_slice(&self.on_host(&contents)?.bytes()[..to.len()]),
        }
        Ok(())
    }

    fn require(&self, size: usize) -> Result<()> {
        ensure!(size <= self.size, "cannot copy {size} bytes with memory of {}", self.size);
        Ok(())
    }

    fn on_host(&self, contents: &Contents) -> Result<Buffer> {
        match contents {
            Contents::Unwritten => Buffer::zeroed(self.size),
            Contents::Waiting(memory) => Ok(memory.clone()),
            Contents::OnDevice(buffer) => {
                let mut memory = Buffer::zeroed(self.size)?;
                buffer.read(writable(&mut memory))?;
                Ok(memory)
            }
        }
    }
}

fn writable(fresh: &mut Buffer) -> &mut [u8] {
    fresh.bytes_mut().expect("nothing else holds a new buffer")
}
