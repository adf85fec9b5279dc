//! Reads the files of `tests/fixtures/make.py`, whole and damaged.

mod arrays;
mod checkpoints;
mod graphs;
mod models;
mod values;

use tenon_abi::{Bytes, DType, Result, Tensor};

/// Every type of number, each of which the fixtures hold as 1, 0, 1.
const NUMBERS: &str = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 \
                       float64 complex64 complex128 bool";

fn numbers() -> impl Iterator<Item = DType> {
    NUMBERS.split(' ').map(|name| DType::from_name(name).unwrap())
}

fn json(text: &str, dtype: DType) -> Tensor {
    tenon_formats::values::from_json(text, dtype).unwrap()
}

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn contents(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

fn strings(texts: &[&[u8]]) -> Tensor {
    Tensor::vector(&texts.iter().map(|&text| Bytes::from(text)).collect::<Vec<_>>())
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}

/// A folder that is deleted at the end of a test.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn write(&self, name: &str, bytes: &[u8]) -> String {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A new file, because an old one may still be mapped.
        let _ = std::fs::remove_file(&path);
        std::fs::write(path, bytes).unwrap();
        self.path(name)
    }
}
