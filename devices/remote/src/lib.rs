//! TensorFlow's gRPC runtime, in both directions.
//!
//! As a `client` this plugin brings in the devices of a cluster's tasks, under the protocol `grpc`.
//! As a `worker` it serves the host's devices to Tenon and to TensorFlow, as the service `worker`,
//! whose `config` has the `listen` address and the `task` that it takes itself for.

mod client;
mod framing;
mod outcome;
mod peer;
mod proto;
mod settings;
mod wire;
mod worker;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_abi::{Attrs, Engine, Registrar, Result, export_plugin};

use self::settings::Settings;

fn register(registrar: &mut Registrar) -> Result<()> {
    settings::declare(registrar);
    worker::define_ops(registrar);
    let host = registrar.host();
    registrar
        .connector("grpc", move |config: Attrs| client::connect(&config, &Settings::read(&*host)?));
    let host = std::sync::Arc::<dyn tenon_abi::Host>::from(registrar.host());
    registrar.service("worker", move |config: Attrs, engine: Box<dyn Engine>| {
        worker::create(&config, engine, host.clone())
    });
    Ok(())
}

export_plugin!(register);

/// Locks a mutex whose data stays consistent even if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A number that no other process will choose, and never 0, which the protocol takes for none.
fn unique_id() -> u64 {
    RandomState::new().hash_one(()).max(1)
}
