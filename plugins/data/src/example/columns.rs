//! Gathers each feature's values from a batch of serialized examples.

use prost::Message;
use tenon_abi::{Bytes, DType, Result, Status, Tensor, bail, status};
use tenon_formats::proto::{self, Feature, FeatureList, feature::Kind};

use crate::tensors::{collect, quoted};

/// An `Example` or a `SequenceExample`, with only its keys decoded.
#[derive(Message)]
struct Record {
    #[prost(message, required, tag = 1)]
    features: Map,
    #[prost(message, required, tag = 2)]
    lists: Map,
}

#[derive(Message)]
struct Map {
    #[prost(message, repeated, tag = 1)]
    entries: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(bytes = "bytes", tag = 1)]
    key: proto::Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    value: proto::Bytes,
}

/// Where in a record a feature is.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// In an `Example`, where a feature that holds no list counts as missing.
    Features,
    /// In a `SequenceExample`'s context.
    Context,
    /// Among a `SequenceExample`'s lists.
    Lists,
}

/// One feature across the batch. A plain feature has a row for each example, and a list has one
/// for each of its steps.
pub struct Column<'a> {
    pub key: &'a Bytes,
    dtype: DType,
    source: Source,
    floats: Vec<f32>,
    integers: Vec<i64>,
    strings: Vec<Bytes>,
    /// Splits the values into rows.
    pub rows: Vec<usize>,
    /// Splits the rows into examples.
    pub examples: Vec<usize>,
    /// Whether each example has the feature.
    pub present: Vec<bool>,
}

impl<'a> Column<'a> {
    pub fn new(key: &'a Bytes, dtype: DType, source: Source) -> Self {
        let (floats, integers, strings, present) = Default::default();
        Self {
            key,
            dtype,
            source,
            floats,
            integers,
            strings,
            rows: vec![0],
            examples: vec![0],
            present,
        }
    }

    pub fn take_values(&mut self) -> Result<Tensor> {
        match self.dtype {
            DType::F32 => Tensor::from_slice(&[self.floats.len()], &self.floats),
            DType::I64 => Tensor::from_slice(&[self.integers.len()], &self.integers),
            _ => collect(&[self.strings.len()], self.strings.drain(..)),
        }
    }

    fn add_example(&mut self, encoded: Option<proto::Bytes>) -> Result<()> {
        let mut present = encoded.is_some();
        match encoded {
            Some(list) if self.source == Source::Lists => {
                let steps = FeatureList::decode(list).map_err(malformed)?.feature;
                steps.into_iter().try_for_each(|step| self.add_row(step.kind))?;
            }
            None if self.source == Source::Lists => {}
            _ => {
                let kind = Feature::decode(encoded.unwrap_or_default()).map_err(malformed)?.kind;
                present &= kind.is_some() || self.source == Source::Context;
                self.add_row(kind)?;
            }
        }
        self.present.push(present);
        self.examples.push(self.rows.len() - 1);
        Ok(())
    }

    fn add_row(&mut self, kind: Option<Kind>) -> Result<()> {
        match (kind, self.dtype) {
            (None, _) => {}
            (Some(Kind::FloatList(list)), DType::F32) => self.floats.extend(list.value),
            (Some(Kind::Int64List(list)), DType::I64) => self.integers.extend(list.value),
            (Some(Kind::BytesList(list)), DType::STRING) => {
                self.strings.extend(list.value.iter().map(|value| Bytes::from(&value[..])));
            }
            (Some(kind), wanted) => {
                let found = match kind {
                    Kind::FloatList(_) => "a float_list",
                    Kind::Int64List(_) => "an int64_list",
                    Kind::BytesList(_) => "a bytes_list",
                };
                bail!(InvalidArgument, "it is {found}, where the model needs {wanted}");
            }
        }
        self.rows.push(self.floats.len() + self.integers.len() + self.strings.len());
        Ok(())
    }
}

fn malformed(error: prost::DecodeError) -> Status {
    status!(
        InvalidArgument,
        "this is not a serialized tf.train.Example ({error}); give `example.SerializeToString()`"
    )
}

/// Says which feature of which example an error is about.
pub fn about(key: &[u8], example: usize) -> String {
    format!("the feature {} of example {example}", quoted(key))
}

/// Adds every example to every column.
pub fn fill(columns: &mut [Column], batch: &[Bytes]) -> Result<()> {
    // A key that is given twice is looked up through its first column.
    let mut slots: [foldhash::HashMap<&[u8], usize>; 2] = Default::default();
    let mut owners = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        owners.push(
            *slots[usize::from(column.source == Source::Lists)].entry(column.key).or_insert(index),
        );
    }
    let mut found = vec![None; columns.len()];
    for (example, serialized) in batch.iter().enumerate() {
        let record = Record::decode(proto::Bytes::copy_from_slice(serialized));
        let record =
            record.map_err(|error| malformed(error).context(format_args!("example {example}")))?;
        found.fill(None);
        for (slots, map) in slots.iter().zip([record.features, record.lists]) {
            for entry in map.entries {
                if let Some(&slot) = slots.get(&entry.key[..]) {
                    found[slot] = Some(entry.value);
                }
            }
        }
        for (column, &owner) in columns.iter_mut().zip(&owners) {
            column
                .add_example(found[owner].clone())
                .map_err(|e| e.context(about(column.key, example)))?;
        }
    }
    Ok(())
}
