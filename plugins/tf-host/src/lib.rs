//! An adapter for plugins written to TensorFlow's C ABI: devices, ops, kernels, graph optimizers
//! and filesystems.
//!
//! Such a plugin calls back into its host by name, so this crate exports the functions of
//! TensorFlow's plugin headers. It must therefore be a shared library, or part of one.
//!
//! The headers in `frontends/c/include` say what each function asks of its caller. That is the
//! safety contract of every exported function here, and what "by the header" refers to.

#![allow(non_camel_case_types, non_snake_case)]

mod catalog;
mod device;
mod env;
mod filesystem;
mod host;
mod kernels;
mod library;
mod logging;
mod ops;
mod optimizer;
mod registration;
mod strings;
mod table;

use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_abi::{Registrar, Result, export_plugin};

#[doc(hidden)]
pub use self::host::Program;

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.adapter(library::SYMBOLS, library::adapt);
    optimizer::fused::register(registrar);
    Ok(())
}

export_plugin!(register);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a value until the process ends, where a leak checker can see that it is meant to stay.
fn for_good<T>(value: T) -> &'static mut T {
    static KEPT: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let value = Box::leak(Box::new(value));
    lock(&KEPT).push(std::ptr::from_ref(value).addr());
    value
}
