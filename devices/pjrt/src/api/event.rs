//! The end of some queued work.

use std::ffi::c_void;
use std::sync::Arc;

use tenon_abi::{Buffer, Result};

use super::calls::{self, Handle};
use super::{Api, Client};

pub struct Event {
    client: Arc<Client>,
    handle: Handle,
}

impl Event {
    /// Takes over an event of this client. A null one stands for work that is done.
    pub(super) fn new(client: &Arc<Client>, handle: Handle) -> Self {
        Self { client: client.clone(), handle }
    }

    /// Waits for the work, and reports its failure.
    pub fn wait(self) -> Result<()> {
        if self.handle.is_null() {
            return Ok(());
        }
        // SAFETY: the event is alive.
        unsafe { self.client.api.call(calls::EventAwait { event: self.handle }) }.map(drop)
    }

    /// Keeps host memory alive until the work is done, without waiting for that.
    pub(super) fn hold(self, memory: Buffer) -> Result<()> {
        unsafe extern "C" fn release(error: Handle, held: *mut c_void) {
            // SAFETY: the library calls this once, with the box made below and an error that is
            // ours to destroy. Whoever reads the buffer is told of that error too.
            let _ = unsafe { Box::from_raw(held.cast::<(Api, Buffer)>()).0.take_error(error) };
        }
        if self.handle.is_null() {
            return Ok(());
        }
        let api = self.client.api;
        // If the call fails the memory is leaked, since the library may still be reading it.
        let argument = Box::into_raw(Box::new((api, memory))).cast();
        let request = calls::EventOnReady { event: self.handle, callback: Some(release), argument };
        // SAFETY: the event is alive, and a callback may outlive its event.
        unsafe { api.call(request) }.map(drop)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: this is the event's only owner.
            let _ = unsafe { self.client.api.call(calls::EventDestroy { event: self.handle }) };
        }
    }
}
