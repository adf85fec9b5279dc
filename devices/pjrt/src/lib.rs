//! The device type `XLA`: the devices of any library that exports `GetPjrtApi`.
//!
//! These devices have no kernels. They have a compiler, to which the JIT hands whole functions:
//! `lower` turns TensorFlow's ops into a StableHLO program, which `hlo` writes as text and `api`
//! gives to the library.
#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod api;
mod compiler;
mod device;
mod element;
mod hlo;
mod lower;
mod memory;
mod queue;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_abi::{FromAttr, Host, Registrar, Result, export_plugin, status};

fn register(registrar: &mut Registrar) -> Result<()> {
    let summary = "full, or fast to let a device multiply float32 matrices with fewer bits";
    registrar.setting("precision", summary, "full");
    registrar.setting("dump", "a folder to write each program to, as StableHLO", "");
    registrar.setting("options", "options for the library's client, as name=value,...", "");

    registrar.adapter(&[api::ENTRY], |path: &Path, registrar: &mut Registrar| {
        // These libraries are large, and some take a GPU's memory: load one only when it is used.
        let (path, host) = (path.to_owned(), registrar.host());
        registrar.devices("XLA", move || device::open(&path, &*host));
        Ok(())
    });
    Ok(())
}

fn setting<T: FromAttr>(host: &dyn Host, key: &str) -> Result<T> {
    let value = host.setting(&format!("pjrt.{key}"))?;
    value.get().ok_or_else(|| status!(InvalidArgument, "pjrt.{key} cannot be {value:?}"))
}

/// A panic in one run must not take the device from the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

export_plugin!(register);
