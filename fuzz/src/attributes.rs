use std::cell::RefCell;

use tenon_abi::{DType, Header, Node, Op, Registrar, Result, TensorInfo};
use tenon_formats::convert::{attr_from_proto, attr_to_proto};
use tenon_formats::proto::{Message, NodeDef};
use tenon_runtime::Runtime;

use crate::{RUNTIME, survive};

thread_local!(static DEFINITION: RefCell<(String, String)> = RefCell::default());

/// Takes text as an op's signature and, on a second line, its attributes. Takes other bytes as a
/// `NodeDef`, and checks its attributes against its op's definition.
pub fn attributes(data: &[u8]) {
    match str::from_utf8(data).ok().and_then(|text| text.split_once(")\n")) {
        Some((signature, attrs)) => define(&format!("{signature})"), attrs),
        None => NodeDef::decode(data).iter().for_each(check),
    }
}

fn define(signature: &str, attrs: &str) {
    fn register(registrar: &mut Registrar) -> Result<()> {
        let (signature, attrs) = DEFINITION.take();
        registrar.op(Op::new(&signature).attrs(&attrs));
        Ok(())
    }
    static HEADER: Header = Header::new("fuzzed", "1.0.0", "", register);
    DEFINITION.set((signature.to_owned(), attrs.to_owned()));
    let runtime = Runtime::builder().threads(1).without_plugin("all").build().unwrap();
    survive(runtime.register(&HEADER));
    for op in runtime.ops().iter().filter(|op| op.plugin == "fuzzed") {
        op.to_proto();
        infer(&runtime, &Node::new(&op.name, &[]), op.inputs.len());
    }
}

fn check(def: &NodeDef) {
    let mut node = Node::new(&def.op, &[]);
    for (name, attr) in &def.attr {
        if let Ok(attr) = attr_from_proto(attr) {
            attr_from_proto(&attr_to_proto(&attr)).expect("what was written reads");
            node.attrs.set(name, attr);
        }
    }
    infer(&RUNTIME, &node, def.input.len());
}

fn infer(runtime: &Runtime, node: &Node, inputs: usize) {
    for dtype in [DType::F32, DType::I32] {
        let input = TensorInfo::new(dtype, [2_usize; 4].into_iter().collect());
        survive(runtime.infer(node, &vec![input; inputs]));
    }
}
