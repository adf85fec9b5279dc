//! The client: a context on another task, and that task's devices.

mod context;
mod device;
mod driver;
mod handle;
mod opening;
mod ticket;

use std::sync::Arc;

use tenon_abi::{Attrs, Connection, CustomDevice, Result};

use self::context::RemoteContext;
use self::device::RemoteDevice;
use crate::proto::queue_item::Item;
use crate::proto::{Empty, GET_STATUS, RegisterFunctionOp, RemoveFunctionOp};
use crate::settings::Settings;
use crate::wire::split_device;

pub fn connect(config: &Attrs, settings: &Settings) -> Result<Box<dyn Connection>> {
    Ok(Box::new(Owner(driver::wait(RemoteContext::open(config, settings), None)?)))
}

/// Closes the context when it is dropped, whatever else still refers to it.
struct Owner(Arc<RemoteContext>);

impl Connection for Owner {
    fn devices(&self) -> Result<Vec<(String, Box<dyn CustomDevice>)>> {
        let device = |name: &String| {
            let device = RemoteDevice { context: self.0.clone(), name: name.clone() };
            (split_device(name).1.to_owned(), Box::new(device) as _)
        };
        Ok(self.0.devices.iter().map(device).collect())
    }

    fn define(&self, function: Vec<u8>) -> Result<()> {
        let register = RegisterFunctionOp { function_def: function.into(), library: None };
        self.0.run(Item::RegisterFunction(register), None).map(drop)
    }

    fn undefine(&self, name: &str) -> Result<()> {
        self.0.discard_later(Item::RemoveFunction(RemoveFunctionOp { function_name: name.into() }));
        Ok(())
    }

    fn ping(&self) -> Result<()> {
        driver::wait(self.0.peer.ask::<Empty>(GET_STATUS, Empty {}), None).map(drop)
    }

    fn check(&self) -> Result<()> {
        driver::wait(self.0.recover(), None)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}
