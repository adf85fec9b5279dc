//! A context's place in a cluster: the tasks that it reaches, and their devices.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tenon_abi::{Attrs, CPU, Result, bail, ensure, status};

use super::Context;
use super::link::Link;
use super::place::{Kind, Place};
use crate::{Cluster, DeviceName, TaskName, lock, registry};

#[derive(Default)]
pub(super) struct Membership {
    view: Mutex<Arc<View>>,
    /// Held while the cluster changes, which may take seconds, in which ops go on.
    changing: Mutex<()>,
}

#[derive(Default)]
struct View {
    cluster: Cluster,
    members: BTreeMap<TaskName, Member>,
}

#[derive(Clone)]
struct Member {
    link: Arc<Link>,
    places: Vec<Arc<Place>>,
}

impl Member {
    fn new(task: &TaskName, link: Arc<Link>) -> Result<Self> {
        let place = |(name, device): (String, _)| {
            let name = DeviceName { task: Some(task.clone()), ..name.parse()? };
            Ok(Arc::new(Place { name, kind: Kind::Custom(device), link: Some(link.clone()) }))
        };
        let places = link.connection.devices()?.into_iter().map(place).collect::<Result<_>>()?;
        Ok(Self { link, places })
    }
}

impl Context {
    /// Connects afresh to every other task of a cluster, whose devices can then be named as in
    /// `/job:worker/task:0/device:CPU:0`. If any cannot be reached, nothing changes.
    ///
    /// Values on the tasks of an earlier cluster stay usable for as long as those run.
    pub fn set_cluster(&self, cluster: &Cluster) -> Result<()> {
        self.join(cluster, false)
    }

    /// As [`set_cluster`](Self::set_cluster), but a worker that is at the same address as before,
    /// and has not been restarted or lost, keeps its tensors and variables, under any name.
    pub fn update_cluster(&self, cluster: &Cluster) -> Result<()> {
        self.join(cluster, true)
    }

    /// The cluster that it is in. Until it is given one, that has no tasks.
    pub fn cluster(&self) -> Cluster {
        self.view().cluster.clone()
    }

    /// Whether anything answers at a task's address, be it a new process.
    pub fn is_alive(&self, task: &TaskName) -> Result<bool> {
        let view = self.view();
        Ok(*task == view.cluster.own || view.member(task)?.link.connection.ping().is_ok())
    }

    /// The devices of the other tasks.
    pub fn remote_devices(&self) -> Vec<DeviceName> {
        let view = self.view();
        let places = view.members.values().flat_map(|member| &member.places);
        places.map(|place| place.name.clone()).collect()
    }

    /// A device's name as TensorFlow writes it, in which a local one has this process's task.
    #[doc(hidden)]
    pub fn full_name(&self, device: &DeviceName) -> String {
        match device.task {
            Some(_) => device.to_string(),
            None => format!("{}{device}", self.view().cluster.own),
        }
    }

    /// Reads a device's name, and drops this process's own task from it.
    pub(super) fn localized(&self, name: &str) -> Result<DeviceName> {
        let mut name: DeviceName = name.parse()?;
        name.task.take_if(|task| *task == self.view().cluster.own);
        Ok(name)
    }

    /// Under soft placement, a task's CPU stands in for a device that it lacks.
    pub(super) fn remote_place(&self, task: &TaskName, name: &DeviceName) -> Result<Arc<Place>> {
        let view = self.view();
        let places = &view.member(task)?.places;
        let stands_in =
            |place: &&Arc<Place>| self.0.options.soft_placement && place.name.device_type == CPU;
        let found = places.iter().find(|place| place.name == *name);
        found.or_else(|| places.iter().find(stands_in)).cloned().ok_or_else(|| {
            let known = Vec::from_iter(places.iter().map(|place| place.name.to_string()));
            status!(InvalidArgument, "there is no {name}; the task has [{}]", known.join(", "))
        })
    }

    fn view(&self) -> Arc<View> {
        lock(&self.0.membership.view).clone()
    }

    fn join(&self, cluster: &Cluster, keep: bool) -> Result<()> {
        let _changing = lock(&self.0.membership.changing);
        let old = if keep { self.view() } else { Arc::default() };
        let others = cluster.tasks.iter().filter(|(task, _)| **task != cluster.own);
        let reach = |(task, address): (&TaskName, &String)| {
            let member = match old.reusable(cluster, task, address) {
                Some(member) => member,
                None => self.connect(cluster, task, address),
            };
            Ok((task.clone(), member.map_err(|error| error.context(task))?))
        };
        // All at once, so that the wait for tasks that are down is not multiplied.
        let members = thread::scope(|scope| {
            let start = |other| thread::Builder::new().spawn_scoped(scope, move || reach(other));
            let threads: Vec<_> = others.map(start).collect();
            let lost = |_| status!(Internal, "a connecting thread panicked");
            threads.into_iter().map(|thread| thread?.join().map_err(lost)?).collect::<Result<_>>()
        })?;
        let view = Arc::new(View { cluster: cluster.clone(), members });
        // Closing a connection may wait, so the old view is dropped after the lock.
        let replaced = std::mem::replace(&mut *lock(&self.0.membership.view), view);
        drop(replaced);
        Ok(())
    }

    fn connect(&self, cluster: &Cluster, task: &TaskName, address: &str) -> Result<Member> {
        ensure!(*task != TaskName::local(), "that name is this process's: rename the job");
        let connectors = &self.runtime().0.registries.connectors;
        let connector = registry::find(connectors, "protocol", &cluster.protocol)?;
        let milliseconds = |time: Duration| i64::try_from(time.as_millis()).unwrap_or(i64::MAX);
        let mut config = Attrs::default();
        config.set("job", task.job.as_str());
        config.set("task", task.index as i64);
        config.set("address", address);
        config.set("isolated", cluster.isolated);
        config.set("keep_alive_ms", milliseconds(cluster.keep_alive));
        config.set("patience_ms", milliseconds(cluster.patience));
        Member::new(task, Arc::new(Link::new(&connector.plugin, connector.item.connect(config)?)))
    }
}

impl View {
    fn member(&self, task: &TaskName) -> Result<&Member> {
        if self.members.is_empty() {
            bail!(InvalidArgument, "there is no task {task}: the context is in no cluster");
        }
        self.cluster.address(task)?;
        self.members.get(task).ok_or_else(|| status!(InvalidArgument, "{task} is this process"))
    }

    /// What this view has at an address of another cluster, if that is still good.
    fn reusable(&self, new: &Cluster, task: &TaskName, address: &str) -> Option<Result<Member>> {
        let same_terms =
            (new.isolated, &new.protocol) == (self.cluster.isolated, &self.cluster.protocol);
        let is_there = |(name, _): &(&TaskName, &Member)| self.cluster.tasks[name] == address;
        let candidates = self.members.iter().filter(is_there);
        let (name, member) = candidates.max_by_key(|(name, _)| *name == task)?;
        (same_terms && member.link.connection.check().is_ok()).then(|| match name == task {
            true => Ok(member.clone()),
            false => Member::new(task, member.link.clone()),
        })
    }
}
