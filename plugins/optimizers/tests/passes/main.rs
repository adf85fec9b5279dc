//! The passes, tested through the runtime on graphs small enough to read.

mod fused_ops;
mod fusion;
mod guide;
mod harness;
mod language;
mod random;
mod simplification;

use {tenon_cpu as _, tenon_ops as _, tenon_optimizers as _};
