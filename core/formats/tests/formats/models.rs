use tenon_abi::{DType, Dim, PartialShape};
use tenon_formats::saved_model::MetaGraph;
use tenon_formats::{Located, locate};
use tenon_local::Local;

use crate::{Scratch, assert_refused, contents, fixture};

fn saved_model(uri: &str) -> (String, Vec<MetaGraph>) {
    match locate(&Local, uri).unwrap() {
        Located::SavedModel { folder, meta_graphs, .. } => (folder, meta_graphs),
        _ => panic!("{uri} was taken for a GraphDef"),
    }
}

#[test]
fn a_tf1_model_has_tags_assets_and_a_main_op() {
    let (_, graphs) = saved_model(&fixture("tf1"));
    assert_eq!(
        graphs.iter().map(|meta| meta.tags.join(",")).collect::<Vec<_>>(),
        ["serve", "serve,gpu"]
    );
    let (meta, signature) = (&graphs[0], &graphs[0].signatures["serving_default"]);
    assert_eq!(meta.init_op.as_deref(), Some("start"));
    let assets = Vec::from_iter(meta.assets.iter().map(|x| (&*x.tensor, &*x.filename)));
    assert_eq!(assets, [("words:0", "words.txt")]);
    assert_eq!(meta.saver.as_ref().unwrap().restore_op, "save/restore_all");
    assert_eq!(signature.method, "tensorflow/serving/predict");
    assert_eq!(
        Vec::from_iter(signature.inputs.keys()),
        ["ids/dense_shape", "ids/indices", "ids/values", "x"]
    );
    let x = &signature.inputs["x"];
    assert_eq!((&x.tensor[..], x.dtype), ("x:0", DType::F32));
    assert_eq!(x.shape, PartialShape::from_iter([Dim::UNKNOWN, 2_i64.into()]));
}

#[test]
fn a_tf2_model_reads_the_same_from_text() {
    let [binary, text] = ["tf2", "tf2-text"].map(|name| saved_model(&fixture(name)).1.remove(0));
    assert_eq!(Vec::from_iter(binary.signatures.keys()), ["serving_default"]);
    let outputs = binary.signatures["serving_default"].outputs.keys();
    assert_eq!(Vec::from_iter(outputs), ["rows/row_splits_0", "rows/values", "y"]);
    assert_eq!((binary.init_op.as_deref(), binary.assets.len()), (Some("NoOp"), 1));

    assert_eq!(binary.graph.nodes, text.graph.nodes);
    let library = &binary.graph.library;
    assert!(library.names().len() >= 3 && !library.contains("f") && library.get("f") == Ok(None));
    for name in library.names() {
        let function = library.get(name).unwrap().unwrap();
        assert_eq!(function.signature.as_ref().unwrap().name, name);
        assert_eq!(text.graph.library.get(name), Ok(Some(function)));
    }
}

#[test]
fn a_model_is_found_by_its_folder_its_file_or_its_versions() {
    for suffix in ["", "/", "/saved_model.pb"] {
        assert_eq!(saved_model(&(fixture("tf2") + suffix)).0, fixture("tf2"));
    }
    let scratch = Scratch::new();
    for version in ["9", "00000123", "20", "temp-999"] {
        scratch
            .write(&format!("model.v1/{version}/saved_model.pb"), &contents("tf2/saved_model.pb"));
    }
    assert_eq!(saved_model(&scratch.path("model.v1")).0, scratch.path("model.v1/00000123"));
    scratch.write("model.v1/200/variables/unfinished", b"");
    assert_refused(locate(&Local, &scratch.path("model.v1")), "latest version, 200,");

    saved_model(&scratch.write("renamed.pb", &contents("tf2/saved_model.pb")));
    for name in ["frozen", "frozen.pb", "misnamed/saved_model.pb"] {
        assert!(matches!(
            locate(&Local, &scratch.write(name, &contents("constants.pb"))),
            Ok(Located::Graph(_))
        ));
    }
}

#[test]
fn other_files_are_named_by_their_content() {
    let (model, scratch) = (contents("tf2/saved_model.pb"), Scratch::new());
    let files: [(&[u8], &str); 12] = [
        (b"PK\x03\x04...config.json...model.weights.h5", "a .keras file"),
        (b"\x89HDF\r\n\x1a\n\0\0", "model.export"),
        (b"\x1c\0\0\0TFL3\x14\0", "TensorFlow Lite"),
        (b"\x08\x08\x12\x07tf2onnx\x3a\x02\x12\x00\x42\x02\x10\x0f", "ONNX"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"\x1f\x8b\x08\0", "unpack it"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"", "the file is empty"),
        (b"\xff\xfe\xfd", "corrupt"),
        (&model[..model.len() / 2], "truncated"),
        (&contents("tf2/variables/variables.index"), "a checkpoint"),
        (&contents("arrays/plain.npy"), "NumPy"),
    ];
    for (bytes, words) in files {
        for name in ["model.pb", "saved_model.pb"] {
            let path = scratch.write(name, bytes);
            assert_refused(locate(&Local, &path), words);
            assert_refused(locate(&Local, &path), &path);
        }
    }
}

#[test]
fn a_path_with_no_model_gets_advice() {
    let scratch = Scratch::new();
    assert_refused(locate(&Local, &scratch.path("absent")), "no such file or model");
    scratch.write("hub/tf_model.h5", b"");
    assert_refused(locate(&Local, &scratch.path("hub")), "load tf_model.h5 in Python");
    scratch.write("export/frozen.pb", b"");
    assert_refused(locate(&Local, &scratch.path("export")), "if the model is frozen.pb");
}

#[test]
fn no_part_of_a_model_passes_for_the_whole() {
    let (model, scratch) = (contents("tf2/saved_model.pb"), Scratch::new());
    for len in (0..model.len()).step_by(97) {
        let path = scratch.write("saved_model.pb", &model[..len]);
        assert!(locate(&Local, &path).is_err(), "{len} bytes");
    }
}
