//! The suites that any Tenon plugin is checked with.

mod filesystem;
mod report;

pub use filesystem::check_filesystem;
pub use report::{Finding, Outcome, Report};
