//! Orders a graph's nodes so that each TF1 loop is one unbroken stretch.

use std::collections::HashMap;

use tenon_abi::{NodeId, Result, bail, ensure, status};

use crate::session::graph::Dag;
use crate::session::plan::MAX_NESTING;
use crate::topology;

/// The frame of the nodes outside every loop.
pub const ROOT: usize = 0;

#[derive(Clone, Copy)]
pub enum Item {
    Node(NodeId),
    Loop(usize),
}

pub struct Frames {
    /// For each frame, what it runs, in order.
    pub items: Vec<Vec<Item>>,
    /// By node id, the frame in which the node's outputs are read.
    pub of_outputs: Vec<usize>,
}

struct Nesting {
    parent: usize,
    depth: usize,
}

impl Frames {
    pub fn new(dag: &Dag) -> Result<Self> {
        let (order, count) = (dag.order()?, dag.capacity());
        let mut nesting = vec![Nesting { parent: ROOT, depth: 0 }];
        let mut by_name: HashMap<(usize, String), usize> = HashMap::new();
        let (mut runs_in, mut of_outputs) = (vec![ROOT; count], vec![ROOT; count]);
        let sources = |id| dag[id].producers().filter(move |&source| !dag.is_back_edge(source, id));
        for &id in &order {
            let node = &dag[id];
            let frames = || sources(id).map(|source| of_outputs[source.index()]);
            let frame = frames().max_by_key(|&frame| nesting[frame].depth).unwrap_or(ROOT);
            let encloses = |outer| ancestors(&nesting, frame).any(|frame| frame == outer);
            ensure!(
                frames().all(encloses),
                "node {:?} reads from two different loops",
                node.name()
            );
            runs_in[id.index()] = frame;
            of_outputs[id.index()] = match node.op() {
                "Enter" => *by_name.entry((frame, node.attr("frame_name")?)).or_insert_with(|| {
                    nesting.push(Nesting { parent: frame, depth: nesting[frame].depth + 1 });
                    nesting.len() - 1
                }),
                "Exit" | "NextIteration" if frame == ROOT => {
                    bail!(
                        InvalidArgument,
                        "the {} {:?} is outside any loop",
                        node.op(),
                        node.name()
                    )
                }
                "Exit" => nesting[frame].parent,
                "_Retval" if frame != ROOT => {
                    bail!(InvalidArgument, "{:?} is inside a loop: fetch its Exit", node.name())
                }
                _ => frame,
            };
            let depth = nesting[of_outputs[id.index()]].depth;
            ensure!(depth <= MAX_NESTING, "loops nest more than {MAX_NESTING} deep");
        }
        // A loop stands for all of its nodes, as one item after theirs, in the frame around it.
        let mut needs: Vec<Vec<usize>> = vec![Vec::new(); count + nesting.len()];
        let path = |id: NodeId| {
            let loops = ancestors(&nesting, runs_in[id.index()]).map(|frame| count + frame);
            std::iter::once(id.index()).chain(loops).collect::<Vec<usize>>().into_iter().rev()
        };
        for &id in &order {
            for source in sources(id) {
                if runs_in[source.index()] == runs_in[id.index()] {
                    needs[id.index()].push(source.index());
                } else if let Some((from, to)) =
                    path(source).zip(path(id)).find(|(from, to)| from != to)
                {
                    needs[to].push(from);
                }
            }
        }
        let roots = order.iter().map(|id| id.index()).chain(count + 1..needs.len());
        let sorted =
            topology::sort(needs.len(), roots, |item, first, _| first.extend(&needs[item]));
        let sorted =
            sorted.map_err(|_| status!(InvalidArgument, "a loop's result leads back into it"))?;
        let mut items = vec![Vec::new(); nesting.len()];
        for item in sorted {
            match item.checked_sub(count) {
                Some(frame) => items[nesting[frame].parent].push(Item::Loop(frame)),
                None => items[runs_in[item]].push(Item::Node(NodeId(item as u32))),
            }
        }
        Ok(Self { items, of_outputs })
    }
}

/// A frame and those around it, ending with the root.
fn ancestors(nesting: &[Nesting], frame: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(frame), |&frame| (frame != ROOT).then(|| nesting[frame].parent))
}
