//! Amazon S3 and the stores that speak its protocol, under `s3://`.

#![forbid(unsafe_code)]

mod api;
mod credentials;
mod profile;
mod store;
mod upload;
mod xml;

use tenon_abi::{FileSystem, Registrar, Result, export_plugin};
use tenon_object_store::Flat;
use tenon_object_store::net::Env;

use store::S3;

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.filesystem(&["s3"], Flat::new(|| S3::connect(&Env::of_process())));
    Ok(())
}

export_plugin!(register);

/// The filesystem, configured by `variables` rather than by the environment of the process.
#[doc(hidden)]
pub fn filesystem(variables: &[(&str, &str)]) -> impl FileSystem + use<> {
    let env = Env::of(variables);
    Flat::new(move || S3::connect(&env))
}
