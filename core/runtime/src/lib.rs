//! Tenon's core: it loads plugins, and runs graphs with what they bring.
//!
//! A [`Runtime`] holds the plugins. A [`Session`] holds one graph and its variables, and makes a
//! [`Callable`] for each choice of feeds and fetches. A [`Model`] is a session loaded from a file.
//!
//! On its first run a callable is imported, optimized, placed on devices and compiled to a flat
//! plan. An [`eager::Context`] runs ops one at a time instead.
//!
//! This crate has no device, kernel or filesystem of its own. To run a model, use `tenon-rust`,
//! which adds the standard plugins.

mod builtin;
mod cancellation;
mod cluster;
mod devices;
mod direct;
pub mod dlpack;
pub mod eager;
mod encode;
pub mod export;
mod files;
#[doc(hidden)]
pub mod log;
mod memory;
mod model;
mod options;
mod registry;
mod remote;
mod runtime;
mod schema;
mod service;
mod session;
mod settings;
mod state;
mod threads;
mod topology;
mod variables;

use eager::{Context, Executor, GraphFunction};

pub use cancellation::Cancellation;
pub use cluster::{Cluster, TaskName};
pub use devices::DeviceName;
pub use files::{Files, uri};
pub use model::{Model, Outputs, Signature};
pub use options::{Options, Passes};
pub use registry::{CustomEntry, KernelEntry, PassEntry, PlatformEntry};
pub use runtime::plugins::{PluginInfo, Skipped, default_search_path};
pub use runtime::{Runtime, RuntimeBuilder};
pub use schema::{Arg, ArgType, AttrKind, AttrSchema, OpSchema};
pub use session::Session;
pub use session::callable::{Callable, Phase, Snapshot};
pub use session::optimize::PassReport;
pub use session::plan::{NodeReport, NodeTiming};
pub use settings::Setting;

// For Tenon's own frontends and tests.
#[doc(hidden)]
pub use {
    files::Confined,
    runtime::plugins::{plugin_names, user_plugin_folder},
    schema::MAX_LIST,
};

/// Locks a mutex whose data stays consistent even if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Lets handles be fields of a struct that derives `Debug`, without printing a whole graph.
macro_rules! debug_by_name {
    ($($handle:ident),*) => {$(
        impl std::fmt::Debug for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($handle)).finish_non_exhaustive()
            }
        }
    )*};
}

debug_by_name!(Callable, Context, Executor, Files, GraphFunction, Model, Runtime, Session);
