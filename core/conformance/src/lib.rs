//! The suites that any Tenon plugin is checked with.

mod report;

pub use report::{Finding, Outcome, Report};
