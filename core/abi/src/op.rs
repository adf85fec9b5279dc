//! Ops: their signatures, shape functions, expansions and gradients.

use abi_stable::StableAbi;
use abi_stable::std_types::RString;

use crate::{
    Dim, DimOp, FromAttr, Gradient, Node, Output, PartialShape, Patch, Result, Symbols, TensorInfo,
};

/// What running an op does besides computing its outputs.
#[repr(u8)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing: the same inputs always give the same outputs.
    Pure,
    /// It reads state that others may change, such as a variable or a table, and changes none.
    ReadsState,
    /// It may change state, draw random numbers, touch files or assert.
    Stateful,
}

/// An op's definition, as the host receives it. See [`Op`] for the grammar.
#[repr(C)]
#[derive(StableAbi, Clone, Debug)]
pub struct OpDef {
    /// The name, inputs and outputs.
    pub signature: RString,
    /// The attributes.
    pub attrs: RString,
    /// What running it does.
    pub effect: Effect,
    /// Whether [`OpRules::expand`] can write it in other ops.
    pub expands: bool,
}

cross_unchanged!(OpDef, Effect);

interface! {
    /// The functions of an op, as the host calls them. [`Op`] implements this.
    pub trait OpRules: Send + Sync {
        /// Runs the shape function. `outputs` come with their types, and nothing else known.
        fn infer(
            &self,
            node: &Node,
            inputs: &[&TensorInfo],
            outputs: &mut [TensorInfo],
            symbols: &dyn Symbols,
        ) -> Result<()>;

        /// Adds to `patch` nodes that compute what `node` does, and returns their outputs.
        fn expand(
            &self,
            node: &Node,
            inputs: &[&TensorInfo],
            patch: &mut Patch,
        ) -> Result<Vec<Output>>;

        /// Adds to `patch` nodes that take the gradients for a node's outputs to those for its
        /// inputs. It is `Unimplemented` for an op that has no gradient function.
        fn gradient(
            &self,
            node: &Node,
            inputs: &[&TensorInfo],
            outputs: &[Output],
            incoming: &[Output],
            patch: &mut Patch,
        ) -> Result<Vec<Option<Output>>>;
    }
}

type ShapeFunction = Box<dyn Fn(&mut Infer) -> Result<()> + Send + Sync>;
type Expansion = Box<dyn Fn(&mut Expand) -> Result<Vec<Output>> + Send + Sync>;
type GradientFunction = Box<dyn Fn(&Gradient) -> Result<Vec<Option<Output>>> + Send + Sync>;

/// An op, written in the notation of TensorFlow's `REGISTER_OP`.
///
/// ```
/// # use tenon_abi::Op;
/// Op::new("Blend(parts: N * T, weights: float) -> (blend: T)")
///     .attrs("N: int >= 1; T: {float, double}; mode: {'sum', 'mean'} = 'sum'")
///     .shape(|op| op.same_shape_as(0));
/// ```
///
/// An input or output has a type (`float`), a type attribute (`T`), a count of either (`N * T`) or
/// a `list(type)` attribute; `Ref(T)` is a TF1 variable, which kernels get as a handle.
///
/// An attribute is `int`, `float`, `bool`, `string`, `type`, `shape`, `tensor` or `func`; a set of
/// strings or of types; `numbertype`, `realnumbertype` or `quantizedtype`, which may also stand in
/// a set; or a `list(...)` of one of those. `>= n` bounds an integer or a list's length. A default
/// follows `=`, as in `1`, `-inf`, `'SAME'`, `int32` and `[1, 1]`; a shape is `[2, -1]` or `unknown`.
pub struct Op {
    pub(crate) def: OpDef,
    shape: Option<ShapeFunction>,
    expansion: Option<Expansion>,
    gradient: Option<GradientFunction>,
}

impl Op {
    /// A pure op with no attributes, of whose outputs only the types are known.
    pub fn new(signature: &str) -> Self {
        let (signature, attrs) = (signature.into(), RString::new());
        let def = OpDef { signature, attrs, effect: Effect::Pure, expands: false };
        Self { def, shape: None, expansion: None, gradient: None }
    }

    /// Adds attributes, separated by semicolons.
    pub fn attrs(mut self, attrs: &str) -> Self {
        self.def.attrs.push_str(attrs);
        self.def.attrs.push(';');
        self
    }

    /// Marks it as [`Effect::ReadsState`].
    pub fn reads_state(mut self) -> Self {
        self.def.effect = Effect::ReadsState;
        self
    }

    /// Marks it as [`Effect::Stateful`].
    pub fn stateful(mut self) -> Self {
        self.def.effect = Effect::Stateful;
        self
    }

