//! Graph functions: traced from Rust, or taken from a loaded model.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use tenon_abi::{
    DType, Function, FunctionRef, Node, NodeId, PartialShape, Result, TensorInfo, ensure,
};
use tenon_formats::saved_model::Signature;

use super::trace::{self, Body};
use super::{Context, Value, Variable, refs, tape};
use crate::session::request;
use crate::{builtin, lock};

/// A function of a context, with the variables that it uses. Its first call optimizes it.
#[derive(Clone)]
pub struct GraphFunction {
    context: Context,
    call: Node,
    name: String,
    arg_count: usize,
    captures: Vec<Value>,
}

impl GraphFunction {
    fn new(
        context: &Context,
        hint: &str,
        function: Function,
        arg_count: usize,
        captures: Vec<Value>,
    ) -> Result<Self> {
        let results = function.nodes().iter().filter(|node| node.op() == "_Retval");
        let types: Vec<DType> = results.map(|result| result.attr("T")).collect::<Result<_>>()?;
        let name = context.session().define(hint, function)?;
        let call =
            Node::new("StatefulPartitionedCall", &[]).with_attr("f", FunctionRef::new(&name));
        Ok(Self {
            context: context.clone(),
            call: call.with_attr("Tout", types),
            name,
            arg_count,
            captures,
        })
    }

    /// Runs it. Under a tape its ops are recorded, and in a trace they become part of that.
    pub fn call(&self, inputs: &[&Value]) -> Result<Vec<Value>> {
        ensure!(
            inputs.len() == self.arg_count,
            "the function takes {} inputs, not {}",
            self.arg_count,
            inputs.len()
        );
        let inputs: Vec<&Value> = inputs.iter().copied().chain(&self.captures).collect();
        match trace::is_active() {
            true => self.context.replay(&self.name, &inputs),
            false => self.context.execute(&self.call, &inputs),
        }
    }

    /// The context that it belongs to.
    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// The type and shape of each input.
    pub fn inputs(&self) -> Result<Vec<TensorInfo>> {
        let mut inputs = self.marked("_Arg")?;
        inputs.truncate(self.arg_count);
        Ok(inputs)
    }

    /// The type of each output, and its shape where tracing found it.
    pub fn outputs(&self) -> Result<Vec<TensorInfo>> {
        self.marked("_Retval")
    }

    fn marked(&self, marker: &str) -> Result<Vec<TensorInfo>> {
        let function = self.function()?;
        let markers = function.nodes().iter().filter(|node| node.op() == marker);
        let described = markers.map(|node| Ok((node.attr("index")?, builtin::declared_by(node)?)));
        Ok(described.collect::<Result<BTreeMap<usize, _>>>()?.into_values().collect())
    }

    /// The node that calls it.
    pub(crate) fn call_node(&self) -> &Node {
        &self.call
    }

    /// Its nodes. Its arguments are the inputs, and then the values from outside that it uses.
    pub fn function(&self) -> Result<Arc<Function>> {
        self.context.session().function(&self.name)
    }

    /// The values from outside that it uses, which are mostly variables' handles.
    pub(crate) fn captures(&self) -> &[Value] {
        &self.captures
    }
}

/// The type and shape of each input.
type Kinds = Vec<(DType, PartialShape)>;

/// A Rust function that runs as a graph, traced once for each combination of types and shapes.
///
/// Tensors that it takes from outside become constants, and variables stay live. Under a tape, or
/// inside another trace, the Rust function simply runs.
pub struct Traced<F> {
    context: Context,
    body: F,
    instances: Mutex<HashMap<Kinds, Arc<GraphFunction>>>,
}

impl<F: Fn(&[Value]) -> Result<Vec<Value>>> Traced<F> {
    /// Runs it, after tracing it if these inputs are of a new kind.
    pub fn call(&self, inputs: &[&Value]) -> Result<Vec<Value>> {
        if trace::is_active() || tape::is_active() {
            return (self.body)(&super::owned(inputs));
        }
        let infos: Vec<TensorInfo> =
            inputs.iter().map(|input| input.info()).collect::<Result<_>>()?;
        let kinds: Vec<_> = infos.into_iter().map(|info| (info.dtype, info.shape)).collect();
        let known = lock(&self.instances).get(&kinds).cloned();
        let function = match known {
            Some(function) => function,
            None => {
                let function = Arc::new(self.context.trace(&kinds, &self.body)?);
                lock(&self.instances).entry(kinds).or_insert(function).clone()
            }
        };
        function.call(inputs)
    }
}

