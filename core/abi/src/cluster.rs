//! The devices of other processes.

use crate::{Attrs, CustomDevice, Result};

interface! {
    /// Reaches the tasks of a cluster by one protocol. A closure with the same arguments is one.
    pub trait Connector: Send + Sync {
        /// Opens a context on a task. `config` has:
        ///
        /// - `job` and `task`, a string and a number that name it, and its `address`;
        /// - `isolated`, whether its named variables are hidden from the task's other contexts;
        /// - `keep_alive_ms`, how long the task should keep it once this process falls silent;
        /// - `patience_ms`, how long to wait for a task that is not up yet.
        fn connect(&self, config: Attrs) -> Result<Box<dyn Connection>>;
    }
}

impl<F: Fn(Attrs) -> Result<Box<dyn Connection>> + Send + Sync> Connector for F {
    fn connect(&self, config: Attrs) -> Result<Box<dyn Connection>> {
        self(config)
    }
}

interface! {
    /// A context on another task. Dropping it frees all that is there.
    pub trait Connection: Send + Sync {
        /// The task's devices, each with its name there, as in `/device:CPU:0`. They see each
        /// other's [payloads](crate::Dispatcher::payload).
        fn devices(&self) -> Result<Vec<(String, Box<dyn CustomDevice>)>>;

        /// Adds a serialized `FunctionDef` of TensorFlow's, in standard ops and under a new name.
        /// The nodes that the devices get name only such functions.
        fn define(&self, function: Vec<u8>) -> Result<()>;

        /// Forgets a function.
        fn undefine(&self, name: &str) -> Result<()>;

        /// Succeeds if anything answers at the task's address, be it a new process.
        fn ping(&self) -> Result<()>;

        /// Succeeds if the context is still there, and can be used.
        fn check(&self) -> Result<()>;
    }
}
