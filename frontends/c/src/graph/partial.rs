//! Partial runs. Each part is a run of its own, which also fetches what later parts will read of
//! its nodes, and is fed what it reads of earlier ones. So no node runs twice.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tenon_abi::{NodeId, Output, Result, Tensor, Use, bail, ensure, status};
use tenon_c_types::{StatusOut, TF_Tensor, Text, c_string, guard, slice};
use tenon_formats::proto::RunOptions;

use super::handles::{Operation, TF_Output};
use super::lock;
use super::run::{Request, Resolved, deliver, tensors};
use super::session::TF_Session;
use super::store::Graph;

#[derive(Clone)]
pub struct PartialRun {
    /// The feeds and fetches that were announced, and whether each is still to come.
    feeds: BTreeMap<Output, bool>,
    fetches: BTreeMap<Output, bool>,
    targets: Vec<NodeId>,
    /// The nodes that the whole run needs.
    needed: BTreeSet<NodeId>,
    /// Those in or after TF1 control flow, whose values may not exist, and so are not kept.
    gated: BTreeSet<NodeId>,
    /// What has been fed, and what has been computed and is still to be read.
    values: BTreeMap<Output, Tensor>,
    done: BTreeSet<NodeId>,
}

impl PartialRun {
    fn new(graph: &Graph, Resolved { feeds, fetches, targets }: Resolved) -> Self {
        let pending =
            |values: &[Output]| BTreeMap::from_iter(values.iter().map(|&value| (value, true)));
        let feeds = pending(&feeds);
        let needed =
            graph.needed(&fetches, &targets, |value| feeds.contains_key(&value), |_| false);
        let is_gate =
            |&id: &NodeId| matches!(graph[id].def.op.trim_start_matches("Ref"), "Switch" | "Enter");
        let gated = graph.after(needed.iter().copied().filter(is_gate));
        let (values, done) = Default::default();
        Self { feeds, fetches: pending(&fetches), targets, needed, gated, values, done }
    }

    fn is_over(&self) -> bool {
        !self.feeds.values().chain(self.fetches.values()).any(|&is_pending| is_pending)
    }

    /// Takes in one part, and says what to run for it. Its first fetches are the caller's.
    fn plan(
        &mut self,
        graph: &Graph,
        part: Resolved,
        values: Vec<Tensor>,
    ) -> Result<(Resolved, BTreeSet<NodeId>)> {
        let Resolved { feeds, mut fetches, mut targets } = part;
        ensure!(feeds.len() == values.len(), "each feed needs a tensor");
        tick_off(graph, &mut self.feeds, &feeds, "feed")?;
        tick_off(graph, &mut self.fetches, &fetches, "fetch")?;
        self.values.extend(feeds.into_iter().zip(values));
        if self.is_over() {
            targets.extend(&self.targets);
        }
        targets.retain(|target| !self.done.contains(target));

        let is_given = |value| self.values.contains_key(&value) || self.feeds.contains_key(&value);
        let now = graph.needed(&fetches, &targets, is_given, |id| self.done.contains(&id));
        let inputs = || now.iter().flat_map(|&id| &graph[id].inputs);
        if let Some(&unfed) =
            inputs().chain(&fetches).find(|value| self.feeds.get(value) == Some(&true))
        {
            bail!(
                InvalidArgument,
                "the fetches can't be computed from the feeds that have been fed so far: {} is missing",
                graph.label(unfed)
            );
        }
        if let Some(&again) =
            now.iter().find(|&id| self.done.contains(id) && changes_state(graph, *id))
        {
            bail!(
                Unimplemented,
                "{} would run twice, as it follows TF1 control flow or gives a variable: fetch all that depends on it in one part",
                graph[again].place()
            );
        }
        let feeds = BTreeSet::from_iter(
            inputs().chain(&fetches).copied().filter(|value| self.values.contains_key(value)),
        );

        let runs_later =
            |id: &&NodeId| self.gated.contains(id) || !(now.contains(id) || self.done.contains(id));
        let later = self.needed.iter().filter(runs_later).flat_map(|&id| &graph[id].inputs);
        let later = later.chain(self.fetches.keys().filter(|value| self.fetches[value]));
        let can_keep = |value: &&Output| {
            now.contains(&value.node)
                && !self.gated.contains(&value.node)
                && is_read_as_value(graph, **value)
                && !is_given(**value)
        };
        fetches.extend(BTreeSet::from_iter(later.filter(can_keep)));
        Ok((Resolved { feeds: feeds.into_iter().collect(), fetches, targets }, now))
    }
}

fn tick_off(
    graph: &Graph,
    announced: &mut BTreeMap<Output, bool>,
    values: &[Output],
    kind: &str,
) -> Result<()> {
    for &value in values {
        let label = graph.label(value);
        let unknown = || {
            status!(InvalidArgument, "The {kind} {label} was not specified in partial_run_setup.")
        };
        let is_pending = announced.get_mut(&value).ok_or_else(unknown)?;
        ensure!(std::mem::take(is_pending), "The {kind} {label} has already been used.");
    }
    Ok(())
}

