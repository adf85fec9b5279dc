//! Training: optimizers, checkpoints and SavedModels.
//!
//! ```
//! use tenon::eager::{Context, ContextOptions, Tape, Variable};
//! use tenon::train::{Method, Optimizer};
//!
//! let context = Context::new(tenon::runtime()?, &ContextOptions::default())?;
//! let w = Variable::new("w", &context.constant(tenon::Tensor::scalar(0f32)))?;
//! let optimizer = Optimizer::new(Method::sgd(0.1), &[w.clone()])?;
//! let step = context.function(|_| {
//!     let tape = Tape::new();
//!     let loss = (w.read()? - 3.0)?.square()?;
//!     optimizer.minimize(tape, &loss)?;
//!     Ok(vec![loss])
//! });
//! for _ in 0..50 {
//!     step.call(&[])?;
//! }
//! assert!((w.read()?.item::<f32>()? - 3.0).abs() < 1e-3);
//! # Ok::<(), tenon::Status>(())
//! ```

mod checkpoints;
mod optimizer;

pub use tenon_runtime::export::save_model;

pub use self::checkpoints::{restore_checkpoint, save_checkpoint};
pub use self::optimizer::{Method, Optimizer};
