//! The files that TensorFlow and NumPy write.
//!
//! [`locate`] finds and reads a model, be it a [`saved_model`] or a [`graph`], and [`convert`]
//! turns its [`proto`] messages into Tenon's types. Variables are in a [`checkpoint`]. Inputs come
//! as [`npy`], [`npz`] or [`values`].
//!
//! Nothing here trusts a file: what is truncated, corrupt or of another format is an error that
//! says so. Weights are not copied where their alignment allows, but point into the mapped file.

#![forbid(unsafe_code)]

pub mod checkpoint;
pub mod convert;
pub mod graph;
pub mod npy;
pub mod npz;
pub mod proto;
pub mod saved_model;
pub mod values;

mod encoding;
mod foreign;
mod locate;
mod placeholder;

pub use locate::{Located, locate};
#[doc(hidden)]
pub use placeholder::refuse_placeholder;
