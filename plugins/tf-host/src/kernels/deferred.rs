//! `kernels.h`: work that goes on after a kernel's `compute` has returned.

use std::sync::{Condvar, Mutex};

use crate::lock;

/// How many pieces of such work a kernel has not finished yet.
#[derive(Default)]
pub struct Pending {
    count: Mutex<usize>,
    changed: Condvar,
}

impl Pending {
    pub fn add(&self) {
        *lock(&self.count) += 1;
    }

    pub fn remove(&self) {
        let mut count = lock(&self.count);
        *count = count.saturating_sub(1);
        self.changed.notify_all();
    }

    pub fn wait(&self) {
        drop(self.changed.wait_while(lock(&self.count), |count| *count > 0));
    }
}