impl Context {
    /// Wraps a function so that it runs as a graph.
    pub fn function<F: Fn(&[Value]) -> Result<Vec<Value>>>(&self, body: F) -> Traced<F> {
        Traced { context: self.clone(), body, instances: Mutex::default() }
    }

    /// Traces a function now, for inputs of these types and shapes, which may be partly unknown.
    pub fn trace(
        &self,
        inputs: &[(DType, PartialShape)],
        body: impl FnOnce(&[Value]) -> Result<Vec<Value>>,
    ) -> Result<GraphFunction> {
        let args: Vec<_> =
            inputs.iter().map(|(dtype, shape)| TensorInfo::new(*dtype, shape.clone())).collect();
        let body = trace::trace(self, &args, body)?;
        let captures = Body::captures_of(&[&body]);
        GraphFunction::new(
            self,
            "traced",
            body.into_function(&captures, false)?,
            args.len(),
            captures,
        )
    }

    /// The part of the session's graph from `feeds` to `fetches`, and the variables that it uses.
    /// They are the session's own, so that training them changes what the session computes.
    pub fn import(
        &self,
        feeds: &[&str],
        fetches: &[&str],
    ) -> Result<(GraphFunction, Vec<Variable>)> {
        let inputs: Vec<TensorInfo> =
            feeds.iter().map(|feed| self.session().tensor_info(feed)).collect::<Result<_>>()?;
        let types: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
        let mut nodes =
            self.session().import(&request(feeds, fetches, &[]), &types)?.nodes().to_vec();
        let mut variables = Vec::new();
        let mut args: HashMap<String, NodeId> = HashMap::new();
        for (node, id) in nodes.iter_mut().zip(0..) {
            if node.op() == "_Arg" {
                let index: usize = node.attr("index")?;
                *node = builtin::described_arg(index, &inputs[index]).with_name(node.name());
            }
            let Some(key) = Some(&*node)
                .filter(|node| node.op() == "VarHandleOp")
                .and_then(crate::variables::Variable::key)
            else {
                continue;
            };
            let replacement = match args.get(&key) {
                Some(arg) => Node::new("Identity", &[arg.output(0)]),
                None => {
                    let variable = Variable::of_graph(self, node, &key)?;
                    let arg = builtin::described_arg(
                        feeds.len() + variables.len(),
                        &variable.handle().info()?,
                    );
                    variables.push(variable);
                    args.insert(key, NodeId(id));
                    arg
                }
            };
            *node = replacement.with_name(node.name());
        }
        let captures = variables.iter().map(|variable| variable.handle().clone()).collect();
        Ok((
            GraphFunction::new(
                self,
                "imported",
                nodes.into_iter().collect(),
                feeds.len(),
                captures,
            )?,
            variables,
        ))
    }

    /// As [`import`](Self::import), for one of the signatures of the session's model. The inputs
    /// and outputs are in order of name.
    pub fn import_signature(
        &self,
        signature: &Signature,
    ) -> Result<(GraphFunction, Vec<Variable>)> {
        let [feeds, fetches] = [&signature.inputs, &signature.outputs]
            .map(|specs| Vec::from_iter(specs.values().map(|spec| spec.tensor.as_str())));
        self.import(&feeds, &fetches)
    }

    /// Differentiates a graph function symbolically. The new one takes the same inputs, and gives
    /// the gradient of the first result's sum for each input in `inputs` and then each variable.
    pub fn gradient_function(
        &self,
        function: &GraphFunction,
        inputs: &[usize],
        variables: &[&Variable],
    ) -> Result<GraphFunction> {
        let args: Vec<_> =
            function.inputs()?.into_iter().map(|info| (info.dtype, info.shape)).collect();
        ensure!(
            inputs.iter().all(|&input| input < args.len()),
            "the function has only {} inputs",
            args.len()
        );
        self.trace(&args, |args| {
            let handles = variables.iter().map(|variable| variable.handle());
            let sources: Vec<&Value> =
                inputs.iter().map(|&input| &args[input]).chain(handles).collect();
            super::backward::pull_back(&sources, &[], || function.call(&refs(args)))
        })
    }
}
