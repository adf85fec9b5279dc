//! The handwritten digits of `examples/digits`.

use tenon::eager::{Context, Value};
use tenon::{DType, Node, Result, Tensor};

/// The path of a file in `examples/digits`.
pub fn path(name: &str) -> String {
    format!("{}/digits/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Some images, as float32 `[rows, 8, 8]` from 0 to 16, and their digits, as int64.
pub struct Digits {
    /// The images.
    pub images: Value,
    /// What each shows.
    pub labels: Value,
}

impl Digits {
    /// How many there are in all.
    pub const COUNT: i32 = 1797;

    /// All of them.
    pub fn load(context: &Context) -> Result<Self> {
        let read = |name, dtype| context.constant(tenon::read_npy(&path(name))?).cast(dtype);
        Ok(Self {
            images: read("images.npy", DType::F32)?,
            labels: read("labels.npy", DType::I64)?,
        })
    }

    /// The ones in these rows.
    pub fn rows(&self, rows: &[i32]) -> Result<Self> {
        let context = self.images.context();
        let (rows, axis) =
            (context.constant(Tensor::vector(rows)), context.constant(Tensor::scalar(0)));
        let gather = |all: &Value| all.apply("GatherV2", &[&rows, &axis]);
        Ok(Self { images: gather(&self.images)?, labels: gather(&self.labels)? })
    }

    /// The share of these for which the highest of `scores` is the right digit's.
    pub fn accuracy(&self, scores: &Value) -> Result<f32> {
        scores.argmax(1)?.equal(&self.labels)?.cast(DType::F32)?.mean(&[0])?.item()
    }
}

/// The mean cross-entropy of `logits`, given each row's class.
pub fn cross_entropy(logits: &Value, labels: &Value) -> Result<Value> {
    let node = Node::new("SparseSoftmaxCrossEntropyWithLogits", &[]);
    logits.context().op(&node, &[logits, labels])?.mean(&[0])
}
