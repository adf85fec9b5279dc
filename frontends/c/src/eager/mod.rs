//! Eager execution: the headers under `tensorflow/c/eager`.

mod attrs;
mod cancellation;
mod context;
mod custom;
mod dlpack;
mod execute;
mod executor;
mod functions;
mod handle;
mod inspect;
mod memory;
mod names;
mod op;
mod options;
mod packed;
mod parallel;
mod profile;
mod unified;

pub use self::context::TFE_Context;
