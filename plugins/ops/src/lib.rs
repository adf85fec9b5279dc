//! TensorFlow's ops: their definitions and shape functions, by family.
#![forbid(unsafe_code)]

mod dims;

use tenon_abi::{Registrar, Result, export_plugin};

fn register(_registrar: &mut Registrar) -> Result<()> {
    Ok(())
}

export_plugin!(register);
