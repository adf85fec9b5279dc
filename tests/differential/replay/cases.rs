//! Reads the files that `oracle.py` describes.

use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use tenon_abi::{Node, Tensor};
use tenon_formats::convert::{attr_from_proto, tensor_from_proto};
use tenon_formats::proto::attr_value::Value;
use tenon_formats::proto::{GraphDef, Message, NodeDef};

/// What TensorFlow made of a case.
pub enum Verdict {
    Accepted,
    /// The case was damaged on purpose, and yet ran. Tenon may agree or refuse.
    Tolerated,
    /// The input is invalid, for this reason.
    Rejected(String),
    /// TensorFlow lacks the kernel, so that there is nothing to compare.
    Unsupported,
}

pub enum Input {
    Tensor(Tensor),
    Result { step: usize, output: usize },
}

pub struct Step {
    pub node: Node,
    pub inputs: Vec<Input>,
    /// Handles and unspecified outputs are `None`.
    pub outputs: Vec<Option<Tensor>>,
}

pub struct Case {
    /// The op under test, the seed and the case's number.
    pub name: String,
    pub verdict: Verdict,
    pub slack: f32,
    pub steps: Vec<Step>,
}

impl Case {
    pub fn op(&self) -> &str {
        self.name.split(' ').next().unwrap()
    }
}

pub fn recorded() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("recorded")
}

/// The folder that `TENON_CASES` names, or else the recorded cases.
pub fn folder() -> PathBuf {
    std::env::var_os("TENON_CASES").map_or_else(recorded, PathBuf::from)
}

pub fn decode<M: Message + Default>(path: &Path) -> M {
    let mut bytes = Vec::new();
    GzDecoder::new(std::fs::File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    M::decode(&bytes[..]).unwrap()
}

pub fn read(folder: &Path) -> Vec<Case> {
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.to_string_lossy().ends_with(".cases.gz"));
    files.sort();
    read_files(files.iter())
}

pub fn read_files<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for node in files.flat_map(|path| decode::<GraphDef>(path).node) {
        if !node.name.is_empty() {
            cases.push(start(&node));
        }
        cases.last_mut().unwrap().steps.push(step(&node));
    }
    cases
}

fn start(node: &NodeDef) -> Case {
    let attr = |name: &str| attr_from_proto(&node.attr[name]).unwrap();
    let verdict = match &attr("_verdict").get::<String>().unwrap()[..] {
        "accepted" => Verdict::Accepted,
        "tolerated" => Verdict::Tolerated,
        "rejected" => Verdict::Rejected(attr("_message").get().unwrap()),
        _ => Verdict::Unsupported,
    };
    Case {
        name: node.name.clone(),
        verdict,
        slack: attr("_slack").get().unwrap(),
        steps: Vec::new(),
    }
}

fn step(node: &NodeDef) -> Step {
    let tensors = |name: &str| {
        let protos = match node.attr.get(name).and_then(|attr| attr.value.as_ref()) {
            Some(Value::List(list)) => &list.tensor[..],
            _ => &[],
        };
        protos.iter().map(|proto| (proto.dtype != 0).then(|| tensor_from_proto(proto).unwrap()))
    };
    let mut given = tensors("_inputs").flatten();
    let input = |name: &String| match name.split_once(':') {
        Some((step, output)) => {
            Input::Result { step: step.parse().unwrap(), output: output.parse().unwrap() }
        }
        None => Input::Tensor(given.next().unwrap()),
    };
    let attrs = node.attr.iter().filter(|(name, _)| !name.starts_with('_'));
    // Importing a graph does the same.
    let op = if node.op == "VariableV2" { "VarHandleOp" } else { &node.op };
    Step {
        node: attrs.fold(Node::new(op, &[]), |node, (name, attr)| {
            node.with_attr(name, attr_from_proto(attr).unwrap())
        }),
        inputs: node.input.iter().map(input).collect(),
        outputs: tensors("_outputs").collect(),
    }
}
