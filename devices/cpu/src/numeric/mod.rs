//! What the general arithmetic kernels share.
//!
//! To keep the build short, arithmetic is compiled only for the *wide* types: `f32`, `f64`, `i32`,
//! `i64`, `u64` and the complex ones. Narrower inputs are widened, and results narrowed again.

mod cast;
pub mod elementary;
mod elementwise;
mod gemm;
mod halves;
mod kernel;
mod lanes;
mod number;
mod parallel;
mod walk;

pub use cast::cast;
pub use elementwise::{Loop, elementwise, map, map_many, map1, map2, map3};
pub(crate) use elementwise::{loops, table};
pub use gemm::{Gemm, Matrix};
pub(crate) use kernel::dispatch;
pub use kernel::{Compute, Cx, compute, dims, integer, kernels, scalar, unsupported};
pub use lanes::{Flag, Lane, fusing, vectorised, wide};
pub use number::{Number, Ordered, Real, add_scaled, dot};
pub use parallel::{by_rows, filled, in_blocks, rows, tabulate};
pub use walk::Walk;
