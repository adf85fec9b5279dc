//! Adds a GraphDef's nodes and functions to a graph, all of them or none.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::c_int;

use tenon_abi::{Code, NodeId, Output, PartialShape, Result, Status, bail, ensure, status};
use tenon_formats::convert::shape_from_proto;
use tenon_formats::graph::GraphFile;
use tenon_formats::proto::NodeDef;
use tenon_formats::proto::attr_value::Value;
use tenon_runtime::MAX_LIST;

use super::description::{COLOCATION, COLOCATION_PREFIX};
use super::import_options::{CONTROL, TF_ImportGraphDefOptions, TF_ImportGraphDefResults};
use super::infer::unknown;
use super::shapes::merge;
use super::signature;
use super::store::{Check, Graph, is_node_name, unique_name};

/// Up to this version of the format, an empty shape on a placeholder meant an unknown one.
const LAST_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;
const OUTPUT_SHAPES: &str = "_output_shapes";

/// The node and the output that an input names, as in `node`, `node:1` and `^node`.
pub fn parse_edge(input: &str) -> (&str, c_int) {
    if let Some(node) = input.strip_prefix('^') {
        return (node, CONTROL);
    }
    let numbered = input.rsplit_once(':').and_then(|(node, n)| Some((node, n.parse().ok()?)));
    numbered.filter(|&(_, index)| index >= 0).unwrap_or((input, 0))
}

struct Import<'a> {
    file: &'a GraphFile,
    options: &'a TF_ImportGraphDefOptions,
    /// Empty, or ending with a slash.
    prefix: String,
    positions: HashMap<&'a str, usize>,
    /// By position: the name that the node gets, its inputs, and the node once it is added.
    names: Vec<String>,
    edges: Vec<Vec<Edge>>,
    added: Vec<Option<NodeId>>,
    used_mappings: HashSet<(&'a str, c_int)>,
}

#[derive(Clone, Copy)]
struct Edge {
    source: Source,
    index: c_int,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// A node that was in the graph before.
    Mapped(NodeId),
    /// A position in the GraphDef.
    Earlier(usize),
    /// The position of a `NextIteration`, which comes after the `Merge` that reads it.
    Later(usize),
}

impl Graph {
    pub fn import(
        &mut self,
        file: &GraphFile,
        options: &TF_ImportGraphDefOptions,
    ) -> Result<TF_ImportGraphDefResults> {
        self.transaction(|graph| {
            graph.add_library(&file.library)?;
            let mut import = Import::new(graph, file, options)?;
            import.choose_names(graph)?;
            import.find_edges(graph)?;
            let dependencies = graph.nodes(&options.dependencies)?;
            let output_counts = import.output_counts();
            for position in import.order()? {
                import.add(graph, position, &dependencies, output_counts[position])?;
            }
            import.close_loops(graph)?;
            if !file.nodes.is_empty() {
                graph.versions.producer = graph.versions.producer.min(file.producer);
            }
            import.results(graph)
        })
        .map_err(|error| match error.code() {
            Code::OutOfRange => Status::new(Code::InvalidArgument, error.message()),
            _ => error,
        })
    }
}

impl<'a> Import<'a> {
    fn new(
        graph: &Graph,
        file: &'a GraphFile,
        options: &'a TF_ImportGraphDefOptions,
    ) -> Result<Self> {
        let mut positions = HashMap::with_capacity(file.nodes.len());
        for (position, def) in file.nodes.iter().enumerate() {
            ensure!(
                positions.insert(&*def.name, position).is_none(),
                "Node '{}' is not unique",
                def.name
            );
        }
        let mut prefix = options.prefix.strip_suffix('/').unwrap_or(&options.prefix).to_owned();
        if !prefix.is_empty() {
            ensure!(
                is_node_name(&prefix),
                "Imported node name prefix '{prefix}' would lead to invalid node names"
            );
            if options.uniquify_prefix {
                prefix = unique_name(&prefix, |name| graph.has_scope(name));
            }
            prefix.push('/');
        }
        let (names, edges, used_mappings) = Default::default();
        let added = vec![None; file.nodes.len()];
        Ok(Self { file, options, prefix, positions, names, edges, added, used_mappings })
    }

