//! The suites that any Tenon plugin is checked with, by `tenon plugin check` or by its own tests.
//!
//! Kernels are compared with the CPU's, so a test links the plugins `tenon-cpu` and `tenon-ops`:
//!
//! ```no_run
//! use {tenon_cpu as _, tenon_ops as _};
//! // And the plugin itself: `use my_plugin as _;`.
//!
//! tenon_conformance::Check::linked("my-plugin").run().assert_passed();
//! ```

#![forbid(unsafe_code)]

mod bench;
mod cases;
mod check;
mod compare;
mod devices;
mod filesystem;
mod finding;
mod gradients;
mod graphs;
mod isolation;
mod journal;
mod kernels;
mod knowledge;
mod ledger;
mod ops;
mod optimizers;
mod report;
mod trial;

pub use check::Check;
pub use filesystem::check_filesystem;
pub use finding::{Finding, Outcome};
pub use report::Report;
