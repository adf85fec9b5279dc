//! Clustering and TensorFlow's controls, seen from a compiler that records what it is given.

mod clusters;
mod controls;
mod recorder;
mod sketch;

use {tenon_cpu as _, tenon_jit as _, tenon_ops as _, tenon_optimizers as _};
