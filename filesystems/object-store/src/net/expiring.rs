use std::sync::Mutex;
use std::time::{Duration, Instant};

use tenon_abi::Result;

use crate::lock;

/// Credentials are renewed this long before they end, so that none expires in flight.
const MARGIN: Duration = Duration::from_secs(120);

/// A credential that is fetched when first needed, and again when it is about to expire.
pub struct Expiring<T>(Mutex<Option<(T, Instant)>>);

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Expiring<T> {
    /// The current value. `fetch` gives a new one and its lifetime; other threads wait for it.
    pub fn get(&self, fetch: impl FnOnce() -> Result<(T, Duration)>) -> Result<T> {
        let mut slot = lock(&self.0);
        if let Some((value, renew_at)) = &*slot
            && Instant::now() < *renew_at
        {
            return Ok(value.clone());
        }
        let (value, lifetime) = fetch()?;
        let lifetime = lifetime.min(Duration::from_secs(24 * 3600));
        *slot = Some((value.clone(), Instant::now() + lifetime - MARGIN.min(lifetime / 2)));
        Ok(value)
    }

    /// Drops a value that the server no longer accepts.
    pub fn forget(&self) {
        *lock(&self.0) = None;
    }
}
