//! `shape_optimization`: computes each dimension once, and merges reshapes.
//!
//! A `Shape` of an intermediate tensor is a second use of it, which would stand in the way of
//! fusion. So dimensions are read from the graph's arguments wherever those have them.

use std::collections::HashMap;

use tenon_abi::{DType, Dim, Graph, Node, Output, PartialShape, Result, Tensor};
use tenon_patterns::{Dependencies, Site, rewrite};

use crate::views;

pub(crate) fn run(graph: &mut dyn Graph) -> Result<()> {
    let mut shapes = Shapes::new(graph);
    rewrite(graph, |site| {
        views::merge(site)
            .or_else(|| shapes.computed_before(site))
            .or_else(|| shapes.read_from_arguments(site))
            .or_else(|| shapes.remember(site))
    })
}

type Key = (DType, PartialShape, Vec<Dim>);

struct Shapes {
    dependencies: Dependencies,
    /// The argument and the axis that have each symbol as their size.
    origins: HashMap<Dim, (Output, usize)>,
    /// The first value seen to hold each list of symbols.
    computed: HashMap<Key, Output>,
}

impl Shapes {
    fn new(graph: &dyn Graph) -> Self {
        let mut origins = HashMap::new();
        for id in graph.nodes().into_iter().filter(|&id| graph[id].op() == "_Arg") {
            let dims = graph.info(id.output(0)).shape.dims().unwrap_or_default();
            for (axis, &dim) in dims.iter().enumerate() {
                origins.entry(dim).or_insert((id.output(0), axis));
            }
        }
        Self { dependencies: Dependencies::of(graph), origins, computed: HashMap::new() }
    }

    fn computed_before(&self, site: &Site) -> Option<Output> {
        let wanted = key(site.graph, site.value)?;
        let first = *self.computed.get(&wanted)?;
        let is_current = site.graph.node(first.node).is_some() && key(site.graph, first)? == wanted;
        (is_current && first != site.value).then_some(first)
    }

    fn read_from_arguments(&self, site: &Site) -> Option<Output> {
        let [x] = site.inputs_of(&["Shape"])?;
        let (dtype, dims) = (site.dtype(site.value), site.dims(x)?);
        if site.graph[x.node].op() == "_Arg" || dims.is_empty() {
            return None;
        }
        let size = |dim: &Dim| {
            if let Some(size) = dim.value() {
                return Some(site.add_constant(views::integers(dtype, &[], &[size])?));
            }
            let &(argument, axis) = self.origins.get(dim)?;
            let shape = site.add(Node::new("Shape", &[argument]).with_attr("out_type", dtype));
            let [axis, zero] = [axis as i32, 0].map(|n| site.add_constant(Tensor::scalar(n)));
            Some(site.call("GatherV2", &[shape, axis, zero]))
        };
        let sizes: Vec<Output> = dims.iter().map(size).collect::<Option<_>>()?;
        Some(site.call("Pack", &sizes))
    }

    /// Notes the value for later sites, and rewrites nothing.
    fn remember(&mut self, site: &Site) -> Option<Output> {
        let sources = site.node.inputs().iter().map(|input| input.node);
        let mut nodes = sources.chain([site.value.node]);
        if !nodes.any(|id| self.dependencies.is_conditional(id)) {
            self.computed.insert(key(site.graph, site.value)?, site.value);
        }
        None
    }
}

fn key(graph: &dyn Graph, value: Output) -> Option<Key> {
    let info = graph.info(value);
    let values = info.values().filter(|values| !values.contains(&Dim::UNKNOWN))?;
    info.shape.known().map(|_| (info.dtype, info.shape.clone(), values.to_vec()))
}
