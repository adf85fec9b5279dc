//! Fast `float32` kernels: thin adapters over `tenon-cpu-math`.
//!
//! They outrank the general kernels, and leave to those the nodes that they decline.

mod attention;
mod conv;
mod dense;
mod elementwise;
mod interner;
mod layer;
mod recurrence;
mod reduce;
mod window;

use tenon_abi::{CPU, DType, KernelDef, Registrar};

pub(crate) fn register(registrar: &mut Registrar) {
    attention::register(registrar);
    conv::register(registrar);
    dense::register(registrar);
    elementwise::register(registrar);
    recurrence::register(registrar);
    reduce::register(registrar);
    window::register(registrar);
}

/// A kernel's definition, for `float32` only. Fused ops take no other type.
fn def(op: &str) -> KernelDef {
    let type_attrs: &[&str] = match op {
        "BatchMatMulV3" => &["Ta", "Tb", "Tout"],
        _ if op.starts_with("_Tenon") => &[],
        _ => &["T"],
    };
    type_attrs
        .iter()
        .fold(KernelDef::new(op, CPU).rank(1), |def, attr| def.types(attr, &[DType::F32]))
}
