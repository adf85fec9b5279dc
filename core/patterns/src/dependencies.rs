//! Which edges carry more than a value: a side effect, an order, or the deadness of a branch.

use tenon_abi::{DType, Effect, Graph, Node, NodeId, TensorInfo, Use};

/// Whether a node is one of TF1's control flow primitives, such as `Switch` and `Merge`.
pub fn is_control_flow(node: &Node) -> bool {
    let op = unreferenced(node);
    matches!(op, "Switch" | "Merge" | "Enter" | "Exit" | "NextIteration")
        || matches!(op, "LoopCond" | "ControlTrigger" | "_SwitchN")
}

fn unreferenced(node: &Node) -> &str {
    node.op().strip_prefix("Ref").unwrap_or(node.op())
}

#[derive(Clone, Copy, Default)]
struct Facts {
    /// How many TF1 loops it is in.
    depth: u32,
    /// It follows a control flow primitive, so it may be dead.
    conditional: bool,
    /// It touches state, or exists only to succeed or fail.
    acts: bool,
    /// It passes on to its inputs the duty to run.
    relays: bool,
    /// The run waits for it, whatever becomes of the values in between.
    anchored: bool,
    /// It is or follows a side effect that is not anchored.
    after_loose_effect: bool,
    /// It is or follows a node that acts.
    after_action: bool,
    /// It is or precedes a node that acts.
    before_action: bool,
}

/// What a graph's edges mean beyond their values, found in linear time.
pub struct Dependencies {
    facts: Vec<Facts>,
    loose: Vec<NodeId>,
}

impl Dependencies {
    /// Analyses a graph. The answers hold for the nodes that it has now.
    pub fn of(graph: &dyn Graph) -> Self {
        let order = graph.nodes();
        let count = order.iter().map(|id| id.index() + 1).max().unwrap_or(0);
        let (mut all, mut loose) = (vec![Facts::default(); count], Vec::new());
        for &id in order.iter().rev() {
            let (effect, preserved) = (effect(graph, id), graph.is_preserved(id));
            let anchors = |edge: &Use| {
                let consumer = all[edge.consumer.index()];
                consumer.anchored && (consumer.relays || consumer.acts && edge.output().is_none())
            };
            let precedes = |edge: &Use| all[edge.consumer.index()].before_action;
            let anchored = preserved || graph.uses(id).iter().any(anchors);
            all[id.index()] = Facts {
                acts: effect != Effect::Pure,
                relays: preserved || matches!(graph[id].op(), "NoOp" | "Identity"),
                anchored,
                after_loose_effect: effect == Effect::Stateful && !anchored,
                after_action: effect != Effect::Pure,
                before_action: effect != Effect::Pure || graph.uses(id).iter().any(precedes),
                conditional: is_control_flow(&graph[id]),
                depth: 0,
            };
            loose.extend(all[id.index()].after_loose_effect.then_some(id));
        }
        for &id in &order {
            let (node, mut facts) = (&graph[id], all[id.index()]);
            for source in node.producers().map(|source| all[source.index()]) {
                facts.depth = facts.depth.max(source.depth);
                facts.conditional |= source.conditional;
                facts.after_loose_effect |= source.after_loose_effect;
                facts.after_action |= source.after_action;
            }
            match unreferenced(node) {
                "Enter" => facts.depth += 1,
                "Exit" => facts.depth = facts.depth.saturating_sub(1),
                _ => {}
            }
            all[id.index()] = facts;
        }
        Self { facts: all, loose }
    }

    /// Whether `node` must go on waiting for `source`, even if it no longer reads its value.
    pub fn needs(&self, node: NodeId, source: NodeId) -> bool {
        let (node, source) = (self.facts(node), self.facts(source));
        let anchors = node.anchored && node.relays && (source.relays || source.acts);
        source.conditional
            || source.after_loose_effect
            || source.after_action && (node.before_action || anchors)
    }

    /// Whether a node reads or changes state that a run can change, or is there to check something.
    pub fn acts(&self, id: NodeId) -> bool {
        self.facts(id).acts
    }

    /// Whether a node is or follows one that [acts](Self::acts).
    pub fn follows_action(&self, id: NodeId) -> bool {
        self.facts(id).after_action
    }

    /// Whether a node follows TF1 control flow, and so may not run at all.
    pub fn is_conditional(&self, id: NodeId) -> bool {
        self.facts(id).conditional
    }

    /// Whether a node is inside a TF1 loop, where it can read no value from outside.
    pub fn is_in_loop(&self, id: NodeId) -> bool {
        self.facts(id).depth > 0
    }

    /// The side effects that happen only because some value is computed after them.
    pub fn loose_effects(&self) -> &[NodeId] {
        &self.loose
    }

    /// Records that a pure node was added to compute part of what `original` did.
    pub(crate) fn derive(&mut self, id: NodeId, original: NodeId) {
        self.facts.resize(self.facts.len().max(id.index() + 1), Facts::default());
        self.facts[id.index()] = Facts { acts: false, relays: false, ..self.facts(original) };
    }

    fn facts(&self, id: NodeId) -> Facts {
        self.facts.get(id.index()).copied().unwrap_or_default()
    }
}

/// The host's verdict, but reading a frozen variable is pure and checking something is not.
fn effect(graph: &dyn Graph, id: NodeId) -> Effect {
    let node = &graph[id];
    let is_frozen = |info: &TensorInfo| info.held().is_some_and(|held| held.constant().is_some());
    match (node.op(), graph.effect(id)) {
        ("NoOp" | "Const" | "Identity" | "VarHandleOp" | "Variable" | "VariableV2", _) => {
            Effect::Pure
        }
        _ if graph.is_preserved(id) || is_control_flow(node) => Effect::Pure,
        ("EnsureShape" | "CheckNumerics", _) => Effect::Stateful,
        (_, Effect::Pure) if graph.uses(id).iter().all(|edge| edge.output().is_none()) => {
            Effect::Stateful
        }
        ("ReadVariableOp" | "ResourceGather", _) => {
            let handle = node.inputs().first().map(|&handle| graph.info(handle));
            match handle.is_some_and(|info| info.dtype == DType::RESOURCE && is_frozen(info)) {
                true => Effect::Pure,
                false => Effect::ReadsState,
            }
        }
        (_, effect) => effect,
    }
}
