//! Tenon's core: it loads plugins, and runs graphs with what they bring.
//!
//! A [`Runtime`] holds the plugins. A [`Session`] holds one graph and its variables, and makes a
//! [`Callable`] for each choice of feeds and fetches. A [`Model`] is a session loaded from a file.
//!
//! On its first run a callable is imported, optimized, placed on devices and compiled to a flat
//! plan, in the modules of those names. The core knows by name only the ops of `builtin`.

mod builtin;
mod callable;
mod cancellation;
mod context;
mod devices;
mod direct;
pub mod dlpack;
pub mod eager;
pub mod export;
mod files;
mod freeze;
mod graph;
mod import;
mod memory;
mod model;
mod optimize;
mod options;
mod place;
mod plan;
mod plugins;
mod registry;
mod runtime;
mod schema;
mod session;
mod settings;
mod shared_files;
mod threads;
mod topology;
mod variables;

pub use callable::{Callable, Phase, Snapshot};
pub use cancellation::Cancellation;
pub use devices::DeviceName;
pub use files::{Confined, Files, uri};
pub use model::{Model, Outputs, Signature};
pub use optimize::PassReport;
pub use options::{Options, Passes};
pub use plan::{NodeReport, NodeTiming};
pub use plugins::{PluginInfo, Skipped, default_search_path, plugin_names, user_plugin_folder};
pub use registry::{CustomEntry, KernelEntry, PassEntry, PlatformEntry};
pub use runtime::{Runtime, RuntimeBuilder};
pub use schema::{Arg, ArgType, AttrKind, AttrSchema, OpSchema};
pub use session::Session;
pub use settings::Setting;

/// Locks a mutex whose data stays consistent even if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
