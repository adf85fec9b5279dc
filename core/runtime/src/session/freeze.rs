//! Finds the variables that a run only reads, so that its plan can treat them as constants.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use tenon_abi::{DType, Effect, Function, Node, NodeId, Output, Result, ensure};

use crate::Session;
use crate::session::plan::MAX_NESTING;
use crate::variables::Variable;

/// The keys of the variables that `function`, with all that it calls, mentions and never writes.
pub fn read_only_variables(session: &Session, function: &Function) -> Result<Vec<String>> {
    let is_handle = |node: &Node| node.op() == "_Arg" && node.attr("T") == Ok(DType::RESOURCE);
    // A handle that is fed could be any variable's.
    if function.nodes().iter().any(is_handle) {
        return Ok(Vec::new());
    }
    let mut search =
        Search { session, variables: HashMap::new(), callees: HashMap::new(), depth: 0 };
    search.visit(function)?;
    Ok(search.variables.into_iter().filter(|(_, written)| !written).map(|(key, _)| key).collect())
}

/// What happens to a handle inside a function.
#[derive(Clone, Default)]
struct Fate {
    written: bool,
    /// The results that it becomes.
    returned: Vec<usize>,
}

/// The fates of a function's handle arguments, by position.
type Fates = Rc<HashMap<usize, Fate>>;

struct Search<'a> {
    session: &'a Session,
    /// Whether each may be written.
    variables: HashMap<String, bool>,
    callees: HashMap<String, Fates>,
    depth: usize,
}

impl Search<'_> {
    fn visit(&mut self, function: &Function) -> Result<Fates> {
        let mut readers: HashMap<Output, Vec<(NodeId, usize)>> = HashMap::new();
        for (node, id) in function.nodes().iter().zip(0..) {
            for (position, &input) in node.inputs().iter().enumerate() {
                readers.entry(input).or_default().push((NodeId(id), position));
            }
            node.functions().try_for_each(|callee| self.visit_callee(callee.name()))?;
        }
        let mut fates = HashMap::new();
        for (node, id) in function.nodes().iter().zip(0..) {
            let fate = || self.follow(function, &readers, NodeId(id).output(0));
            if node.op() == "_Arg" && node.attr("T") == Ok(DType::RESOURCE) {
                fates.insert(node.attr("index")?, fate());
            } else if node.op() == "VarHandleOp"
                && let Some(key) = Variable::key(node)
            {
                let fate = fate();
                *self.variables.entry(key).or_default() |=
                    fate.written || !fate.returned.is_empty();
            }
        }
        Ok(Rc::new(fates))
    }

    fn visit_callee(&mut self, name: &str) -> Result<()> {
        if !self.callees.contains_key(name) {
            ensure!(
                self.depth < MAX_NESTING,
                "the function {name:?} calls itself, or calls nest more than {MAX_NESTING} deep"
            );
            self.depth += 1;
            let fates = self.visit(&*self.session.function(name)?)?;
            self.depth -= 1;
            self.callees.insert(name.to_owned(), fates);
        }
        Ok(())
    }

    fn follow(
        &self,
        function: &Function,
        readers: &HashMap<Output, Vec<(NodeId, usize)>>,
        handle: Output,
    ) -> Fate {
        let (mut fate, mut seen, mut pending) = (Fate::default(), HashSet::new(), vec![handle]);
        while let Some(handle) = pending.pop() {
            let readers = readers.get(&handle).filter(|_| seen.insert(handle));
            for &(id, position) in readers.into_iter().flatten() {
                let node = &function.nodes()[id.index()];
                match node.op() {
                    "_Retval" => fate.returned.extend(node.attr::<usize>("index")),
                    "Identity" | "Enter" | "Exit" | "Merge" | "NextIteration" => {
                        pending.push(id.output(0))
                    }
                    "Switch" => pending.extend([id.output(0), id.output(1)]),
                    "IdentityN" => pending.push(id.output(position)),
                    _ if node.functions().next().is_some() => {
                        let inner = self.through_call(node, position);
                        fate.written |= inner.written;
                        pending.extend(inner.returned.into_iter().map(|index| id.output(index)));
                    }
                    op => {
                        let effect = self.session.runtime().op(op).map(|schema| schema.effect);
                        fate.written |= effect != Some(Effect::ReadsState);
                    }
                }
            }
        }
        fate
    }

    fn through_call(&self, node: &Node, position: usize) -> Fate {
        let is_loop = node.op().ends_with("While");
        let selects = node.op().ends_with("If") || node.op().ends_with("Case");
        let arg = position.wrapping_sub(usize::from(selects));
        let mut total =
            Fate { written: !crate::builtin::is_structural(node), returned: Vec::new() };
        for fate in node.functions().filter_map(|callee| self.callees[callee.name()].get(&arg)) {
            // A loop that moves a handle to another of its variables is not followed further.
            total.written |=
                fate.written || (is_loop && fate.returned.iter().any(|&index| index != arg));
            total.returned.extend(&fate.returned);
        }
        total.returned.extend(is_loop.then_some(arg));
        total
    }
}
