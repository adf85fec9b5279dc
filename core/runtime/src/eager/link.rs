//! A connection to another task, and the functions that it has been sent.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tenon_abi::{Connection, Function, Result};
use tenon_formats::proto::Message;

use super::executor::Promise;
use crate::encode::portable_functions;
use crate::{Session, lock};

pub(super) struct Link {
    plugin: String,
    pub connection: Arc<dyn Connection>,
    /// By their names here.
    functions: Mutex<HashMap<String, Sent>>,
    serial: AtomicUsize,
    /// Kept once the executor knows the outcome of the last op that was started here.
    pub last_started: Mutex<Option<Promise>>,
}

/// A function and all that it calls, on another task. Dropping it removes them.
pub struct RemoteFunction {
    plugin: String,
    connection: Arc<dyn Connection>,
    /// The function's own comes last.
    names: Vec<String>,
}

struct Sent {
    remote: Arc<RemoteFunction>,
    /// What each name stood for at the time.
    sources: Vec<(String, Arc<Function>)>,
}

impl Sent {
    fn is_current(&self, session: &Session) -> bool {
        let holds = |(name, then): &(String, _)| {
            session.function(name).is_ok_and(|now| Arc::ptr_eq(&now, then))
        };
        self.sources.iter().all(holds)
    }
}

impl Link {
    pub fn new(plugin: &str, connection: Box<dyn Connection>) -> Self {
        let (functions, serial, last_started) = Default::default();
        let (plugin, connection) = (plugin.to_owned(), connection.into());
        Self { plugin, connection, functions, serial, last_started }
    }

    /// One of the session's functions, which is sent unless it has been since it last changed.
    pub fn function(&self, session: &Session, name: &str) -> Result<Arc<RemoteFunction>> {
        let mut functions = lock(&self.functions);
        if let Some(sent) = functions.get(name).filter(|sent| sent.is_current(session)) {
            return Ok(sent.remote.clone());
        }
        functions.retain(|_, sent| sent.is_current(session));
        let root = session.function(name)?;
        let names = session.functions_called_by(&root)?.into_iter().chain([name.to_owned()]);
        let sources = names.map(|name| session.function(&name).map(|function| (name, function)));
        let sources = sources.collect::<Result<_>>()?;
        let remote = Arc::new(self.send(session, name, &root)?);
        functions.insert(name.to_owned(), Sent { remote: remote.clone(), sources });
        Ok(remote)
    }

    pub fn send(&self, session: &Session, name: &str, root: &Function) -> Result<RemoteFunction> {
        let suffix = format!("_{}", self.serial.fetch_add(1, Ordering::Relaxed));
        let callees = session.functions_called_by(root)?;
        let (plugin, connection) = (self.plugin.clone(), self.connection.clone());
        let mut remote = RemoteFunction { plugin, connection, names: Vec::new() };
        for def in portable_functions(session, (name, root), &callees, &suffix)? {
            self.connection.define(def.encode_to_vec())?;
            remote.names.extend(def.signature.map(|signature| signature.name));
        }
        Ok(remote)
    }
}

impl RemoteFunction {
    /// Its name on the task.
    pub fn name(&self) -> &str {
        self.names.last().map_or("", String::as_str)
    }

    /// The plugin that reaches the task.
    pub fn plugin(&self) -> &str {
        &self.plugin
    }
}

impl Drop for RemoteFunction {
    fn drop(&mut self) {
        // A task that cannot be told has lost them anyway.
        self.names.iter().for_each(|name| _ = self.connection.undefine(name));
    }
}
