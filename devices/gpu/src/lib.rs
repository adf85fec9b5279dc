//! The device type `GPU`: any Vulkan, Metal or DirectX 12 adapter, through wgpu.
//!
//! A kernel checks its inputs and describes a `launch` of one of the WGSL files in `shaders`. The
//! launch is cut to the adapter's limits and recorded in the `queue`, which submits whole batches
//! and waits only when the host asks for a result.

mod adapter;
mod driver;
mod kernels;
mod launch;
mod memory;
mod queue;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tenon_abi::{Host, Registrar, Result, export_plugin};

const GPU: &str = "GPU";

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.setting("megabytes", "the most memory to take on each GPU; 0 for all of it", 0);
    let summary = "the most of a tensor that a shader sees at once; 0 for the adapter's limit";
    registrar.setting("binding_kilobytes", summary, 0);

    let host: Arc<dyn Host> = registrar.host().into();
    registrar.devices(GPU, move || adapter::find(&host));
    kernels::register(registrar);
    Ok(())
}

/// A panic in one run must not take the device from the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

export_plugin!(register);
