//! Google Cloud Storage, under `gs://`, on the JSON API.

#![forbid(unsafe_code)]

mod api;
mod auth;
mod json;
mod store;
mod upload;

use tenon_abi::{FileSystem, Registrar, Result, export_plugin};
use tenon_object_store::Flat;
use tenon_object_store::net::Env;

use store::Gcs;

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.filesystem(&["gs"], Flat::new(|| Gcs::connect(&Env::of_process())));
    Ok(())
}

export_plugin!(register);

/// The filesystem, configured by `variables` rather than by the environment of the process.
#[doc(hidden)]
pub fn filesystem(variables: &[(&str, &str)]) -> impl FileSystem + use<> {
    let env = Env::of(variables);
    Flat::new(move || Gcs::connect(&env))
}
