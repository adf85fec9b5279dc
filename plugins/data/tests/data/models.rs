//! The models of `tests/models/make.py`, from raw inputs to TensorFlow's outputs.

use tenon_abi::{Buffer, DType, Result, Tensor};
use tenon_formats::npz;
use tenon_runtime::{Model, Options};

use crate::{assert_close, assert_refused, runtime, strings};

fn folder(name: &str) -> String {
    format!("{}/tests/models/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn load(name: &str) -> Result<Model> {
    Model::load(runtime(), &folder(name), &Options::default())
}

fn arrays(name: &str, file: &str) -> Vec<(String, Tensor)> {
    npz::read(Buffer::from_storage(std::fs::read(format!("{}/{file}", folder(name))).unwrap()))
        .unwrap()
}

fn check(name: &str) {
    let (inputs, expected) = (arrays(name, "inputs.npz"), arrays(name, "expected.npz"));
    let inputs: Vec<_> = inputs.iter().map(|(name, input)| (&name[..], input.clone())).collect();
    let outputs = load(name).unwrap().run(&inputs).unwrap();
    assert_eq!(outputs.len(), expected.len());
    for (output, wanted) in &expected {
        let got = &outputs[output];
        if wanted.dtype() == DType::F32 {
            assert_eq!(got.shape(), wanted.shape(), "{output}");
            assert_close(got.as_slice().unwrap(), wanted.as_slice().unwrap());
        } else {
            assert_eq!(got, wanted, "{output}");
        }
    }
}

#[test]
fn feature_columns_run_from_serialized_examples() {
    check("feature-columns");
}

#[test]
fn a_keras_text_classifier_runs_from_raw_strings() {
    check("text-classifier");
}

#[test]
fn an_image_classifier_runs_from_jpeg_files() {
    check("image-classifier");
}

#[test]
fn tables_of_tf1_are_shared_between_runs() {
    check("old-tables");
}

#[test]
fn inputs_of_the_wrong_kind_are_named() {
    let run = |model, input, text| load(model)?.run(&[(input, strings(&[text]))]);
    assert_refused(
        run("feature-columns", "examples", "age: 3"),
        "not a serialized tf.train.Example",
    );
    assert_refused(run("feature-columns", "examples", ""), "\"age\" of example 0 is missing");
    assert_refused(run("image-classifier", "files", "cat.jpg"), "7 bytes are not a JPEG");
}
