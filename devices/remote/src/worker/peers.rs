//! The other tasks, as a client has named them to this worker.

use std::collections::HashMap;
use std::sync::Mutex;

use tenon_abi::{Result, status};
use tenon_formats::proto::ServerDef;

use crate::lock;
use crate::peer::Peer;
use crate::settings::Settings;

/// The tasks of one client's cluster, from which this worker may have to fetch tensors.
pub struct Peers {
    settings: Settings,
    cluster: Mutex<Cluster>,
}

#[derive(Default)]
struct Cluster {
    view: u64,
    own_task: String,
    /// Each task's address, and the way there once it has been needed.
    tasks: HashMap<String, (String, Option<Peer>)>,
}

impl Peers {
    pub fn new(settings: Settings) -> Self {
        Self { settings, cluster: Mutex::default() }
    }

    /// Takes up the client's latest view. One that only counts up comes with no tasks.
    pub fn update(&self, def: &ServerDef, view: u64) {
        let name =
            |job: &str, index: i32| format!("/job:{job}/replica:{}/task:{index}", def.replica);
        let mut cluster = lock(&self.cluster);
        cluster.view = view;
        let Some(jobs) = def.cluster.as_ref().map(|cluster| &cluster.job) else { return };
        cluster.own_task = name(&def.job_name, def.task_index);
        cluster.tasks.clear();
        for job in jobs {
            for (&index, address) in &job.tasks {
                cluster.tasks.insert(name(&job.name, index), (address.clone(), None));
            }
        }
    }

    pub fn view(&self) -> u64 {
        lock(&self.cluster).view
    }

    /// What the client calls this worker.
    pub fn own_task(&self) -> String {
        lock(&self.cluster).own_task.clone()
    }

    /// The way to a task, unless it is this one.
    pub fn find(&self, task: &str) -> Result<Option<Peer>> {
        let mut cluster = lock(&self.cluster);
        if task == cluster.own_task {
            return Ok(None);
        }
        let unknown = || status!(InvalidArgument, "the cluster has no task {task:?}");
        let (address, peer) = cluster.tasks.get_mut(task).ok_or_else(unknown)?;
        if peer.is_none() {
            *peer = Some(Peer::new(address, &self.settings)?);
        }
        Ok(peer.clone())
    }
}
