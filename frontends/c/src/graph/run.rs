//! `TF_SessionRun`. A run like an earlier one looks up no name and takes no lock on the graph.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::c_int;
use std::iter::repeat_with;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenon_abi::{NodeId, Output, Result, Tensor, ensure, status};
use tenon_c_types::{LOCAL_TASK, StatusOut, TF_Buffer, TF_Tensor, guard, slice};
use tenon_formats::proto::run_options::TraceLevel;
use tenon_formats::proto::{
    DeviceStepStats, Message, NodeExecStats, RunMetadata, RunOptions, StepStats,
};
use tenon_runtime::{Callable, NodeTiming};

use super::config::timeout;
use super::handles::{Operation, TF_Output, required};
use super::session::TF_Session;
use super::store::Graph;
use super::{decode, fill};

/// How many choices of feeds, fetches and targets a session keeps ready.
const MAX_PREPARED: usize = 64;

/// The callables of a session, by the [`Request::key`] that they answer.
#[derive(Default)]
pub struct Prepared(RwLock<FxHashMap<Box<[u64]>, Arc<Run>>>);

/// What a caller feeds, fetches and runs.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub feeds: &'a [TF_Output],
    pub fetches: &'a [TF_Output],
    pub targets: &'a [Option<Operation>],
}

/// A [`Request`] in the session's graph.
pub struct Resolved {
    pub feeds: Vec<Output>,
    pub fetches: Vec<Output>,
    pub targets: Vec<NodeId>,
}

pub struct Run {
    callable: Callable,
    /// A TF1 `Assign` keeps the tensor that it is given, but a caller may go on to reuse a feed.
    copies_feeds: bool,
    must_log_placement: AtomicBool,
}

impl Request<'_> {
    #[inline]
    fn key(&self) -> Result<SmallVec<[u64; 32]>> {
        let mut key = SmallVec::new();
        for ends in [self.feeds, self.fetches] {
            key.push(ends.len() as u64);
            for end in ends {
                key.push(end.operation()?.serial);
                key.push(end.index as u64);
            }
        }
        for &target in self.targets {
            key.push(required(target)?.serial);
        }
        Ok(key)
    }

    /// As in TensorFlow an operation goes by its name, so it may be from a copy of the graph.
    pub fn resolve(&self, graph: &Graph) -> Result<Resolved> {
        let node = |operation| find(graph, &required(operation)?.name.to_string_lossy());
        let values = |ends: &[TF_Output]| -> Result<Vec<Output>> {
            ends.iter().map(|end| graph.output(node(end.oper)?, end.index)).collect()
        };
        let targets = self.targets.iter().map(|&target| node(target)).collect::<Result<_>>()?;
        Ok(Resolved { feeds: values(self.feeds)?, fetches: values(self.fetches)?, targets })
    }
}

pub fn find(graph: &Graph, name: &str) -> Result<NodeId> {
    graph
        .find(name)
        .ok_or_else(|| status!(InvalidArgument, "the session's graph has no node '{name}'"))
}

impl Run {
    #[inline]
    fn feeds(&self, values: impl Iterator<Item = Result<Tensor>>) -> Result<SmallVec<[Tensor; 4]>> {
        let mut feeds = SmallVec::new();
        for value in values {
            let mut value = value?;
            if self.copies_feeds && value.dtype().is_plain() {
                value.bytes_mut()?;
            }
            feeds.push(value);
        }
        Ok(feeds)
    }
}

impl TF_Session {
    #[inline]
    fn run_for(&self, request: Request) -> Result<Arc<Run>> {
        let (key, runs) = (request.key()?, &self.prepared.0);
        if let Some(run) = runs.read().unwrap_or_else(PoisonError::into_inner).get(&key[..]) {
            return Ok(run.clone());
        }
        let run = {
            let mut graph = self.graph.lock();
            let resolved = request.resolve(&graph)?;
            Arc::new(self.prepare(&mut graph, &resolved, &BTreeSet::new())?)
        };
        let mut runs = runs.write().unwrap_or_else(PoisonError::into_inner);
        if runs.len() >= MAX_PREPARED {
            runs.clear();
        }
        Ok(runs.entry(key[..].into()).or_insert(run).clone())
    }

    /// `done` are the nodes that earlier parts of a partial run have run.
    pub(super) fn prepare(
        &self,
        graph: &mut Graph,
        request: &Resolved,
        done: &BTreeSet<NodeId>,
    ) -> Result<Run> {
        let Resolved { feeds, fetches, targets } = request;
        ensure!(
            fetches.len() + targets.len() > 0,
            "Must specify at least one target to fetch or execute."
        );
        self.extend(graph)?;
        let fed: HashSet<&Output> = feeds.iter().collect();
        let needed =
            graph.needed(fetches, targets, |value| fed.contains(&value), |id| done.contains(&id));
        for entry in needed.iter().map(|&id| &graph[id]) {
            self.config
                .check_device(&entry.def.device)
                .map_err(|error| error.context(entry.place()))?;
        }
        let [feeds, fetches] = [feeds, fetches]
            .map(|values| Vec::from_iter(values.iter().map(|&value| graph.label(value))));
        let [feeds, fetches] =
            [&feeds, &fetches].map(|labels| Vec::from_iter(labels.iter().map(String::as_str)));
        let name = |&id: &NodeId| graph[id].def.name.as_str();
        let (targets, done) =
            (Vec::from_iter(targets.iter().map(name)), Vec::from_iter(done.iter().map(name)));
        Ok(Run {
            callable: self.session.continuation(&feeds, &fetches, &targets, &done)?,
            copies_feeds: needed.iter().any(|&id| graph[id].def.op == "Assign"),
            must_log_placement: self.config.0.log_device_placement.into(),
        })
    }

