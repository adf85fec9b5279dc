//! TensorFlow's ops: their definitions and shape functions, by family.
#![forbid(unsafe_code)]

mod define;
mod dims;
mod image;
mod linalg;
mod math;
mod nn;
mod random;
mod reduce;

use tenon_abi::{Registrar, Result, export_plugin};

fn register(registrar: &mut Registrar) -> Result<()> {
    math::register(registrar);
    reduce::register(registrar);
    nn::register(registrar);
    linalg::register(registrar);
    random::register(registrar);
    image::register(registrar);
    Ok(())
}

export_plugin!(register);
