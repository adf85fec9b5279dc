//! The values that cross TensorFlow's C API: [`TF_Status`], [`TF_Tensor`] and [`TF_Buffer`].
//! A shared library that links this crate exports their C functions, and those of `TF_TString`.
//! It is what libtensorflow and the plugin tf-host have in common, and may change in any release.
//!
//! A pointer that C must keep valid is written as a reference, one that may be null as an
//! `Option`, and one whose ownership moves as a `Box`, so most C functions need no `unsafe`:
//!
//! ```
//! use tenon_c_types::{StatusOut, TF_Tensor, guard};
//!
//! extern "C" fn flatten(tensor: &TF_Tensor, status: StatusOut) -> Option<Box<TF_Tensor>> {
//!     guard(status, || {
//!         let tensor = tensor.to_tensor()?;
//!         let shape = [tensor.len()];
//!         TF_Tensor::sharing(tensor.reshaped(&shape)?).map(Some)
//!     })
//! }
//! ```
//!
//! # Safety
//!
//! Each `unsafe` C function asks what its header asks of a caller in C.

#![allow(non_camel_case_types)]

mod arguments;
mod buffer;
mod status;
mod string;
mod tensor;

pub use arguments::{Text, c_string, shape, slice, slice_mut};
pub use buffer::{TF_Buffer, TF_GetBuffer};
pub use status::{StatusOut, TF_Status, catch, guard, guard_or};
pub use tensor::{Deallocator, TF_Tensor, borrow};

/// What TensorFlow puts in front of the name of a device in this process.
pub const LOCAL_TASK: &str = "/job:localhost/replica:0/task:0";

/// The version of the GraphDef format that the TensorFlow whose API this is writes.
pub const GRAPH_DEF_VERSION: i32 = 2474;