/// A variable is not, as it is to be read when its reader runs; what an assignment gives may be.
fn is_read_as_value(graph: &Graph, value: Output) -> bool {
    let entry = &graph[value.node];
    let mut uses = entry.uses.iter().filter(|edge| edge.output() == Some(value.index));
    let writes = |edge: &Use| {
        graph[edge.consumer].parameters.get(edge.position as usize).is_some_and(|port| port.is_ref)
    };
    !graph.port(value).is_ref || !(entry.inputs.is_empty() || uses.any(writes))
}

/// Whether a second run of a node could be told from the first.
fn changes_state(graph: &Graph, id: NodeId) -> bool {
    const HARMLESS: [&str; 8] =
        ["Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond", "Variable", "VariableV2"];
    graph[id].signature.is_stateful
        && !HARMLESS.contains(&graph[id].def.op.trim_start_matches("Ref"))
}

impl TF_Session {
    pub(super) fn set_up_partial_run(&self, request: Request) -> Result<*mut c_char> {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        self.check_open()?;
        let mut graph = self.graph.lock();
        let request = request.resolve(&graph)?;
        self.prepare(&mut graph, &request, &BTreeSet::new())?;
        let handle = format!("partial run {}", STARTED.fetch_add(1, Ordering::Relaxed));
        let run = Arc::new(Mutex::new(PartialRun::new(&graph, request)));
        lock(&self.partial_runs).insert(handle.clone().into(), run);
        Ok(c_string(&handle).into_raw())
    }

    pub(super) fn run_part(
        &self,
        handle: Text,
        request: Request,
        values: &[Option<&TF_Tensor>],
    ) -> Result<Vec<Tensor>> {
        self.check_open()?;
        let shared = lock(&self.partial_runs).get(handle.bytes()).cloned();
        let shared = shared.ok_or_else(|| {
            status!(InvalidArgument, "Must run 'setup' before performing partial runs!")
        })?;
        let mut current = lock(&shared);
        // A part that is refused leaves the run as it was.
        let (mut next, mut graph) = (current.clone(), self.graph.lock());
        let (part, nodes) =
            next.plan(&graph, request.resolve(&graph)?, tensors(values).collect::<Result<_>>()?)?;
        let is_idle = part.fetches.is_empty() && part.targets.is_empty();
        let run = (!is_idle).then(|| self.prepare(&mut graph, &part, &next.done)).transpose()?;
        drop(graph);

        let feeds = part.feeds.iter().map(|feed| Ok(next.values[feed].clone()));
        let outcome: Result<Vec<Tensor>> = run
            .map_or(Ok(Vec::new()), |run| Ok(self.execute(&run, feeds, &RunOptions::default())?.0));
        if outcome.is_err() || next.is_over() {
            lock(&self.partial_runs).remove(handle.bytes());
        }
        let mut results = outcome?;
        next.values.extend(part.fetches.into_iter().zip(results.iter().cloned()));
        next.done.extend(nodes);
        *current = next;
        results.truncate(request.fetches.len());
        Ok(results)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionPRunSetup(
    session: &TF_Session,
    feeds: *const TF_Output,
    feed_count: c_int,
    fetches: *const TF_Output,
    fetch_count: c_int,
    targets: *const Option<Operation>,
    target_count: c_int,
    handle: &mut MaybeUninit<*mut c_char>,
    status: StatusOut,
) {
    // SAFETY: by the header.
    let request = unsafe {
        Request {
            feeds: slice(feeds, feed_count),
            fetches: slice(fetches, fetch_count),
            targets: slice(targets, target_count),
        }
    };
    handle.write(guard(status, || session.set_up_partial_run(request)));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionPRun(
    session: &TF_Session,
    handle: Text,
    feeds: *const TF_Output,
    values: *const Option<&TF_Tensor>,
    feed_count: c_int,
    fetches: *const TF_Output,
    results: *mut Option<Box<TF_Tensor>>,
    fetch_count: c_int,
    targets: *const Option<Operation>,
    target_count: c_int,
    status: StatusOut,
) {
    // SAFETY: by the header.
    unsafe {
        let (feeds, fetches) = (slice(feeds, feed_count), slice(fetches, fetch_count));
        let request = Request { feeds, fetches, targets: slice(targets, target_count) };
        deliver(status, results, fetch_count, || {
            session.run_part(handle, request, slice(values, feed_count))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeletePRunHandle(handle: *mut c_char) {
    if !handle.is_null() {
        // SAFETY: by the header, it is the string that `set_up_partial_run` leaked.
        drop(unsafe { CString::from_raw(handle) });
    }
}
