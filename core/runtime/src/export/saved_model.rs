//! Writes a function and its variables as a SavedModel.

use std::collections::BTreeMap;

use tenon_abi::{
    Bytes, Code, DType, FileSystem, Node, PartialShape, Result, Tensor, TensorInfo, ensure, status,
};
use tenon_formats::checkpoint::Writer;
use tenon_formats::convert::{dtype_to_proto, shape_to_proto};
use tenon_formats::proto::meta_graph_def::MetaInfoDef;
use tenon_formats::proto::saver_def::CheckpointFormatVersion;
use tenon_formats::proto::{
    self, FunctionDefLibrary, GraphDef, Message, NodeDef, SaverDef, SignatureDef, VersionDef,
};

use super::{OLDEST_PRODUCER, function_def, identity};
use crate::eager::{GraphFunction, Value, Variable};
use crate::encode::{Names, node_def};
use crate::{Runtime, log, uri};

const GRAPH_FILE: &str = "saved_model.pb";
const CHECKPOINT: &str = "variables/variables";

/// Saves `function` as the signature `serving_default` of a SavedModel that TensorFlow loads.
///
/// `inputs` and `outputs` name its own, and `variables` must include all that it uses. The files
/// are written aside first. An old model's graph is then deleted and the new one's moves in last,
/// so a save that fails or is killed never leaves a mix of the two.
pub fn save_model(
    folder: &str,
    function: &GraphFunction,
    inputs: &[&str],
    outputs: &[&str],
    variables: &[Variable],
) -> Result<()> {
    let runtime = function.context().session().runtime();
    let mut graph = Builder { runtime, names: Names::default(), nodes: Vec::new() };
    let stored = function.captures().iter().map(|capture| graph.variable(capture, variables));
    let stored: Vec<(String, Tensor)> = stored.collect::<Result<_>>()?;
    let signature = graph.signature(function, inputs, outputs, &stored)?;
    let saver = graph.saver(&stored)?;
    let model = saved_model(graph.nodes, function, signature, saver)?;

    let files: &dyn FileSystem = &**runtime.files();
    let staging = uri::join(folder, "unfinished");
    let stage = || {
        files.create_dir_all(&uri::join(&staging, "variables"))?;
        let mut checkpoint = Writer::create(files, &uri::join(&staging, CHECKPOINT))?;
        stored.iter().try_for_each(|(name, value)| checkpoint.add(name.as_bytes(), value))?;
        checkpoint.finish()?;
        files.write(&uri::join(&staging, GRAPH_FILE), &model.encode_to_vec())?;
        move_in(files, &staging, folder)
    };
    let outcome = stage();
    // An object store has no folder left to delete.
    let _ = files.delete_tree(&staging);
    outcome.map_err(log::public_error)
}

fn move_in(files: &dyn FileSystem, staging: &str, folder: &str) -> Result<()> {
    let parts = files.list(&uri::join(staging, "variables"))?;
    files.create_dir_all(&uri::join(folder, "variables"))?;
    for stale in [GRAPH_FILE, "fingerprint.pb"] {
        match files.delete_file(&uri::join(folder, stale)) {
            Err(error) if error.code() != Code::NotFound => return Err(error),
            _ => {}
        }
    }
    let mut names = parts
        .iter()
        .map(|part| format!("variables/{}", part.name()))
        .chain([GRAPH_FILE.to_owned()]);
    names.try_for_each(|name| files.rename(&uri::join(staging, &name), &uri::join(folder, &name)))
}

fn saved_model(
    node: Vec<NodeDef>,
    function: &GraphFunction,
    signature: SignatureDef,
    saver: Option<SaverDef>,
) -> Result<proto::SavedModel> {
    let session = function.context().session();
    let called =
        session.functions_called_by(&[function.call_node().clone()].into_iter().collect())?;
    let define = |name: &String| function_def(session.runtime(), name, &*session.function(name)?);
    let library = FunctionDefLibrary {
        function: called.iter().map(define).collect::<Result<_>>()?,
        ..Default::default()
    };
    let versions = VersionDef {
        producer: session.graph().producer.max(OLDEST_PRODUCER),
        ..Default::default()
    };
    let meta_graph = proto::MetaGraphDef {
        meta_info_def: Some(MetaInfoDef { tags: vec!["serve".into()], ..Default::default() }),
        graph_def: Some(GraphDef {
            node,
            library: Some(library),
            versions: Some(versions),
            ..Default::default()
        }),
        saver_def: saver,
        signature_def: [("serving_default".to_owned(), signature)].into(),
        ..Default::default()
    };
    Ok(proto::SavedModel { saved_model_schema_version: 1, meta_graphs: vec![meta_graph] })
}

struct Builder<'a> {
    runtime: &'a Runtime,
    names: Names,
    nodes: Vec<NodeDef>,
}

