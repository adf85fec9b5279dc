//! Ops that touch files.

use std::fs;

use tempfile::TempDir;
use tenon_abi::{Bytes, DType, Result, Tensor};
use tenon_formats::convert::tensor_from_proto;
use tenon_formats::proto::{Message, Summary, summary::value::Value};

use crate::{assert_refused, op, run, string, strings};

fn path(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).to_str().unwrap().to_owned()
}

fn restore(prefix: &str, name: &str, slice: &str, dtype: DType) -> Result<Tensor> {
    let inputs = [string(prefix), strings(&[name]), strings(&[slice])];
    Ok(run(op("RestoreV2").with_attr("dtypes", vec![dtype]), &inputs)?.remove(0))
}

#[test]
fn shards_are_saved_merged_and_restored() {
    let folder = TempDir::new().unwrap();
    let [first, second, merged] = ["temp/a", "temp/b", "out/model"].map(|name| path(&folder, name));
    let words = strings(&["x", ""]);
    let top = [
        string(&*first),
        strings(&["v", "words"]),
        strings(&["4 0,1", ""]),
        Tensor::vector(&[1]),
        words.clone(),
    ];
    run(op("SaveV2"), &top).unwrap();
    run(
        op("SaveV2"),
        &[string(&*second), strings(&["v"]), strings(&["4 1,3"]), Tensor::vector(&[2, 3, 4])],
    )
    .unwrap();
    let parts = [strings(&[&first, &second, &path(&folder, "temp/never")]), string(&*merged)];
    assert_refused(run(op("MergeV2Checkpoints"), &parts), "never.index");
    run(op("MergeV2Checkpoints").with_attr("allow_missing_files", true), &parts).unwrap();

    assert!(!folder.path().join("temp").exists());
    assert_eq!(restore(&merged, "v", "", DType::I32), Ok(Tensor::vector(&[1, 2, 3, 4])));
    assert_eq!(restore(&merged, "v", "4 0,2", DType::I32), Ok(Tensor::vector(&[1, 2])));
    assert_eq!(restore(&merged, "words", "", DType::STRING), Ok(words));
    assert_refused(restore(&merged, "v", "", DType::F32), "is int32 in the checkpoint");
    assert_refused(restore(&merged, "v", "5 0,2", DType::I32), "is [4], not [5]");
    assert_refused(restore(&merged, "w", "", DType::I32), "has no tensor w");
}

#[test]
fn files_are_written_matched_and_read() {
    let folder = TempDir::new().unwrap();
    let [a, b, c] = ["new/a.txt", "new/b.txt", "new/c.bin"].map(|name| path(&folder, name));
    for name in [&b, &a, &c] {
        run(op("WriteFile"), &[string(&**name), string(*b"\xff\0")]).unwrap();
    }
    let matches = run(op("MatchingFiles"), &[string(path(&folder, "new/*.txt"))]);
    assert_eq!(matches, Ok(vec![strings(&[&a, &b])]));
    assert_eq!(run(op("ReadFile"), &[string(c)]), Ok(vec![string(*b"\xff\0")]));
    assert_refused(run(op("ReadFile"), &[string(path(&folder, "absent"))]), "absent");
}

#[test]
fn printing_to_a_file_appends() {
    let folder = TempDir::new().unwrap();
    let print =
        op("PrintV2").with_attr("output_stream", &*format!("file://{}", path(&folder, "log")));
    run(print.clone(), &[string("one")]).unwrap();
    run(print, &[string("two")]).unwrap();
    assert_eq!(fs::read_to_string(path(&folder, "log")).unwrap(), "one\ntwo\n");
}

/// What a table of line numbers from `text` gives for "a", "b" and "c".
fn look_up(text: &str, vocab_size: i64) -> Result<Tensor> {
    let folder = TempDir::new().unwrap();
    fs::write(path(&folder, "words"), text).unwrap();
    let table = op("AnonymousHashTable")
        .with_attr("key_dtype", DType::STRING)
        .with_attr("value_dtype", DType::I64);
    let table = run(table, &[])?.remove(0);
    let attrs =
        [("key_index", -2), ("value_index", -1), ("offset", 10), ("vocab_size", vocab_size)];
    let fill = attrs
        .into_iter()
        .fold(op("InitializeTableFromTextFileV2"), |op, (name, value)| op.with_attr(name, value));
    run(fill, &[table.clone(), string(path(&folder, "words"))])?;
    Ok(run(op("LookupTableFindV2"), &[table, strings(&["a", "b", "c"]), Tensor::scalar(-1_i64)])?
        .remove(0))
}

#[test]
fn vocabularies_are_read_as_editors_save_them() {
    for text in ["b\na\n", "b\na", "b\r\na\r\n"] {
        assert_eq!(look_up(text, -1), Ok(Tensor::vector(&[11_i64, 10, -1])));
    }
    assert_eq!(look_up("b\na\nc\n", 2), Ok(Tensor::vector(&[11_i64, 10, -1])));
    assert_refused(look_up("a\n\nb\n", -1), "line 2 is empty");
    assert_refused(look_up("a\n", 2), "vocab_size is 2");
    assert_refused(look_up("a\na\n", -1), "two values");
    assert_refused(look_up("version https://git-lfs.github.com/spec/v1\n", -1), "git lfs pull");
}

#[test]
fn a_tensor_summary_names_its_node() {
    let tensor = Tensor::vector(&[1.5_f32, 2.0]);
    let encoded =
        run(op("TensorSummary").with_name("loss"), std::slice::from_ref(&tensor)).unwrap();
    let value = Summary::decode(&**encoded[0].item::<Bytes>().unwrap()).unwrap().value.remove(0);
    let Some(Value::Tensor(held)) = &value.value else { panic!("{value:?} holds no tensor") };
    assert_eq!((&value.node_name[..], tensor_from_proto(held)), ("loss", Ok(tensor)));
}
