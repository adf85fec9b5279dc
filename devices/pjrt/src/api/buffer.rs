//! Arrays in a device's memory.

use std::sync::Arc;

use tenon_abi::{Buffer, DType, Result, ensure};

use super::calls::{self, Handle};
use super::{Accelerator, Client, Event};
use crate::element::Element;

/// The library may read the host's bytes in place for as long as the buffer lives, as one for the
/// CPU does. Others copy them, and say when they are done.
const IMMUTABLE_ZERO_COPY: i32 = 2;

/// An array of rank 1 that never changes. It may not have been computed yet.
pub struct DeviceBuffer {
    pub(super) client: Arc<Client>,
    pub(super) handle: Handle,
    pub dtype: DType,
    pub len: usize,
}

impl Accelerator {
    /// Starts to send the first `len` elements in `memory` to the device.
    pub fn send(&self, memory: Buffer, dtype: DType, len: usize) -> Result<DeviceBuffer> {
        let (element, bytes) = (Element::of(dtype)?.number, memory.bytes());
        ensure!(len <= bytes.len() / dtype.size(), "the memory is too small for {dtype}[{len}]");
        let dims = [len as i64];
        let request = calls::ClientBufferFromHostBuffer {
            client: self.client.handle,
            data: bytes.as_ptr(),
            element,
            dims: dims[..].into(),
            semantics: IMMUTABLE_ZERO_COPY,
            device: self.handle,
            ..Default::default()
        };
        // SAFETY: the bytes are enough. Holding them keeps them alive and unwritten.
        let sent = unsafe { self.client.api.call(request) }?;
        let buffer = DeviceBuffer { client: self.client.clone(), handle: sent.buffer, dtype, len };
        Event::new(&self.client, sent.done_with_data).hold(memory)?;
        Ok(buffer)
    }
}

impl DeviceBuffer {
    pub fn size(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// Waits for the elements, and copies them to `to`, which must be of their size.
    pub fn read(&self, to: &mut [u8]) -> Result<()> {
        let size = self.size();
        ensure!(to.len() == size, "cannot read a buffer of {size} bytes into {}", to.len());
        if size == 0 {
            return Ok(());
        }
        let (buffer, to) = (self.handle, to.as_mut_ptr());
        let request = calls::BufferToHostBuffer { buffer, to, size, ..Default::default() };
        // SAFETY: `to` stays borrowed until the copy has ended.
        Event::new(&self.client, unsafe { self.client.api.call(request) }?.done).wait()
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the only owner. The library keeps what queued work still reads.
        let _ = unsafe { self.client.api.call(calls::BufferDestroy { buffer: self.handle }) };
    }
}
