//! A simulated accelerator, `SIM`. Like a real one, it has memory that the host cannot read and a
//! queue that runs behind the host's back. Its kernels are enough for a convolutional network.

#![forbid(unsafe_code)]

mod device;
mod kernels;
mod windows;

use tenon_abi::{Device, Host, Registrar, Result, export_plugin, status};

const SIM: &str = "SIM";

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.setting("devices", "how many accelerators there are", 2);
    registrar.setting("megabytes", "the memory of each", 256);

    // The host opens devices only when it needs them, so the settings are known by then.
    let host: std::sync::Arc<dyn Host> = registrar.host().into();
    registrar.devices(SIM, move || {
        let capacity = count(&*host, "sim.megabytes")?.saturating_mul(1 << 20);
        let open = |_| Ok(Box::new(device::Sim::open(capacity, host.clone())?) as Box<dyn Device>);
        (0..count(&*host, "sim.devices")?).map(open).collect()
    });

    kernels::register(registrar);
    windows::register(registrar);
    Ok(())
}

fn count(host: &dyn Host, setting: &str) -> Result<usize> {
    let value = host.setting(setting)?;
    value.get().ok_or_else(|| status!(InvalidArgument, "{setting} cannot be {value:?}"))
}

export_plugin!(register);
