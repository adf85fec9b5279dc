//! Tenon's runtime.
