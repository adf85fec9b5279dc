//! Graph passes.

use abi_stable::StableAbi;
use abi_stable::std_types::RString;

use crate::{Graph, Host, Result};

interface! {
    /// A pass over a graph. It sees the graph of a run, and then the body of each loop, branch and
    /// call that remains. A closure `|graph: &mut dyn Graph| -> Result<()>` is one.
    pub trait Optimizer: Send + Sync {
        /// Rewrites the graph without changing its results or side effects. After an error, a
        /// panic or a broken graph, the host warns and goes on with the graph as it was.
        fn optimize(&self, graph: &mut dyn Graph, host: &dyn Host) -> Result<()>;
    }
}

impl<F: Fn(&mut dyn Graph) -> Result<()> + Send + Sync> Optimizer for F {
    fn optimize(&self, graph: &mut dyn Graph, _: &dyn Host) -> Result<()> {
        self(graph)
    }
}

/// When a pass runs.
#[repr(u8)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Before nodes have devices. These passes run again, a few times, while the graph changes.
    BeforePlacement,
    /// Once, as soon as every node has its device, to hand nodes to devices that compile. These
    /// passes are no optimizations, so `--optimizers none` leaves them as they are.
    Clustering,
    /// Once, last. Fusion belongs here.
    AfterPlacement,
}

/// A wish about whether a pass runs.
#[repr(u8)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toggle {
    /// No wish.
    Default,
    /// It should run.
    On,
    /// It should not.
    Off,
}

/// A pass's name and its place among the others.
#[repr(C)]
#[derive(StableAbi, Clone, Debug)]
pub struct PassDef {
    /// The name that `--optimizers` takes.
    pub name: RString,
    /// One line on what it does.
    pub summary: RString,
    /// When it runs.
    pub stage: Stage,
    /// Within a stage, lower runs first; then names decide. Tenon's own passes are below 1000.
    pub order: i32,
    /// If not empty, it runs only on graphs with a node on this type of device.
    pub device_type: RString,
    /// Whether it runs when nobody has a wish.
    pub on_by_default: bool,
}

cross_unchanged!(PassDef, Toggle);

impl PassDef {
    /// A pass that runs by default, before placement, at order 1000.
    pub fn new(name: &str, summary: &str) -> Self {
        Self {
            name: name.into(),
            summary: summary.into(),
            stage: Stage::BeforePlacement,
            order: 1000,
            device_type: RString::new(),
            on_by_default: true,
        }
    }

    /// Sets the order within its stage.
    pub fn order(self, order: i32) -> Self {
        Self { order, ..self }
    }

    /// Runs it after placement.
    pub fn after_placement(self) -> Self {
        Self { stage: Stage::AfterPlacement, ..self }
    }

    /// Runs it in [`Stage::Clustering`].
    pub fn clustering(self) -> Self {
        Self { stage: Stage::Clustering, ..self }
    }

    /// Runs it after placement, and only when this type of device is in use.
    pub fn for_device(self, device_type: &str) -> Self {
        Self { device_type: device_type.into(), ..self.after_placement() }
    }

    /// Runs it only when asked to.
    pub fn off_by_default(self) -> Self {
        Self { on_by_default: false, ..self }
    }
}
