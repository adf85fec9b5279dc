//! A graph compiled for running: steps in order, with numbered slots and prepared kernels.

mod compile;
mod kernels;
mod run;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenon_abi::{DType, Kernel, Tensor};

pub use self::kernels::{check_output, in_device_memory, missing_kernels, prepare_best};
pub use self::run::{branch_for, is_true};
use crate::DeviceName;
use crate::devices::OpenDevice;
use crate::session::context::KernelContext;

/// How deep calls, branches and loops may nest.
pub const MAX_NESTING: usize = 64;

/// Where a node runs, and why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeReport {
    /// The node's name.
    pub name: String,
    /// Its op. The copies between devices are `_Upload`, `_Download` and `_Copy`.
    pub op: String,
    /// Its device.
    pub device: DeviceName,
    /// The plugin whose kernel runs it.
    pub plugin: String,
    /// Why it is on that device.
    pub reason: String,
}

/// The time that a node took in one run. On a device with a queue, that is the time to queue it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeTiming {
    /// The node.
    pub node: NodeReport,
    /// How often it ran.
    pub calls: usize,
    /// How long that took in all.
    pub duration: Duration,
    /// The shapes of its inputs the first time, less the constants that its kernel keeps.
    pub input_shapes: Vec<Vec<usize>>,
    /// The shapes of its outputs the first time.
    pub output_shapes: Vec<Vec<usize>>,
}

pub struct Plan {
    root: Block,
    slots: usize,
    /// One for each step that does work, and for each node inside a cluster.
    pub nodes: Vec<NodeReport>,
    devices: Vec<Arc<OpenDevice>>,
    /// The first CPU's.
    context: KernelContext,
    /// One for each run that has overlapped with another.
    workspaces: Mutex<Vec<run::Workspace>>,
}

/// Where a run keeps a value. An empty one holds [`Tensor::default`].
type Slot = usize;

/// A device's own memory, by its place in [`Plan::devices`], or with `None` the host's.
type Location = Option<usize>;

/// A compiled function.
struct Block {
    /// `None` for an argument that nothing reads.
    args: Vec<Option<Slot>>,
    steps: Vec<Step>,
    results: Vec<Slot>,
    /// Whether it has TF1 control flow, where an empty slot is a branch not taken.
    gated: bool,
}

struct Step {
    /// Its place in [`Plan::nodes`].
    node: usize,
    action: Action,
    inputs: Vec<Source>,
    /// `None` for an output that nothing reads.
    outputs: Vec<Option<Slot>>,
    /// In a gated block, the `token`s of the steps that it waits for.
    controls: Vec<Slot>,
    /// In a gated block, a slot that is filled when the step runs and emptied when it is skipped.
    token: Option<Slot>,
}

#[derive(Clone)]
enum Source {
    Constant(Tensor),
    /// A slot that a later step reads too.
    Share(Slot),
    /// A slot that is read for the last time, so that the kernel may reuse its memory.
    Take(Slot),
}

enum Action {
    /// `outputs` has each one's type, and whether it is in a device's own memory.
    Kernel {
        kernel: Box<dyn Kernel>,
        device: usize,
        outputs: Vec<(DType, bool)>,
    },
    /// Copies the first input. A download prefetches any others.
    Transfer {
        from: Location,
        to: Location,
    },
    /// The outputs are the inputs.
    Forward,
    Call(Block),
    /// The first input picks a block: by its truth, or as an index.
    Branch {
        blocks: Vec<Block>,
        by_index: bool,
    },
    While {
        cond: Block,
        body: Block,
    },
    Switch,
    Merge,
    /// As `Forward`, but when skipped it leaves what an earlier iteration gave.
    Exit,
    /// Runs though what it waits for was skipped.
    Trigger,
    Loop(Frame),
}

/// A TF1 loop.
#[derive(Default)]
struct Frame {
    steps: Vec<Step>,
    /// What moves, at the end of an iteration, from each `NextIteration` to its `Merge`.
    carries: Vec<(Slot, Slot)>,
    /// What only the first iteration sees.
    entering: Vec<Slot>,
    /// What the loop leaves behind.
    leaving: Vec<Slot>,
}
