//! What Tenon's object stores have in common.
//!
//! A store implements [`Store`], a handful of calls on whole names. [`Flat`] makes a filesystem of
//! it, with directories as TensorFlow has them. The `net` feature adds what a store behind HTTP
//! needs: a client that retries, and downloads that are ranged, cached and checked.
//!
//! This crate is a part of Tenon's own filesystems, and its items may change in any release. A
//! filesystem of your own needs only `tenon-abi`.

#![forbid(unsafe_code)]

mod flat;
#[cfg(feature = "net")]
pub mod net;
mod store;
mod writer;

use std::panic::resume_unwind;

use tenon_abi::Result;

pub use flat::Flat;
pub use store::{
    CHUNK_SIZE, Content, Crc, Expect, Listing, Location, Object, Page, Store, Upload, overtaken,
};

/// Locks data that stays consistent even if a thread panics while it holds it.
#[cfg(feature = "net")]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Gives each of a few `items` a thread, and returns their results in order, or the first failure.
fn in_parallel<I: Send, T: Send>(
    mut items: impl Iterator<Item = I>,
    work: &(dyn Fn(I) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let first = items.next();
        let spawn = |item| std::thread::Builder::new().spawn_scoped(scope, move || work(item));
        let others = items.map(spawn).collect::<std::io::Result<Vec<_>>>()?;
        let others = others
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        first.map(work).into_iter().chain(others).collect()
    })
}
