//! Tenon's runtime.

mod files;

pub use files::{Confined, Files, uri};
