//! PJRT's C interface, made safe. This is the only module with unsafe code.

mod buffer;
mod calls;
mod client;
mod event;
mod executable;

use std::path::Path;

use tenon_abi::{Code, Result, Status, bail, status};

pub use buffer::DeviceBuffer;
pub use client::Accelerator;
pub use event::Event;
pub use executable::Executable;

use calls::{Call, Handle, TableHeader, Versioned};
use client::Client;

/// The symbol that makes a library a PJRT library.
pub const ENTRY: &str = "GetPjrtApi";

/// Before this, structs changed in other ways than by growing.
const OLDEST_MINOR: i32 = 40;

type Function = unsafe extern "C" fn(*mut ()) -> Handle;

/// A library's table of functions, which has all that Tenon calls.
#[derive(Clone, Copy)]
struct Api {
    functions: &'static [Option<Function>],
    minor: i32,
}

/// Loads a library for good, and opens its devices with options written as `name=value,...`.
pub fn open(path: &Path, options: &str) -> Result<Vec<Accelerator>> {
    let api = Api::load(path)?;
    // SAFETY: it takes no arguments.
    unsafe { api.call(calls::PluginInitialize {}) }?;
    let devices = Client::new(api, options)?.accelerators()?;
    // XLA's library for the CPU makes four devices and at least a thread for each. On fewer cores
    // the threads hinder one another. Only a client can tell that this is that library.
    let cores = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
    if devices.len() > cores && devices[0].is_cpu() && !options.contains("cpu_device_count") {
        drop(devices);
        return Client::new(api, &format!("cpu_device_count={cores},{options}"))?.accelerators();
    }
    Ok(devices)
}

impl Api {
    fn load(path: &Path) -> Result<Self> {
        let refusal = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            status!(FailedPrecondition, "{cause}")
        };
        // SAFETY: the user chose to run this library's code.
        let library = unsafe { libloading::Library::new(path) }.map_err(refusal)?;
        let library = Box::leak(Box::new(library));
        // SAFETY: PJRT gives the entry this signature.
        let entry = unsafe { library.get::<extern "C" fn() -> *const TableHeader>(ENTRY) };
        let table = entry.map_err(refusal)?();
        // SAFETY: every version's table starts with its size.
        if table.is_null() || unsafe { *table.cast::<usize>() } < size_of::<TableHeader>() {
            bail!(FailedPrecondition, "{ENTRY} returned no table of functions");
        }
        // SAFETY: the table is that large, and lives as long as the library.
        let TableHeader { size, version, .. } = unsafe { &*table };
        let [major, minor] = version.fields;
        if major != 0 || minor < OLDEST_MINOR {
            bail!(
                FailedPrecondition,
                "it has PJRT {major}.{minor}; use a library with 0.{OLDEST_MINOR} or a later 0.x"
            );
        }
        let count = (size - size_of::<TableHeader>()) / size_of::<Function>();
        // SAFETY: the rest of the table is pointers to functions.
        let functions: &[Option<Function>] =
            unsafe { std::slice::from_raw_parts(table.add(1).cast(), count) };
        let is_missing = |slot: usize| functions.get(slot).is_none_or(Option::is_none);
        if let Some((_, name)) = calls::NEEDED.iter().find(|(slot, _)| is_missing(*slot)) {
            bail!(FailedPrecondition, "it lacks the PJRT function {name}; use a newer library");
        }
        Ok(Self { functions, minor })
    }

    /// Calls the function that takes these arguments, and returns them as it left them.
    ///
    /// # Safety
    /// Handles must be alive and from this library, and pointers valid as PJRT asks.
    unsafe fn call<C: Call>(self, arguments: C) -> Result<C> {
        // SAFETY: the caller's promise.
        let (arguments, error) = unsafe { self.call_raw(arguments) };
        // SAFETY: the caller of a function owns the error that it returns.
        unsafe { self.take_error(error) }.map(|()| arguments)
    }

    /// Does not read what the function returns, since some return nothing.
    ///
    /// # Safety
    /// As for [`Api::call`].
    unsafe fn call_raw<C: Call>(self, arguments: C) -> (C, Handle) {
        let function = self.functions[C::SLOT].expect("checked when the library was loaded");
        let mut arguments: Versioned<C> = Versioned::new(arguments);
        // SAFETY: the caller's promise; the struct is at least as long as it says.
        let error = unsafe { function((&raw mut arguments).cast()) };
        (arguments.fields, error)
    }

    /// # Safety
    /// `error` must be null or an error of this library, which nothing uses afterwards.
    unsafe fn take_error(self, error: Handle) -> Result<()> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: the error, and with it the message, lives until the last of these calls.
        unsafe {
            let message = self.call_raw(calls::ErrorMessage { error, ..Default::default() });
            let message = message.0.message.to_text();
            let code = self.call_raw(calls::ErrorGetCode { error, code: 0 }).0.code;
            self.call_raw(calls::ErrorDestroy { error });
            let code = if code == 0 { Code::Unknown } else { Code::from_number(code) };
            Err(Status::new(code, message.trim()))
        }
    }
}
