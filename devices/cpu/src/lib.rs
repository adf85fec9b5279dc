//! The CPU device and its kernels.

mod args;
mod array;
mod backend;
mod cell;
mod change;
mod copy;
mod ctc;
mod image;
mod linalg;
mod lists;
mod math;
mod nn;
mod numeric;
mod random;
mod reduce;
mod state;
mod strided;
mod tuned;

use tenon_abi::{CPU, Device, Registrar, Result, export_plugin};

struct Cpu;

impl Device for Cpu {
    fn description(&self) -> Result<String> {
        Ok(std::env::consts::ARCH.to_owned())
    }

    fn uses_host_memory(&self) -> Result<bool> {
        Ok(true)
    }
}

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.devices(CPU, || Ok(vec![Box::new(Cpu) as Box<dyn Device>]));
    backend::Backend::declare_settings(registrar);
    array::register(registrar);
    ctc::register(registrar);
    lists::register(registrar);
    state::register(registrar);
    math::register(registrar);
    reduce::register(registrar);
    nn::register(registrar);
    linalg::register(registrar);
    random::register(registrar);
    image::register(registrar);
    tuned::register(registrar);
    Ok(())
}

export_plugin!(register);
