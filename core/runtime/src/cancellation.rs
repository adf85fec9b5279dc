//! Stopping work from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tenon_abi::{Result, bail};

/// A flag that runs look at between nodes. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<Flag>);

#[derive(Debug, Default)]
struct Flag {
    raised: AtomicBool,
    parent: Option<Cancellation>,
}

impl Cancellation {
    /// Cancels, for good.
    pub fn cancel(&self) {
        self.0.raised.store(true, Ordering::Relaxed);
    }

    /// Whether it has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.raised.load(Ordering::Relaxed)
            || self.0.parent.as_ref().is_some_and(Self::is_cancelled)
    }

    /// One that can be cancelled alone, and is when this one is.
    pub fn child(&self) -> Self {
        Self(Arc::new(Flag { raised: AtomicBool::new(false), parent: Some(self.clone()) }))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            bail!(Cancelled, "the run was cancelled");
        }
        Ok(())
    }
}
