//! The devices of a context.

use std::sync::Arc;

use tenon_abi::{CustomDevice, Result, bail};

use super::link::Link;
use crate::DeviceName;
use crate::devices::OpenDevice;

/// A device of a context. There is one for each name, so that addresses can be compared.
pub(super) struct Place {
    pub name: DeviceName,
    pub kind: Kind,
    /// The way to its task, if that is another.
    pub link: Option<Arc<Link>>,
}

pub(super) enum Kind {
    Physical(Arc<OpenDevice>),
    Custom(Box<dyn CustomDevice>),
}

impl Place {
    pub fn physical(&self) -> Result<&Arc<OpenDevice>> {
        match &self.kind {
            Kind::Physical(device) => Ok(device),
            Kind::Custom(_) => bail!(InvalidArgument, "{} is a custom device", self.name),
        }
    }

    /// Whether it stands on other devices of this context, as a remote one does not.
    pub fn is_layered(&self) -> bool {
        self.custom().is_some() && self.link.is_none()
    }

    pub fn custom(&self) -> Option<&dyn CustomDevice> {
        match &self.kind {
            Kind::Physical(_) => None,
            Kind::Custom(device) => Some(&**device),
        }
    }

    /// Whether one process holds both, so that an op on one can use the other's variables.
    pub fn shares_task(&self, other: &Self) -> bool {
        self.link.as_ref().map(Arc::as_ptr) == other.link.as_ref().map(Arc::as_ptr)
    }
}
