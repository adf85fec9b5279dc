//! One device and its one stream, on which kernels and copies take effect in order.

use std::ffi::CString;
use std::sync::Mutex;

use tenon_abi::{Result, bail};
use tenon_c_types::{LOCAL_TASK, TF_Status, c_string};

use super::memory::{Idle, Memory};
use super::tables::*;
use crate::table::{Handle, required};

/// The callbacks that Tenon makes. A plugin may leave the others null.
#[derive(Clone, Copy)]
pub struct Executor {
    pub allocate: Allocate,
    pub deallocate: Deallocate,
    create_stream: Create,
    stream_status: Query,
    download: Memcpy<u8, SP_DeviceMemoryBase>,
    upload: Memcpy<SP_DeviceMemoryBase, u8>,
    copy: Memcpy<SP_DeviceMemoryBase, SP_DeviceMemoryBase>,
    waiting: Waiting,
}

#[derive(Clone, Copy)]
enum Waiting {
    ForStream(Query),
    ForEvent { create: Create, record: Record, wait: Query, destroy: Destroy },
}

impl Executor {
    pub fn new(table: SP_StreamExecutor) -> Result<Self> {
        Ok(Self {
            allocate: required!(table.allocate)?,
            deallocate: required!(table.deallocate)?,
            create_stream: required!(table.create_stream)?,
            stream_status: required!(table.get_stream_status)?,
            download: required!(table.memcpy_dtoh)?,
            upload: required!(table.memcpy_htod)?,
            copy: required!(table.memcpy_dtod)?,
            waiting: match table.block_host_until_done {
                Some(wait) => Waiting::ForStream(wait),
                None => Waiting::ForEvent {
                    create: required!(table.create_event)?,
                    record: required!(table.record_event)?,
                    wait: required!(table.block_host_for_event)?,
                    destroy: required!(table.destroy_event)?,
                },
            },
        })
    }
}

pub struct Queue {
    pub stream: Handle,
    pub ordinal: i32,
    /// As TensorFlow writes it.
    pub name: CString,
    pub(super) description: String,
    pub(super) executor: Executor,
    pub(super) device: Device,
    pub(super) idle: Mutex<Idle>,
}

impl Queue {
    pub(super) fn new(
        executor: Executor,
        device: Device,
        device_type: &str,
        ordinal: i32,
        description: String,
    ) -> Result<Self> {
        let mut stream = Handle::NULL;
        TF_Status::check(|status| (executor.create_stream)(device, &mut stream, status))?;
        let name = c_string(&format!("{LOCAL_TASK}/device:{device_type}:{ordinal}"));
        Ok(Self { stream, ordinal, name, description, executor, device, idle: Mutex::default() })
    }

    /// Waits for all that is queued, and reports its failure.
    pub(super) fn wait(&self) -> Result<()> {
        let (device, stream) = (self.device, self.stream);
        match self.executor.waiting {
            Waiting::ForStream(wait) => TF_Status::check(|status| wait(device, stream, status))?,
            Waiting::ForEvent { create, record, wait, destroy } => {
                let mut event = Handle::NULL;
                TF_Status::check(|status| create(device, &mut event, status))?;
                let outcome = TF_Status::check(|status| record(device, stream, event, status))
                    .and_then(|()| TF_Status::check(|status| wait(device, event, status)));
                destroy(device, event);
                outcome?;
            }
        }
        TF_Status::check(|status| (self.executor.stream_status)(device, stream, status))
    }

    /// The bytes are only lent, so this waits until they have been read.
    pub(super) fn upload(&self, from: &[u8], to: &Memory) -> Result<()> {
        let mut to = to.first(from.len())?;
        // SAFETY: both hold that many bytes, and `from` stays until the wait is over.
        let queued =
            unsafe { self.enqueue(self.executor.upload, &mut to, from.as_ptr(), from.len()) };
        queued.and(self.wait())
    }

    pub(super) fn download(&self, from: &Memory, to: &mut [u8]) -> Result<()> {
        let (from, size) = (from.first(to.len())?, to.len());
        // SAFETY: both hold that many bytes, and `to` stays until the wait is over.
        let queued = unsafe { self.enqueue(self.executor.download, to.as_mut_ptr(), &from, size) };
        queued.and(self.wait())
    }

    pub(super) fn copy(&self, from: &Memory, to: &Memory, size: usize) -> Result<()> {
        if !from.is_on(self) {
            // Whether one device can reach another's memory, TensorFlow's ABI does not say.
            bail!(Unimplemented, "copies between two such devices go through the host");
        }
        // SAFETY: both hold that many bytes, and neither is freed before the next wait.
        unsafe { self.enqueue(self.executor.copy, &mut to.first(size)?, &from.first(size)?, size) }
    }

    /// # Safety
    ///
    /// Both places must have `size` bytes, and keep them until the copy is done.
    unsafe fn enqueue<To, From>(
        &self,
        copy: Memcpy<To, From>,
        to: *mut To,
        from: *const From,
        size: usize,
    ) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        TF_Status::check(|status| unsafe {
            copy(self.device, self.stream, to, from, size as u64, status)
        })
    }
}
