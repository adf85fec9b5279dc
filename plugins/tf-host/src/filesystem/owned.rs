//! The filesystems, files and regions that a plugin makes.

use tenon_abi::Result;

use super::tables::{Cleanup, Object};
use crate::table::Handle;

/// An object that the plugin has made, and will clean up. Its address does not change.
pub struct Owned {
    object: Handle,
    cleanup: Option<Cleanup>,
}

impl Owned {
    pub fn new<T>(
        cleanup: Option<Cleanup>,
        make: impl FnOnce(Object) -> Result<T>,
    ) -> Result<Self> {
        let object = Handle(Box::into_raw(Box::new(Handle::NULL)).cast());
        let mut owned = Self { object, cleanup: None };
        make(owned.get())?;
        owned.cleanup = cleanup;
        Ok(owned)
    }

    pub fn get(&self) -> Object {
        self.object.0.cast()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.cleanup.inspect(|cleanup| cleanup(self.get()));
        // SAFETY: `new` made it from a box.
        drop(unsafe { Box::from_raw(self.get()) });
    }
}
