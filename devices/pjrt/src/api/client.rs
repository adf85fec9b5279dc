//! A library's client, and the devices that it drives.

use std::sync::Arc;

use tenon_abi::{Result, bail};

use super::Api;
use super::calls::{self, Handle, NamedValue, Scalar, Versioned};

/// Everything that a client made holds it, so that it is destroyed last.
pub struct Client {
    pub(super) api: Api,
    pub(super) handle: Handle,
}

/// One of a client's devices.
pub struct Accelerator {
    pub(super) client: Arc<Client>,
    pub(super) handle: Handle,
    pub(super) id: i32,
    /// As in `cpu` or `cuda`.
    platform: String,
    /// The model of the hardware.
    kind: String,
}

impl Client {
    pub(super) fn new(api: Api, options: &str) -> Result<Arc<Self>> {
        let options = options.split(',').map(str::trim).filter(|option| !option.is_empty());
        let options: Vec<_> = options.map(named_value).collect::<Result<_>>()?;
        let (options, option_count) = (options.as_ptr(), options.len());
        let request = calls::ClientCreate { options, option_count, ..Default::default() };
        // SAFETY: the options, and the text that they point into, outlive the call.
        let handle = unsafe { api.call(request) }?.client;
        Ok(Arc::new(Self { api, handle }))
    }

    /// The devices that this process can run programs on.
    pub fn accelerators(self: &Arc<Self>) -> Result<Vec<Accelerator>> {
        let (api, client) = (self.api, self.handle);
        // SAFETY: the client owns all that these calls return, and is alive.
        unsafe {
            let platform = api.call(calls::ClientPlatformName { client, ..Default::default() })?;
            let describe = |device| {
                let calls::DeviceGetDescription { description, .. } =
                    api.call(calls::DeviceGetDescription { device, ..Default::default() })?;
                let kind = calls::DeviceDescriptionKind { description, ..Default::default() };
                Ok(Accelerator {
                    client: self.clone(),
                    handle: device,
                    id: api.call(calls::DeviceDescriptionId { description, id: 0 })?.id,
                    platform: platform.name.to_text(),
                    kind: api.call(kind)?.kind.to_text(),
                })
            };
            let listing = calls::ClientAddressableDevices { client, ..Default::default() };
            api.call(listing)?.devices.to_vec().into_iter().map(describe).collect()
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: nothing that the client made is left.
        let _ = unsafe { self.api.call(calls::ClientDestroy { client: self.handle }) };
    }
}

impl Accelerator {
    /// Whether this is XLA's own back end for the host's processor.
    pub fn is_cpu(&self) -> bool {
        self.platform == "cpu"
    }

    pub fn description(&self) -> String {
        let Self { platform, kind, client, .. } = self;
        format!("{kind}, through PJRT 0.{} for {platform}", client.api.minor)
    }
}

/// Reads `name=value`, whose type is the first that the value spells. The result points into it.
fn named_value(option: &str) -> Result<Versioned<NamedValue, 0>> {
    let Some((name, text)) = option.split_once('=') else {
        bail!(InvalidArgument, "pjrt.options must be a list of name=value, but has {option:?}");
    };
    let (kind, value, len) = match (text.parse(), text.parse(), text.parse()) {
        (Ok(integer), ..) => (1, Scalar { integer }, 1),
        (_, Ok(float), _) => (3, Scalar { float }, 1),
        (.., Ok(flag)) => (4, Scalar { flag }, 1),
        _ => (0, Scalar { text: text.as_ptr() }, text.len()),
    };
    Ok(Versioned::new(NamedValue { name: name.as_bytes().into(), kind, value, len }))
}
