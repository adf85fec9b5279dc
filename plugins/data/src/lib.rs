//! The ops around a model's arithmetic, so that one with its preprocessing inside runs whole.
//!
//! Each op's definition and shape function sit next to its CPU kernel. Files are reached only
//! through the kernel call's filesystem, which holds an untrusted model to what it may touch.

#![forbid(unsafe_code)]

mod define;
mod moves;
mod numeric;
mod shapes;
mod tensors;

mod audio;
mod checkpoint;
mod example;
mod fft;
mod files;
mod image;
mod partition;
mod ragged;
mod sparse;
mod summary;
mod table;
mod text;

use tenon_abi::{Registrar, Result, export_plugin};

fn register(registrar: &mut Registrar) -> Result<()> {
    let ops = &mut define::Ops(registrar);
    audio::define(ops);
    checkpoint::define(ops);
    example::define(ops);
    fft::define(ops);
    files::define(ops);
    image::define(ops);
    ragged::define(ops);
    sparse::define(ops);
    summary::define(ops);
    table::define(ops);
    text::define(ops);
    Ok(())
}

export_plugin!(register);