impl Builder<'_> {
    /// Returns the name that the node got.
    fn add(&mut self, wish: &str, node: &Node, inputs: Vec<String>) -> Result<String> {
        let name = self.names.claim(wish);
        self.nodes.push(node_def(self.runtime, node, &name, inputs)?);
        Ok(name)
    }

    /// Returns the name of the handle's node, which is also its key in the checkpoint.
    fn variable(&mut self, handle: &Value, variables: &[Variable]) -> Result<(String, Tensor)> {
        let unlisted = || {
            status!(
                InvalidArgument,
                "the function uses {handle:?}, which is not among the variables"
            )
        };
        let variable =
            variables.iter().find(|variable| variable.handle().is(handle)).ok_or_else(unlisted)?;
        let (name, value) = (self.names.claim(variable.name()), variable.read()?.tensor()?);
        let node = Node::new("VarHandleOp", &[])
            .with_attr("dtype", value.dtype())
            .with_attr("shape", PartialShape::from(value.shape()))
            .with_attr("shared_name", name.as_str());
        self.nodes.push(node_def(self.runtime, &node, &name, Vec::new())?);
        Ok((name, value))
    }

    fn signature(
        &mut self,
        function: &GraphFunction,
        inputs: &[&str],
        outputs: &[&str],
        stored: &[(String, Tensor)],
    ) -> Result<SignatureDef> {
        let (args, results) = (function.inputs()?, function.outputs()?);
        let counts = (args.len(), results.len());
        ensure!(
            counts == (inputs.len(), outputs.len()),
            "the function has {} inputs and {} outputs to name",
            counts.0,
            counts.1
        );
        let mut signature =
            SignatureDef { method_name: "tensorflow/serving/predict".into(), ..Default::default() };
        let mut operands = Vec::new();
        for (name, arg) in inputs.iter().zip(&args) {
            let placeholder = Node::new("Placeholder", &[])
                .with_attr("dtype", arg.dtype)
                .with_attr("shape", arg.shape.clone());
            operands.push(self.add(name, &placeholder, Vec::new())?);
            describe(&mut signature.inputs, name, &operands[operands.len() - 1], arg)?;
        }
        operands.extend(stored.iter().map(|(name, _)| name.clone()));
        let types = args.iter().map(|arg| arg.dtype).chain(stored.iter().map(|_| DType::RESOURCE));
        let call = self.add(
            "serve",
            &function.call_node().clone().with_attr("Tin", Vec::from_iter(types)),
            operands,
        )?;
        for (index, (name, result)) in outputs.iter().zip(&results).enumerate() {
            let node = self.add(name, &identity(result.dtype), vec![format!("{call}:{index}")])?;
            describe(&mut signature.outputs, name, &node, result)?;
        }
        Ok(signature)
    }

    fn saver(&mut self, stored: &[(String, Tensor)]) -> Result<Option<SaverDef>> {
        if stored.is_empty() {
            return Ok(None);
        }
        let types: Vec<DType> = stored.iter().map(|(_, value)| value.dtype()).collect();
        let keys: Vec<Bytes> = stored.iter().map(|(name, _)| name.as_str().into()).collect();
        let whole = Tensor::zeros(DType::STRING, &[keys.len()])?;
        let prefix = Node::new("Placeholder", &[])
            .with_attr("dtype", DType::STRING)
            .with_attr("shape", PartialShape::of_rank(0));
        let mut operands = vec![
            self.add("save/prefix", &prefix, Vec::new())?,
            self.add("save/keys", &Node::constant(Tensor::vector(&keys)), Vec::new())?,
            self.add("save/slices", &Node::constant(whole), Vec::new())?,
        ];
        let restore = self.add(
            "save/restore",
            &Node::new("RestoreV2", &[]).with_attr("dtypes", types.clone()),
            operands.clone(),
        )?;
        let mut assignments = Vec::new();
        for (index, (name, value)) in stored.iter().enumerate() {
            let typed = |op| Node::new(op, &[]).with_attr("dtype", value.dtype());
            operands.push(self.add("save/read", &typed("ReadVariableOp"), vec![name.clone()])?);
            let assign = self.add(
                "save/assign",
                &typed("AssignVariableOp"),
                vec![name.clone(), format!("{restore}:{index}")],
            )?;
            assignments.push(format!("^{assign}"));
        }
        let prefix = operands[0].clone();
        let save =
            self.add("save/save", &Node::new("SaveV2", &[]).with_attr("dtypes", types), operands)?;
        let saved = self.add(
            "save/saved",
            &identity(DType::STRING),
            vec![prefix.clone(), format!("^{save}")],
        )?;
        Ok(Some(SaverDef {
            filename_tensor_name: format!("{prefix}:0"),
            save_tensor_name: format!("{saved}:0"),
            restore_op_name: self.add("save/restore_all", &Node::new("NoOp", &[]), assignments)?,
            version: CheckpointFormatVersion::V2.into(),
            ..Default::default()
        }))
    }
}

fn describe(
    side: &mut BTreeMap<String, proto::TensorInfo>,
    name: &str,
    node: &str,
    info: &TensorInfo,
) -> Result<()> {
    let description = proto::TensorInfo {
        encoding: Some(proto::tensor_info::Encoding::Name(format!("{node}:0"))),
        dtype: dtype_to_proto(info.dtype),
        tensor_shape: Some(shape_to_proto(&info.shape.without_symbols())),
    };
    ensure!(
        side.insert(name.to_owned(), description).is_none(),
        "the name {name:?} is given twice"
    );
    Ok(())
}
