//! The contexts that a worker holds for its clients, from their creation to their end.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenon_abi::{Engine, Host, Level, Result, bail, ensure, status};

use super::context::ClientContext;
use super::peers::Peers;
use super::rendezvous::Rendezvous;
use crate::proto::*;
use crate::settings::Settings;
use crate::{lock, unique_id};

/// How long a context lasts in silence if its client has named no time.
const DEFAULT_LEASE: Duration = Duration::from_secs(3600);
/// What TensorFlow says of its CPUs. Clients only show it.
const NOMINAL_MEMORY: i64 = 256 << 20;

pub struct Worker {
    pub settings: Settings,
    pub rendezvous: Arc<Rendezvous>,
    /// Its name until a client gives it another.
    task: String,
    engine: Box<dyn Engine>,
    host: Arc<dyn Host>,
    /// Named without the task.
    devices: Vec<DeviceAttributes>,
    contexts: Mutex<HashMap<u64, Arc<ClientContext>>>,
}

impl Worker {
    pub fn new(
        task: String,
        engine: Box<dyn Engine>,
        host: Arc<dyn Host>,
        settings: Settings,
    ) -> Result<Self> {
        let describe = |(name, physical_device_desc): (String, String)| DeviceAttributes {
            device_type: name.split(':').nth(1).unwrap_or_default().to_owned(),
            name,
            memory_limit: NOMINAL_MEMORY,
            incarnation: unique_id(),
            physical_device_desc,
        };
        let devices = engine.devices()?.into_iter().map(describe).collect();
        let (rendezvous, contexts) = Default::default();
        Ok(Self { settings, rendezvous, task, engine, host, devices, contexts })
    }

    fn devices_of(&self, task: &str) -> Vec<DeviceAttributes> {
        let named = |device: &DeviceAttributes| DeviceAttributes {
            name: format!("{task}{}", device.name),
            ..device.clone()
        };
        self.devices.iter().map(named).collect()
    }

    pub fn status(&self) -> GetStatusResponse {
        GetStatusResponse { device_attributes: self.devices_of(&self.task) }
    }

    /// A client's context, whose lease this renews.
    pub fn context(&self, id: u64) -> Result<Arc<ClientContext>> {
        let context = lock(&self.contexts).get(&id).cloned().ok_or_else(|| {
            status!(Aborted, "there is no context {id}: the worker was restarted, or it expired")
        })?;
        context.renew();
        Ok(context)
    }

    pub fn create(&self, request: CreateContextRequest) -> Result<CreateContextResponse> {
        let (id, def) = (request.context_id, request.server_def.unwrap_or_default());
        let mut contexts = lock(&self.contexts);
        ensure!(!contexts.contains_key(&id), "there is a context {id} already");
        if contexts.len() >= self.settings.max_contexts {
            bail!(
                ResourceExhausted,
                "the worker holds its limit of {} contexts (--max-contexts)",
                contexts.len()
            );
        }
        let seconds = u64::try_from(request.keep_alive_secs).ok().filter(|&seconds| seconds > 0);
        let lease = seconds.map_or(DEFAULT_LEASE, Duration::from_secs);
        let isolated = def.default_session_config.as_ref().is_some_and(|c| c.isolate_session_state);
        let (dispatcher, peers) = (self.engine.open(isolated)?, Peers::new(self.settings.clone()));
        peers.update(&def, request.context_view_id);
        let device_attributes = self.devices_of(&peers.own_task());
        let context = ClientContext::new(id, dispatcher, lease, peers, self.rendezvous.clone());
        contexts.insert(id, Arc::new(context));
        self.host.log(Level::Info, &format!("opened the context {id}"));
        Ok(CreateContextResponse { device_attributes })
    }

    pub fn update(&self, request: UpdateContextRequest) -> Result<UpdateContextResponse> {
        let peers = &self.context(request.context_id)?.peers;
        peers.update(&request.server_def.unwrap_or_default(), request.context_view_id);
        Ok(UpdateContextResponse { device_attributes: self.devices_of(&peers.own_task()) })
    }

    pub fn close(&self, request: &CloseContextRequest) -> Result<Empty> {
        // A request from before an update of the cluster is about a membership that is over.
        let is_current =
            |context: Arc<ClientContext>| context.peers.view() <= request.context_view_id;
        if self.context(request.context_id).is_ok_and(is_current) {
            self.remove(request.context_id, "closed");
        }
        Ok(Empty {})
    }

    /// For ever, frees the contexts of clients that have vanished.
    pub async fn expire_leases(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let contexts = lock(&self.contexts).clone();
            for (id, _) in contexts.into_iter().filter(|(_, context)| context.has_expired()) {
                self.remove(id, "gave up");
            }
        }
    }

    fn remove(&self, id: u64, how: &str) {
        let Some(context) = lock(&self.contexts).remove(&id) else { return };
        context.dispatcher.cancel();
        self.host.log(Level::Info, &format!("{how} the context {id}"));
    }
}