    /// Sets the shape function. Optimizers rely on what it says, so it must hold in every run that
    /// succeeds. If it fails, the outputs count as unknown, and it is for the kernel to refuse.
    pub fn shape(self, infer: impl Fn(&mut Infer) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { shape: Some(Box::new(infer)), ..self }
    }

    /// Says how to write it in other ops, which the host does where no kernel accepts it.
    pub fn expansion(
        mut self,
        expand: impl Fn(&mut Expand) -> Result<Vec<Output>> + Send + Sync + 'static,
    ) -> Self {
        self.def.expands = true;
        Self { expansion: Some(Box::new(expand)), ..self }
    }

    /// Sets the gradient function. An op with an expansion can do without.
    pub fn gradient(
        self,
        gradient: impl Fn(&Gradient) -> Result<Vec<Option<Output>>> + Send + Sync + 'static,
    ) -> Self {
        Self { gradient: Some(Box::new(gradient)), ..self }
    }

    /// Declares that no gradient flows through it. Without this or a gradient function, asking for
    /// one is an error. An op whose outputs are all integers, bools or strings needs neither.
    pub fn not_differentiable(self) -> Self {
        self.gradient(|_| Ok(Vec::new()))
    }
}

impl OpRules for Op {
    fn infer(
        &self,
        node: &Node,
        inputs: &[&TensorInfo],
        outputs: &mut [TensorInfo],
        symbols: &dyn Symbols,
    ) -> Result<()> {
        let mut op = Infer { node, inputs, outputs, symbols };
        self.shape.as_ref().map_or(Ok(()), |infer| infer(&mut op))
    }

    fn expand(
        &self,
        node: &Node,
        inputs: &[&TensorInfo],
        patch: &mut Patch,
    ) -> Result<Vec<Output>> {
        match &self.expansion {
            Some(expand) => expand(&mut Expand { node, inputs, patch }),
            None => bail!(Unimplemented, "{} has no expansion", node.op()),
        }
    }

    fn gradient(
        &self,
        node: &Node,
        inputs: &[&TensorInfo],
        outputs: &[Output],
        incoming: &[Output],
        patch: &mut Patch,
    ) -> Result<Vec<Option<Output>>> {
        let Some(gradient) = &self.gradient else {
            bail!(Unimplemented, "the op {} has no gradient function", node.op());
        };
        gradient(&Gradient { node, inputs, outputs, incoming, patch: patch.into() })
    }
}

/// What a shape function works with. The inputs and outputs are as many as the signature says.
#[non_exhaustive]
pub struct Infer<'a> {
    /// The node, with all of its attributes.
    pub node: &'a Node,
    /// What is known of the inputs. Their unknown dimensions are symbols.
    pub inputs: &'a [&'a TensorInfo],
    /// What to fill in.
    pub outputs: &'a mut [TensorInfo],
    symbols: &'a dyn Symbols,
}

impl<'a> Infer<'a> {
    /// An attribute's value.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.node.attr(name)
    }

    /// An input's dimensions, if its rank is known.
    pub fn dims(&self, input: usize) -> Option<&'a [Dim]> {
        self.inputs[input].shape.dims()
    }

    /// The elements of a small integer input, if all of them are known.
    pub fn integers(&self, input: usize) -> Option<Vec<i64>> {
        self.inputs[input].values()?.iter().map(|value| value.value()).collect()
    }

    /// Arithmetic on dimensions; see [`Symbols`].
    pub fn combine(&self, op: DimOp, a: impl Into<Dim>, b: impl Into<Dim>) -> Dim {
        self.symbols.combine(op, a.into(), b.into())
    }

    /// Whether a number is sure not to be negative; see [`Symbols`].
    pub fn is_size(&self, dim: Dim) -> bool {
        self.symbols.is_size(dim)
    }

    /// Sets an output's shape.
    pub fn set_shape<D: Into<Dim>>(
        &mut self,
        output: usize,
        dims: impl IntoIterator<Item = D>,
    ) -> Result<()> {
        self.outputs[output].shape = PartialShape::from_iter(dims);
        Ok(())
    }

    /// Gives the first output the shape of an input.
    pub fn same_shape_as(&mut self, input: usize) -> Result<()> {
        self.outputs[0].shape = self.inputs[input].shape.clone();
        Ok(())
    }

    /// Makes every output a scalar.
    pub fn scalars(&mut self) -> Result<()> {
        self.outputs.iter_mut().for_each(|output| output.shape = PartialShape::of_rank(0));
        Ok(())
    }
}

/// What an expansion works with.
#[non_exhaustive]
pub struct Expand<'a> {
    /// The node to expand. The new nodes read its inputs.
    pub node: &'a Node,
    /// What is known of those inputs.
    pub inputs: &'a [&'a TensorInfo],
    /// Where to add the new nodes.
    pub patch: &'a mut Patch,
}
