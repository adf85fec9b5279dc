//! Stopping work from another thread, or when its time is up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tenon_abi::{Result, bail};

/// A flag that runs look at between nodes. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<Flag>);

#[derive(Debug, Default)]
struct Flag {
    raised: AtomicBool,
    parent: Option<Cancellation>,
    /// When it was made, and how long it lasts.
    timeout: Option<(Instant, Duration)>,
}

impl Cancellation {
    /// Cancels, for good.
    pub fn cancel(&self) {
        self.0.raised.store(true, Ordering::Relaxed);
    }

    /// Whether it has been cancelled, or its time is up.
    pub fn is_cancelled(&self) -> bool {
        self.check().is_err()
    }

    /// One that can be cancelled alone, and is when this one is.
    pub fn child(&self) -> Self {
        Self(Arc::new(Flag { parent: Some(self.clone()), ..Flag::default() }))
    }

    /// A [`child`](Self::child) that also stops runs, with `DeadlineExceeded`, after `timeout`.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let timeout = Some((Instant::now(), timeout));
        Self(Arc::new(Flag { parent: Some(self.clone()), timeout, ..Flag::default() }))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.raised.load(Ordering::Relaxed) {
            bail!(Cancelled, "the run was cancelled");
        }
        if let Some((start, timeout)) = self.0.timeout
            && start.elapsed() >= timeout
        {
            bail!(DeadlineExceeded, "the run passed its timeout of {timeout:?}");
        }
        self.0.parent.as_ref().map_or(Ok(()), Self::check)
    }
}
