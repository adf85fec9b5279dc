//! Checks a new node, and works out the types and shapes of its outputs.

use tenon_abi::{Code, DType, Dim, Node, PartialShape, Result, Shape, TensorInfo, ensure};
use tenon_formats::convert::{attr_from_proto, shape_from_proto};
use tenon_formats::proto::attr_value::Value;

use super::signature::{Port, attr, ports};
use super::store::{Check, Entry, Graph};

/// A constant with more elements than this stays unread until a session needs it.
const MAX_READ: usize = 1024;

impl Graph {
    /// Fills in an entry's ports and infos.
    pub fn describe(&self, entry: &mut Entry, check: Check) -> Result<()> {
        entry.parameters = ports(&entry.signature.input_arg, &entry.def)?;
        entry.outputs = ports(&entry.signature.output_arg, &entry.def)?;
        let (wanted, given) = (entry.parameters.len(), entry.inputs.len());
        ensure!(wanted == given, "it takes {wanted} inputs, but has {given}");
        for (position, (port, &input)) in entry.parameters.iter().zip(&entry.inputs).enumerate() {
            ensure!(
                port.accepts(self.port(input)) || check == Check::Name,
                "Input {position} was passed {} from {}, incompatible with expected {port}",
                self.port(input),
                self.label(input)
            );
        }
        entry.infos = entry.outputs.iter().map(|port| unknown(port.dtype)).collect();
        if let Some(shape) = large_constant(entry) {
            entry.infos[0].shape = shape;
            return Ok(());
        }
        let runtime = crate::runtime()?;
        let (Some(schema), Ok(mut node)) = (runtime.op(&entry.signature.name), entry.to_node())
        else {
            return Ok(());
        };
        let args = self.arguments(entry);
        if let Err(error) =
            schema.complete(&mut node, &Vec::from_iter(args.iter().map(|a| a.dtype)))
        {
            return if check >= Check::Types { Err(error) } else { Ok(()) };
        }
        match runtime.infer(&node, &args) {
            Ok(infos) => entry.infos = infos.iter().map(without_symbols).collect(),
            Err(error) if check == Check::Shapes && error.code() == Code::InvalidArgument => {
                return Err(error);
            }
            Err(_) => {}
        }
        self.describe_variables(entry, &node);
        Ok(())
    }

    /// The inputs as a shape function sees them, to which a TF1 variable is a handle.
    fn arguments(&self, entry: &Entry) -> Vec<TensorInfo> {
        let argument = |(port, &input): (&Port, _)| {
            let info = self.info(input);
            let value = if info.dtype == port.dtype { info.clone() } else { unknown(port.dtype) };
            if port.is_ref { handle_to(value) } else { value }
        };
        entry.parameters.iter().zip(&entry.inputs).map(argument).collect()
    }

    /// The runtime takes a variable's shape from its value, but a graph has only what is declared.
    fn describe_variables(&self, entry: &mut Entry, node: &Node) {
        let declared: PartialShape = node.attr("shape").unwrap_or_default();
        let of_input = |at| entry.inputs.get(at).map(|&input| self.info(input).shape.clone());
        let shape = match node.op() {
            "VarHandleOp" => {
                let dtype = node.attr("dtype").unwrap_or_default();
                return entry.infos[0].set_held(TensorInfo::new(dtype, declared));
            }
            // The first version of the op could not tell a scalar from an unknown shape.
            "Variable" => Some(declared).filter(|shape| shape.rank() != Some(0)),
            "VariableV2" | "TemporaryVariable" => Some(declared),
            "Assign" if node.attr("validate_shape") == Ok(false) => of_input(1),
            "Assign" => of_input(0).filter(|shape| shape.known().is_some()).or(of_input(1)),
            "RefMerge" => None,
            _ => of_input(0),
        };
        for (info, port) in
            entry.infos.iter_mut().zip(&entry.outputs).filter(|(_, port)| port.is_ref)
        {
            *info = TensorInfo::new(port.dtype, shape.clone().unwrap_or_default());
        }
    }
}

impl Entry {
    /// The node with the attributes that its op declares, and its inputs.
    pub fn to_node(&self) -> Result<Node> {
        let mut node = Node::new(&self.def.op, &self.inputs).with_name(&self.def.name);
        for declared in &self.signature.attr {
            if let Some(value) = self.def.attr.get(&declared.name) {
                node.attrs.set(&declared.name, attr_from_proto(value)?);
            }
        }
        Ok(node)
    }
}

pub fn unknown(dtype: DType) -> TensorInfo {
    TensorInfo::new(dtype, PartialShape::default())
}

fn handle_to(value: TensorInfo) -> TensorInfo {
    let mut handle = TensorInfo::new(DType::RESOURCE, PartialShape::of_rank(0));
    handle.set_held(value);
    handle
}

fn large_constant(entry: &Entry) -> Option<PartialShape> {
    let value = attr(&entry.def, "value").filter(|_| entry.signature.name == "Const");
    let Some(Value::Tensor(tensor)) = value else { return None };
    let shape = shape_from_proto(tensor.tensor_shape.as_ref()?);
    (Shape::count(&shape.known()?).ok()? > MAX_READ).then_some(shape)
}

/// Each node is inferred with a table of symbols of its own, so they mean nothing to the next.
fn without_symbols(info: &TensorInfo) -> TensorInfo {
    if info.constant().is_some() {
        return info.clone();
    }
    let mut plain = TensorInfo::new(info.dtype, info.shape.without_symbols());
    if let Some(values) = info.values() {
        plain.set_values(values.iter().map(|dim| dim.value().map_or(Dim::UNKNOWN, Dim::from)));
    }
    info.held().into_iter().for_each(|held| plain.set_held(without_symbols(held)));
    plain
}
