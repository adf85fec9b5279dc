//! Runs the graph passes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_abi::{Result, Stage, Status, Toggle, bail};

use crate::session::graph::Dag;
use crate::session::place::{Placement, place};
use crate::{DeviceName, PassEntry, Passes, Runtime};

/// How often the passes before placement run at most, while they keep finding work.
const MAX_ROUNDS: usize = 4;

/// What one run of a pass did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PassReport {
    /// The pass's name.
    pub name: String,
    /// How many nodes there were before.
    pub nodes_before: usize,
    /// How many there were after.
    pub nodes_after: usize,
    /// How many patches it applied.
    pub patches: usize,
    /// How long it took.
    pub duration: Duration,
    /// Why its work was undone, if it was.
    pub failure: Option<Status>,
}

/// The passes that one plan uses, and what they have done so far.
pub struct Pipeline {
    passes: Vec<Arc<PassEntry>>,
    pub reports: Vec<PassReport>,
}

impl Pipeline {
    pub fn new(runtime: &Runtime, wishes: &Passes) -> Result<Self> {
        let mut passes = runtime.passes();
        let names: Vec<&str> = passes.iter().map(|pass| pass.def.name.as_str()).collect();
        if let Some(unknown) = wishes.named().find(|name| !names.contains(name)) {
            bail!(NotFound, "there is no pass {unknown:?}; the passes are [{}]", names.join(", "));
        }
        passes.retain(|pass| {
            let name = pass.def.name.as_str();
            let recommended = runtime.0.registries.recommendations.get(name).map(|toggle| *toggle);
            let mut toggles = [Some(wishes.wish(&pass.def)), recommended].into_iter().flatten();
            let toggle = toggles.find(|&toggle| toggle != Toggle::Default);
            toggle.map_or(pass.def.on_by_default, |toggle| toggle == Toggle::On)
        });
        Ok(Self { passes, reports: Vec::new() })
    }

    /// Places the nodes, and runs the passes that come after that.
    pub fn place(&mut self, dag: &mut Dag) -> Result<Placement> {
        let placement = place(dag)?;
        self.run(dag, Stage::Clustering)?;
        self.run(dag, Stage::AfterPlacement)?;
        Ok(placement)
    }

    pub fn run(&mut self, dag: &mut Dag, stage: Stage) -> Result<()> {
        let passes: Vec<_> = self.passes.iter().filter(|p| p.def.stage == stage).cloned().collect();
        let rounds = if stage == Stage::BeforePlacement { MAX_ROUNDS } else { 1 };
        let mut idle = 0;
        for pass in passes.iter().cycle().take(rounds * passes.len()) {
            idle = if self.run_pass(dag, pass)? { 0 } else { idle + 1 };
            if idle == passes.len() {
                break;
            }
        }
        Ok(())
    }

    /// Whether it changed the graph.
    fn run_pass(&mut self, dag: &mut Dag, pass: &Arc<PassEntry>) -> Result<bool> {
        let dropped = !self.passes.iter().any(|kept| Arc::ptr_eq(kept, pass));
        if dropped || !uses_device_type(dag, &pass.def.device_type) {
            return Ok(false);
        }
        let (start, nodes_before) = (Instant::now(), dag.ids().count());
        let host = dag.scope.runtime().host();
        let outcome = pass.optimizer.optimize(dag, &*host).and_then(|()| dag.settle());
        let name = pass.def.name.to_string();
        if let Err(error) = &outcome {
            tracing::warn!(
                "going on without the pass {name} of the plugin {}: {error}",
                pass.plugin
            );
            self.passes.retain(|kept| !Arc::ptr_eq(kept, pass));
            dag.roll_back()?;
        }
        let patches = *outcome.as_ref().unwrap_or(&0);
        let (nodes_after, duration, failure) = (dag.ids().count(), start.elapsed(), outcome.err());
        self.reports.push(PassReport {
            name,
            nodes_before,
            nodes_after,
            patches,
            duration,
            failure,
        });
        Ok(patches > 0)
    }
}

fn uses_device_type(dag: &Dag, device_type: &str) -> bool {
    let is_on =
        |device| matches!(DeviceName::parse(device), Ok(Some(d)) if d.device_type == device_type);
    device_type.is_empty() || dag.ids().any(|id| is_on(dag[id].device()))
}
