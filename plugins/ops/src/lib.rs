//! TensorFlow's ops: their definitions, shape functions and gradients, by family.
#![forbid(unsafe_code)]

mod array;
mod composite;
mod ctc;
mod define;
mod dims;
mod fused;
mod image;
mod linalg;
mod lists;
mod math;
mod nn;
mod queues;
mod random;
mod reduce;
mod rules;
mod state;
mod term;

use tenon_abi::{Registrar, Result, export_plugin};

fn register(registrar: &mut Registrar) -> Result<()> {
    array::register(registrar);
    ctc::register(registrar);
    lists::register(registrar);
    state::register(registrar);
    queues::register(registrar);
    math::register(registrar);
    reduce::register(registrar);
    nn::register(registrar);
    linalg::register(registrar);
    random::register(registrar);
    image::register(registrar);
    composite::register(registrar);
    fused::register(registrar);
    Ok(())
}

export_plugin!(register);
