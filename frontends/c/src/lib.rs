//! TensorFlow's C API, as a thin layer over Tenon's runtime.
//!
//! The headers in `include/` are the interface, and say what each function asks of its caller. That
//! is the safety contract of every exported function here, and what "by the header" refers to.

#![allow(non_camel_case_types, non_snake_case)]

mod cluster;
mod eager;
mod graph;
mod lasting;
mod log;
mod model;
mod plugins;
mod process;
mod sigpipe;
mod xla;

// Naming a plugin's crate is what links it in.
use tenon as _;
use tenon_jit as _;
use tenon_remote as _;

use self::process::runtime;
