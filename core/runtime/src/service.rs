//! Starting a plugin's service, and the engine that it gets.

use std::sync::Arc;

use tenon_abi::{Attrs, Dispatcher, Engine, Result, Server};

use crate::eager::{Context, ContextOptions};
use crate::state::State;
use crate::{Confined, DeviceName, Options, Runtime, Session, registry};

impl Runtime {
    /// The name and plugin of every service, by name.
    pub fn services(&self) -> Vec<(String, String)> {
        registry::names(&self.0.registries.services)
    }

    /// The name and plugin of every protocol by which a [`Cluster`](crate::Cluster) can be reached.
    pub fn protocols(&self) -> Vec<(String, String)> {
        registry::names(&self.0.registries.connectors)
    }

    /// Makes a server of the service called `name`, which has yet to be [started](Server::start).
    ///
    /// What it runs is not trusted, and may touch only the files that `options` allow. All of its
    /// contexts together keep to their `max_memory`. If the service's plugin has settings of those
    /// names, `allow_read` and `allow_write` allow one path more, and `max_memory` is the default.
    pub fn server(&self, name: &str, config: Attrs, options: &Options) -> Result<Box<dyn Server>> {
        let service = registry::find(&self.0.registries.services, "service", name)?;
        let setting = |key| self.0.settings.get(&format!("{}.{key}", service.plugin)).ok();
        let allowed = |paths: &[String], key| {
            let more = setting(key).and_then(|path| path.get::<String>());
            paths.iter().cloned().chain(more.filter(|path| !path.is_empty())).collect()
        };
        let read = allowed(&options.allow_read, "allow_read");
        let write = allowed(&options.allow_write, "allow_write");
        let files = Arc::new(Confined::new(self.files().clone(), read, write));
        let limit = options.max_memory.or(setting("max_memory").map(|x| x.get().unwrap_or(0)));
        let shared = Arc::new(State::new(files, limit));
        let engine = HostEngine { runtime: self.clone(), options: options.clone(), shared };
        service.item.create(config, Box::new(engine))
    }
}

struct HostEngine {
    runtime: Runtime,
    options: Options,
    shared: Arc<State>,
}

impl Engine for HostEngine {
    fn devices(&self) -> Result<Vec<(String, String)>> {
        let mut all = Vec::new();
        for platform in self.runtime.platforms() {
            let warn = |error: &_| tracing::warn!("leaving out some devices: {error}");
            let devices = platform.devices().inspect_err(warn).unwrap_or_default();
            for (index, device) in devices.into_iter().enumerate() {
                let name = DeviceName::new(&platform.device_type, index);
                all.push((name.to_string(), device.description()?));
            }
        }
        Ok(all)
    }

    fn open(&self, isolated: bool) -> Result<Box<dyn Dispatcher>> {
        let state = if isolated { Arc::new(self.shared.sibling()) } else { self.shared.clone() };
        let (graph, presets) = Default::default();
        let session = Session::with_state(&self.runtime, graph, &self.options, state, presets);
        Ok(Context::with_session(&session, &ContextOptions::default())?.dispatcher())
    }
}
