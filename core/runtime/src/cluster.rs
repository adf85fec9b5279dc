//! The description of a cluster: which tasks there are, and where.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde_json::Value;
use tenon_abi::{Result, Status, bail, ensure, status};
use tenon_formats::proto::ServerDef;

/// One process of a cluster. It reads as `/job:worker/task:1`, where the task may be left out if it
/// is 0, and a replica is passed over.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct TaskName {
    /// Its job.
    pub job: String,
    /// Its number in that job.
    pub index: usize,
}

impl TaskName {
    /// Checks the job's name, which must be a letter and then letters, digits or underscores.
    pub fn new(job: &str, index: usize) -> Result<Self> {
        let valid = job.starts_with(|first: char| first.is_ascii_alphabetic())
            && job.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(valid, "the job {job:?} must be a letter and then letters, digits or underscores");
        ensure!(i32::try_from(index).is_ok(), "the task number {index} is too large");
        Ok(Self { job: job.to_owned(), index })
    }

    /// What a process that is in no cluster calls itself.
    pub(crate) fn local() -> Self {
        Self { job: "localhost".to_owned(), index: 0 }
    }

    /// The task in a device's name, if that has a job.
    pub(crate) fn within(text: &str) -> Result<Option<Self>> {
        let part = |key| {
            text.split('/').find_map(|part| part.strip_prefix(key)).filter(|value| *value != "*")
        };
        let Some(job) = part("job:") else { return Ok(None) };
        let invalid = |_| status!(InvalidArgument, "the task in {text:?} must be a number");
        Self::new(job, part("task:").map_or(Ok(0), str::parse).map_err(invalid)?).map(Some)
    }
}

impl FromStr for TaskName {
    type Err = Status;
    fn from_str(text: &str) -> Result<Self> {
        Self::within(text)?.ok_or_else(|| {
            status!(InvalidArgument, "{text:?} is no task: write it as in /job:worker/task:0")
        })
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/job:{}/replica:0/task:{}", self.job, self.index)
    }
}

/// A cluster, as one of its clients sees it.
///
/// It reads as `worker=HOST:PORT,HOST:PORT`, where a further `JOB=` starts another job.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cluster {
    /// Each task's `HOST:PORT`.
    pub tasks: BTreeMap<TaskName, String>,
    /// The name of this process, whose devices are the local ones. It need not be among the tasks.
    pub own: TaskName,
    /// The name under which a plugin speaks to the tasks. The default is `grpc`.
    pub protocol: String,
    /// Whether named variables are this client's alone. By default a task's clients share them.
    pub isolated: bool,
    /// How long a task keeps this client's state once it falls silent. The default is a minute.
    pub keep_alive: Duration,
    /// How long to wait for a task that is not up yet. The default is ten seconds.
    pub patience: Duration,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            tasks: BTreeMap::new(),
            own: TaskName::local(),
            protocol: "grpc".to_owned(),
            isolated: false,
            keep_alive: Duration::from_secs(60),
            patience: Duration::from_secs(10),
        }
    }
}

impl Cluster {
    /// Reads TensorFlow's `ServerDef`.
    #[doc(hidden)]
    pub fn from_server_def(def: &ServerDef) -> Result<Self> {
        let name = |job: &str, index: i32| {
            let negative = |_| status!(InvalidArgument, "the job {job} has a task {index}");
            TaskName::new(job, index.try_into().map_err(negative)?)
        };
        let mut cluster = Self { own: name(&def.job_name, def.task_index)?, ..Self::default() };
        for job in def.cluster.iter().flat_map(|cluster| &cluster.job) {
            for (&index, address) in &job.tasks {
                cluster.add(name(&job.name, index)?, address)?;
            }
        }
        cluster.own_address()?;
        cluster.protocol.clone_from(&def.protocol);
        cluster.isolated =
            def.default_session_config.as_ref().is_some_and(|config| config.isolate_session_state);
        Ok(cluster)
    }

    /// Reads the JSON of the environment variable `TF_CONFIG`.
    pub fn from_tf_config(text: &str) -> Result<Self> {
        let wrong = |what: &str| status!(InvalidArgument, "TF_CONFIG {what}");
        let json: Value =
            serde_json::from_str(text).map_err(|error| wrong(&format!("is not JSON ({error})")))?;
        let mut cluster = Self::default();
        let jobs = json["cluster"].as_object().ok_or_else(|| wrong("has no \"cluster\""))?;
        for (job, tasks) in jobs {
            let unlisted = || wrong(&format!("must list the addresses of the job {job}"));
            let tasks: Option<Vec<(usize, &Value)>> = match tasks {
                Value::Array(dense) => Some(dense.iter().enumerate().collect()),
                Value::Object(sparse) => {
                    sparse.iter().map(|(key, value)| Some((key.parse().ok()?, value))).collect()
                }
                _ => None,
            };
            for (index, address) in tasks.ok_or_else(unlisted)? {
                cluster.add(TaskName::new(job, index)?, address.as_str().ok_or_else(unlisted)?)?;
            }
        }
        if let Some(job) = json["task"]["type"].as_str() {
            let index = match &json["task"]["index"] {
                Value::Null => Some(0),
                Value::String(digits) => digits.parse().ok(),
                number => number.to_string().parse().ok(),
            };
            cluster.own = TaskName::new(job, index.ok_or_else(|| wrong("has a bad task index"))?)?;
        }
        if let Some(protocol) = json["rpc_layer"].as_str() {
            protocol.clone_into(&mut cluster.protocol);
        }
        Ok(cluster)
    }

    /// The address that the others have for this process.
    pub fn own_address(&self) -> Result<&str> {
        self.address(&self.own)
    }

    pub(crate) fn address(&self, task: &TaskName) -> Result<&str> {
        self.tasks.get(task).map(String::as_str).ok_or_else(|| {
            let known = Vec::from_iter(self.tasks.keys().map(TaskName::to_string)).join(", ");
            status!(InvalidArgument, "the cluster has no task {task}; its tasks are [{known}]")
        })
    }

    fn add(&mut self, task: TaskName, address: &str) -> Result<()> {
        let parts = address.rsplit_once(':');
        let valid = parts.is_some_and(|(host, port)| {
            !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
        });
        ensure!(valid, "the address of {task} must be HOST:PORT, not {address:?}");
        ensure!(!self.tasks.contains_key(&task), "the cluster has {task} twice");
        self.tasks.insert(task, address.to_owned());
        Ok(())
    }
}

impl FromStr for Cluster {
    type Err = Status;
    fn from_str(text: &str) -> Result<Self> {
        let (mut cluster, mut job) = (Self::default(), None);
        for word in text.split(',') {
            let address = word.split_once('=').map_or(word, |(name, address)| {
                job = Some(name.trim());
                address
            });
            let Some(job) = job else {
                bail!(InvalidArgument, "write the cluster as in worker=HOST:PORT,HOST:PORT");
            };
            let index = cluster.tasks.keys().filter(|task| task.job == job).count();
            cluster.add(TaskName::new(job, index)?, address.trim())?;
        }
        Ok(cluster)
    }
}
