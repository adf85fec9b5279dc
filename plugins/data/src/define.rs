//! Registers an op together with its kernel.

use tenon_abi::{CPU, Call, Infer, KernelDef, Node, Op, Registrar, Result, Tensor};

/// Computes a node's outputs, in order.
pub type Kernel = Box<dyn Fn(&mut Call) -> Result<Vec<Tensor>> + Send + Sync>;
type Prepare = fn(&Node) -> Result<Kernel>;
type ShapeFunction = fn(&mut Infer) -> Result<()>;

/// The last line of a function that has read a node's attributes.
pub fn kernel(
    compute: impl Fn(&mut Call) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> Result<Kernel> {
    Ok(Box::new(compute))
}

/// A definition is a signature, then the attributes in brackets: `Name(x: T) -> (y: T) [T: type]`.
/// `One|Other(...)` defines several ops alike.
pub struct Ops<'a, 'r>(pub &'a mut Registrar<'r>);

impl Ops<'_, '_> {
    pub fn pure(&mut self, definition: &str, shape: ShapeFunction, prepare: Prepare) {
        self.add(definition, |op| op, shape, prepare);
    }

    pub fn reading(&mut self, definition: &str, shape: ShapeFunction, prepare: Prepare) {
        self.add(definition, Op::reads_state, shape, prepare);
    }

    pub fn stateful(&mut self, definition: &str, shape: ShapeFunction, prepare: Prepare) {
        self.add(definition, Op::stateful, shape, prepare);
    }

    fn add(&mut self, text: &str, effect: fn(Op) -> Op, shape: ShapeFunction, prepare: Prepare) {
        let (signature, attrs) = text.split_once(" [").unwrap_or((text, ""));
        let (names, arguments) = signature.split_at(signature.find('(').unwrap_or_default());
        for name in names.split('|') {
            let op = effect(Op::new(&format!("{name}{arguments}"))).shape(shape);
            self.0.op(attrs.strip_suffix(']').into_iter().fold(op, Op::attrs));
            self.0.kernel(KernelDef::new(name, CPU), move |step| {
                let compute = prepare(step.node)?;
                Ok(move |call: &mut Call| {
                    let mut outputs = compute(call)?.into_iter().enumerate();
                    outputs.try_for_each(|(index, output)| call.set_output(index, output))
                })
            });
        }
    }
}
