//! The programs that a device has been given, and has yet to finish.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::thread::{self, ThreadId};

use tenon_abi::Result;

use crate::api::{Accelerator, Event};
use crate::lock;

/// How many programs one run may have queued before it waits for the first.
const QUEUE_DEPTH: usize = 64;

pub struct Queue {
    pub accelerator: Accelerator,
    /// By thread, so that each run waits for its own work and hears only of its own failures.
    pending: Mutex<HashMap<ThreadId, VecDeque<Event>>>,
}

impl Queue {
    pub fn new(accelerator: Accelerator) -> Self {
        Self { accelerator, pending: Mutex::default() }
    }

    pub fn push(&self, done: Event) -> Result<()> {
        let oldest = {
            let mut pending = lock(&self.pending);
            let events = pending.entry(thread::current().id()).or_default();
            events.push_back(done);
            if events.len() > QUEUE_DEPTH { events.pop_front() } else { None }
        };
        oldest.map_or(Ok(()), Event::wait)
    }

    /// Waits for all that this thread has queued.
    pub fn drain(&self) -> Result<()> {
        let events = lock(&self.pending).remove(&thread::current().id());
        events.into_iter().flatten().try_for_each(Event::wait)
    }
}
