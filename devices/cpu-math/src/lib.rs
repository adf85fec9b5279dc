//! Vectorised, threaded `f32` arithmetic: the inner loops of Tenon's CPU device, free of its ABI.
//!
//! Each kernel is written once, over a small vector trait, and compiled for every [`Isa`]; which one
//! runs is decided at run time. A [`Cpu`] bundles that choice with the caller's [`Threads`] and
//! [`Scratch`] memory. Tensors are row-major slices, and images are NHWC.
//!
//! This crate is internal to Tenon, and may change in any release.

mod activation;
mod attention;
mod buffer;
mod conv;
mod cpu;
mod elementwise;
mod gemm;
mod normalize;
mod pool;
mod recurrence;
mod reduce;
mod simd;
mod softmax;
mod transpose;
mod window;

pub use activation::{Activation, Epilogue, Residual};
pub use attention::{Attention, Mask};
pub use buffer::{OutOfMemory, Scratch};
pub use conv::depthwise::{Depthwise, Expansion};
pub use conv::gradient::{FilterGradient, Pairs};
pub use conv::{Convolution, Strategy};
pub use cpu::{Cpu, OneThread, Threads};
pub use elementwise::ops::{Binary, Unary};
pub use elementwise::{Operand, Step};
pub use gemm::Matrix;
pub use gemm::pack::PackedMatrix;
pub use pool::Pooling;
pub use recurrence::Recurrence;
pub use reduce::Reduction;
pub use simd::Isa;
pub use window::{Geometry, Window};
