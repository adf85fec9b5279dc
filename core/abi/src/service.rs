//! Services, which run ops on behalf of someone else.

use crate::{Attrs, Dispatcher, Result};

interface! {
    /// Makes servers of one kind. A closure that takes the same arguments is one.
    pub trait Service: Send + Sync {
        /// Checks `config`, whose keys the service documents, and claims what the server needs,
        /// such as its port. It serves nobody yet.
        fn create(&self, config: Attrs, engine: Box<dyn Engine>) -> Result<Box<dyn Server>>;
    }
}

impl<F: Fn(Attrs, Box<dyn Engine>) -> Result<Box<dyn Server>> + Send + Sync> Service for F {
    fn create(&self, config: Attrs, engine: Box<dyn Engine>) -> Result<Box<dyn Server>> {
        self(config, engine)
    }
}

interface! {
    /// One instance of a [`Service`]. Dropping it stops it, and waits.
    pub trait Server: Send + Sync {
        /// Where clients find it.
        fn address(&self) -> Result<String>;

        /// Starts to serve, on threads of its own.
        fn start(&self) -> Result<()>;

        /// Tells it to stop for good, and to cancel what it is running.
        fn stop(&self) -> Result<()>;

        /// Waits until it has stopped.
        fn join(&self) -> Result<()>;
    }
}

interface! {
    /// The host's devices, as a [`Server`] may use them. Whoever made the server has chosen which
    /// files its ops may touch, and how much memory all of its contexts may hold.
    pub trait Engine: Send + Sync {
        /// Each device's name, as in `/device:CPU:0`, and description.
        fn devices(&self) -> Result<Vec<(String, String)>>;

        /// A new eager context, with no functions. Those that are not `isolated` share their named
        /// variables and resources, which last as long as the engine.
        fn open(&self, isolated: bool) -> Result<Box<dyn Dispatcher>>;
    }
}