    /// Runs it, and if `options` ask for a trace tells what took how long.
    #[inline]
    pub(super) fn execute(
        &self,
        run: &Run,
        values: impl Iterator<Item = Result<Tensor>>,
        options: &RunOptions,
    ) -> Result<(Vec<Tensor>, Option<StepStats>)> {
        let feeds = run.feeds(values)?;
        if run.must_log_placement.load(Ordering::Relaxed) {
            log_placement(run, &feeds)?;
        }
        let limit = timeout(options.timeout_in_ms).or(self.config.timeout());
        let timed = limit.map(|limit| self.closing.with_timeout(limit));
        let cancellation = timed.as_ref().unwrap_or(&self.closing);
        if options.trace_level() == TraceLevel::NoTrace {
            return Ok((run.callable.run_until(&feeds, cancellation)?, None));
        }
        let start = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (results, timings) = run.callable.run_profiled(&feeds, cancellation)?;
        Ok((results, Some(step_stats(start, timings))))
    }

    #[inline]
    pub(super) fn run(
        &self,
        request: Request,
        values: &[Option<&TF_Tensor>],
        options: Option<&TF_Buffer>,
        metadata: Option<&mut TF_Buffer>,
    ) -> Result<Vec<Tensor>> {
        self.check_open()?;
        let options = options.map_or(Ok(RunOptions::default()), |options| {
            decode("RunOptions proto", options.bytes())
        })?;
        let is_empty = metadata.as_ref().is_none_or(|metadata| metadata.bytes().is_empty());
        ensure!(is_empty, "Passing non-empty run_metadata is invalid.");
        let (results, step_stats) =
            self.execute(&*self.run_for(request)?, tensors(values), &options)?;
        if let Some(metadata) = metadata {
            metadata.clear();
            metadata.fill(RunMetadata { step_stats }.encode_to_vec())?;
        }
        Ok(results)
    }
}

#[inline]
pub fn tensors<'a>(values: &'a [Option<&TF_Tensor>]) -> impl Iterator<Item = Result<Tensor>> + 'a {
    values.iter().map(|value| {
        value.ok_or_else(|| status!(InvalidArgument, "a tensor to feed is null"))?.to_tensor()
    })
}

/// Reports a run, and gives its results to the caller, or after a failure nulls.
///
/// # Safety
///
/// `outputs` must have room for `count` tensors.
#[inline]
pub unsafe fn deliver(
    status: StatusOut,
    outputs: *mut Option<Box<TF_Tensor>>,
    count: c_int,
    run: impl FnOnce() -> Result<Vec<Tensor>>,
) {
    let results: SmallVec<[Box<TF_Tensor>; 8]> =
        guard(status, || run()?.into_iter().map(TF_Tensor::exclusive).collect());
    // SAFETY: the caller's promise.
    unsafe { fill(outputs, count, results.into_iter().map(Some).chain(repeat_with(|| None))) };
}

/// Whether an op only marks a feed, a fetch or the targets, and so is no node of the caller's.
fn is_marker(op: &str) -> bool {
    matches!(op, "_Arg" | "_Retval" | "_Effects")
}

#[cold]
fn log_placement(run: &Run, feeds: &[Tensor]) -> Result<()> {
    if run.must_log_placement.swap(false, Ordering::Relaxed) {
        for node in run.callable.explain(feeds)?.iter().filter(|node| !is_marker(&node.op)) {
            crate::log::print(&format!(
                "{}: ({}): {LOCAL_TASK}{}",
                node.name, node.op, node.device
            ));
        }
    }
    Ok(())
}

/// One node of a trace. `start` counts from the epoch.
pub fn node_stats(name: &str, op: &str, start: Duration, duration: Duration) -> NodeExecStats {
    let (micros, nanos) = (duration.as_micros() as i64, duration.as_nanos() as i64);
    NodeExecStats {
        timeline_label: format!("{name} = {op}()"),
        node_name: name.to_owned(),
        all_start_micros: start.as_micros() as i64,
        op_end_rel_micros: micros,
        all_end_rel_micros: micros,
        all_start_nanos: start.as_nanos() as i64,
        op_end_rel_nanos: nanos,
        all_end_rel_nanos: nanos,
    }
}

/// The nodes are shown one after another from `start`, each with the sum of its calls.
#[cold]
fn step_stats(mut start: Duration, timings: Vec<NodeTiming>) -> StepStats {
    let mut devices: BTreeMap<String, Vec<NodeExecStats>> = BTreeMap::new();
    for NodeTiming { node, duration, .. } in timings.into_iter().filter(|t| !is_marker(&t.node.op))
    {
        let stats = node_stats(&node.name, &node.op, start, duration);
        devices.entry(format!("{LOCAL_TASK}{}", node.device)).or_default().push(stats);
        start += duration;
    }
    let stats = |(device, node_stats)| DeviceStepStats { device, node_stats };
    StepStats { dev_stats: devices.into_iter().map(stats).collect() }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionRun(
    session: &TF_Session,
    options: Option<&TF_Buffer>,
    feeds: *const TF_Output,
    values: *const Option<&TF_Tensor>,
    feed_count: c_int,
    fetches: *const TF_Output,
    results: *mut Option<Box<TF_Tensor>>,
    fetch_count: c_int,
    targets: *const Option<Operation>,
    target_count: c_int,
    metadata: Option<&mut TF_Buffer>,
    status: StatusOut,
) {
    // SAFETY: by the header.
    unsafe {
        let (feeds, fetches) = (slice(feeds, feed_count), slice(fetches, fetch_count));
        let request = Request { feeds, fetches, targets: slice(targets, target_count) };
        deliver(status, results, fetch_count, || {
            session.run(request, slice(values, feed_count), options, metadata)
        })
    }
}
