use tenon_abi::{DType, PartialShape, Tensor};
use tenon_runtime::Model;

use crate::{RUNTIME, files, limits, survive};

/// Loads the bytes as a GraphDef and as a SavedModel, and runs what they hold on zeros.
pub fn graphs(data: &[u8]) {
    files().create_dir_all("ram://model").unwrap();
    for (file, uri) in
        [("ram://graph.pb", "ram://graph.pb"), ("ram://model/saved_model.pb", "ram://model")]
    {
        files().write(file, data).unwrap();
        if let Some(model) = survive(Model::load(&RUNTIME, uri, &limits())) {
            run_signatures(&model);
            run_last_node(&model);
        }
    }
}

fn zeros(dtype: DType, shape: &PartialShape) -> Option<Tensor> {
    let dims = shape.dims().unwrap_or_default().iter().map(|dim| dim.size().unwrap_or(2));
    let shape: Vec<usize> = dims.collect();
    Tensor::size_of(dtype, &shape).ok().filter(|&size| size < 1 << 16)?;
    Tensor::zeros(dtype, &shape).ok()
}

fn run_signatures(model: &Model) {
    for (name, signature) in model.signatures() {
        let inputs = signature.inputs.iter();
        let inputs =
            inputs.filter_map(|(key, spec)| Some((&**key, zeros(spec.dtype, &spec.shape)?)));
        survive(model.run_signature(name, &Vec::from_iter(inputs)));
    }
}

fn run_last_node(model: &Model) {
    let (session, graph) = (model.session(), model.session().graph());
    let placeholders = graph.nodes.iter().filter(|node| node.op == "Placeholder");
    let feeds = placeholders.filter_map(|node| {
        let info = survive(session.tensor_info(&node.name))?;
        Some((&*node.name, zeros(info.dtype, &info.shape)?))
    });
    if let Some(last) = graph.nodes.last() {
        survive(session.run(&Vec::from_iter(feeds), &[&last.name], &[]));
    }
}
