//! Eager execution: ops that run at once, on the same registries and kernels as graphs.
//!
//! A [`Context`] runs ops on [`Value`]s. A [`Tape`] records them for gradients, and a [`Traced`]
//! function turns them into a graph. What is in force on a thread decides which of these happen.

mod backward;
mod context;
mod control;
mod control_gradients;
mod custom;
mod dispatch;
mod executor;
mod function;
mod kernels;
mod operators;
mod replay;
mod tape;
mod thread;
mod trace;
mod value;
mod variable;

pub use self::context::{Context, ContextOptions, Policy};
pub use self::executor::Executor;
pub use self::function::{GraphFunction, Traced};
pub use self::tape::Tape;
pub use self::thread::Scope;
pub use self::value::Value;
pub use self::variable::Variable;

fn refs(values: &[Value]) -> Vec<&Value> {
    values.iter().collect()
}

fn owned(values: &[&Value]) -> Vec<Value> {
    values.iter().copied().cloned().collect()
}