    fn choose_names(&mut self, graph: &Graph) -> Result<()> {
        let wishes = self.file.nodes.iter().map(|def| format!("{}{}", self.prefix, def.name));
        self.names = wishes.collect();
        let is_taken = |name: &str| match self.options.allow_scope_names {
            true => graph.find(name).is_some(),
            false => graph.has_scope(name),
        };
        let Some(clash) = self.names.iter().find(|name| is_taken(name)) else { return Ok(()) };
        ensure!(self.options.uniquify_names, "Node name '{clash}' already exists in the Graph");
        let scopes = |name: &'_ String| -> Vec<String> {
            let ends = name.match_indices('/').map(|(end, _)| end).chain([name.len()]);
            ends.map(|end| name[..end].to_owned()).collect()
        };
        let mut incoming: HashSet<String> = self.names.iter().flat_map(scopes).collect();
        for name in self.names.iter_mut().filter(|name| is_taken(name)) {
            *name = unique_name(name, |name| is_taken(name) || incoming.contains(name));
            incoming.insert(name.clone());
        }
        Ok(())
    }

    fn find_edges(&mut self, graph: &Graph) -> Result<()> {
        let mut mappings = HashMap::new();
        for ((name, index), to) in &self.options.mappings {
            ensure!(
                (*index == CONTROL) == (to.index == CONTROL),
                "input_map entry for {name}:{index} is between a control edge and a non-control edge"
            );
            let edge = Edge { source: Source::Mapped(graph.node(to.oper)?), index: to.index };
            mappings.insert((name.as_str(), *index), edge);
        }
        for def in &self.file.nodes {
            let edge = |input: &'a String| {
                let (name, index) = parse_edge(input);
                if let Some(&edge) = mappings.get(&(name, index)) {
                    self.used_mappings.insert((name, index));
                    return Ok(edge);
                }
                let Some(&position) = self.positions.get(name) else {
                    bail!(InvalidArgument, "Node '{}': Unknown input node '{input}'", def.name);
                };
                let is_back = matches!(&*def.op, "Merge" | "RefMerge")
                    && matches!(
                        &*self.file.nodes[position].op,
                        "NextIteration" | "RefNextIteration"
                    );
                let source =
                    if is_back { Source::Later(position) } else { Source::Earlier(position) };
                Ok(Edge { source, index })
            };
            let edges = def.input.iter().map(edge).collect::<Result<_>>()?;
            self.edges.push(edges);
        }
        Ok(())
    }

    /// For each node, how many outputs the others take it to have.
    fn output_counts(&self) -> Vec<usize> {
        let mut counts = vec![1; self.edges.len()];
        for edge in self.edges.iter().flatten() {
            if let (Source::Earlier(position), Ok(index @ ..MAX_LIST)) =
                (edge.source, usize::try_from(edge.index))
            {
                counts[position] = counts[position].max(index + 1);
            }
        }
        counts
    }

    /// The positions, each after those of its inputs and otherwise as they are written.
    fn order(&self) -> Result<Vec<usize>> {
        let mut readers = vec![Vec::new(); self.edges.len()];
        let mut waiting = vec![0_usize; self.edges.len()];
        for (position, edges) in self.edges.iter().enumerate() {
            for edge in edges {
                if let Source::Earlier(source) = edge.source {
                    readers[source].push(position);
                    waiting[position] += 1;
                }
            }
        }
        let mut ready: BTreeSet<usize> =
            (0..waiting.len()).filter(|&at| waiting[at] == 0).collect();
        let mut order = Vec::with_capacity(waiting.len());
        while let Some(position) = ready.pop_first() {
            order.push(position);
            for &reader in &readers[position] {
                waiting[reader] -= 1;
                ready.extend((waiting[reader] == 0).then_some(reader));
            }
        }
        if let Some(stuck) = waiting.iter().position(|&count| count > 0) {
            let count = waiting.len() - order.len();
            bail!(
                InvalidArgument,
                "{count} nodes in a cycle or after one, such as '{}'",
                self.names[stuck]
            );
        }
        Ok(order)
    }

    fn source(&self, edge: Edge) -> Option<NodeId> {
        match edge.source {
            Source::Mapped(id) => Some(id),
            Source::Earlier(position) | Source::Later(position) => self.added[position],
        }
    }

    fn value(&self, graph: &Graph, edge: Edge) -> Result<Output> {
        let missing = || status!(InvalidArgument, "a Merge needs an input from outside its loop");
        graph.output(self.source(edge).ok_or_else(missing)?, edge.index)
    }

    fn add(
        &mut self,
        graph: &mut Graph,
        position: usize,
        dependencies: &[NodeId],
        read_outputs: usize,
    ) -> Result<()> {
        let (edges, mut def) = (&self.edges[position], self.renamed(position)?);
        let is_later = |edge: &&Edge| matches!(edge.source, Source::Later(_));
        let values = || edges.iter().filter(|edge| edge.index != CONTROL);
        // Until its loop is closed, a `Merge` reads its first value in place of its later ones.
        let entering = values().find(|edge| !is_later(edge));
        let input = |edge| self.value(graph, *entering.filter(|_| is_later(&edge)).unwrap_or(edge));
        let inputs = values().map(input).collect::<Result<Vec<_>>>();
        let inputs = inputs.map_err(|error| error.context(format_args!("Node '{}'", def.name)))?;
        let controls = edges.iter().filter(|edge| edge.index == CONTROL);
        let mut controls: Vec<NodeId> = controls.filter_map(|&edge| self.source(edge)).collect();
        // A node that reads another new one waits for the dependencies through that.
        if !edges.iter().any(|edge| matches!(edge.source, Source::Earlier(_))) {
            controls.extend(dependencies);
        }
        let shapes: Vec<PartialShape> = match def.attr.remove(OUTPUT_SHAPES).and_then(|a| a.value) {
            Some(Value::List(list)) => list.shape.iter().map(shape_from_proto).collect(),
            _ => Vec::new(),
        };

        let check = self.options.check;
        let signature = graph.signature(&def.op);
        let mut add =
            |signature| graph.add(def.clone(), signature, inputs.clone(), controls.clone(), check);
        let id = match signature.and_then(&mut add) {
            Err(_) if check == Check::Name => {
                add(signature::opaque(inputs.len(), read_outputs.max(shapes.len())))?
            }
            outcome => outcome?,
        };
        let infos = &mut graph[id].infos;
        let is_shapeless = def.op == "Placeholder"
            && self.file.producer <= LAST_WITHOUT_SCALAR_PLACEHOLDERS
            && infos[0].shape.rank() == Some(0);
        if is_shapeless || values().any(|edge| is_later(&edge)) {
            infos[0] = unknown(infos[0].dtype);
        }
        for (info, shape) in infos.iter_mut().zip(shapes) {
            // What was recorded may be out of date, as after a mapping.
            if let Ok(both) = merge(&info.shape, &shape) {
                info.shape = both;
            }
        }
        self.added[position] = Some(id);
        Ok(())
    }

    /// The node under its new name, and with those of the nodes and loops that it mentions.
    fn renamed(&self, position: usize) -> Result<NodeDef> {
        let mut def =
            NodeDef { name: self.names[position].clone(), ..self.file.nodes[position].clone() };
        if def.device.is_empty() {
            def.device.clone_from(&self.options.default_device);
        }
        if matches!(&*def.op, "Enter" | "RefEnter")
            && let Some(Value::S(frame)) =
                def.attr.get_mut("frame_name").and_then(|a| a.value.as_mut())
        {
            *frame = [self.prefix.as_bytes(), frame].concat().into();
        }
        let Some(Value::List(classes)) =
            def.attr.get_mut(COLOCATION).and_then(|a| a.value.as_mut())
        else {
            return Ok(def);
        };
        for class in &mut classes.s {
            let text = String::from_utf8_lossy(class);
            let Some(other) = text.strip_prefix(COLOCATION_PREFIX) else { continue };
            match self.positions.get(other) {
                Some(&at) => *class = format!("{COLOCATION_PREFIX}{}", self.names[at]).into(),
                None => {
                    ensure!(
                        self.options.allow_unknown_colocation,
                        "Node '{}' expects to be colocated with unknown node '{other}'",
                        def.name
                    );
                }
            }
        }
        Ok(def)
    }

    fn close_loops(&self, graph: &mut Graph) -> Result<()> {
        for (edges, &id) in self.edges.iter().zip(self.added.iter().flatten()) {
            for (position, &edge) in edges.iter().filter(|edge| edge.index != CONTROL).enumerate() {
                if let Source::Later(_) = edge.source {
                    let value = self.value(graph, edge)?;
                    let fits = graph[id].parameters[position].accepts(graph.port(value));
                    ensure!(
                        fits,
                        "{} gets a {} from its loop",
                        graph[id].place(),
                        graph.port(value)
                    );
                    graph.rewire(id, |entry| entry.inputs[position] = value);
                }
            }
        }
        Ok(())
    }

    fn results(&self, graph: &Graph) -> Result<TF_ImportGraphDefResults> {
        let find = |name: &str| self.added[*self.positions.get(name)?];
        let mut results = TF_ImportGraphDefResults::default();
        for key @ (name, index) in &self.options.return_outputs {
            results.outputs.push(match (self.options.mappings.get(key), find(name)) {
                (Some(&mapped), _) => mapped,
                (None, Some(id)) => graph.handle(graph.output(id, *index)?),
                (None, None) => bail!(
                    InvalidArgument,
                    "Requested return tensor '{name}:{index}' not found in graph def"
                ),
            });
        }
        for name in &self.options.return_operations {
            let absent = || {
                status!(InvalidArgument, "Requested return node '{name}' not found in graph def")
            };
            results.operations.push(graph.operation(find(name).ok_or_else(absent)?));
        }
        for (name, index) in self.options.mappings.keys() {
            let exists =
                find(name).is_some_and(|id| *index == CONTROL || graph.output(id, *index).is_ok());
            if !exists && !self.used_mappings.contains(&(name.as_str(), *index)) {
                results.add_missing(name, *index);
            }
        }
        Ok(results)
    }
}
