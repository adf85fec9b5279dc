//! Gathers each feature's values from a batch of serialized examples.

use tenon_abi::{Bytes, Context, DType, Element, Result, Tensor, ensure};

use super::wire::{self, Encoding, Field, malformed};
use crate::tensors::{by_rows, quoted};

/// The lists that a `Feature` may hold, which are its fields from 1 on.
const LISTS: [(DType, &str); 3] =
    [(DType::STRING, "a bytes_list"), (DType::F32, "a float_list"), (DType::I64, "an int64_list")];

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
    /// Each row's `Feature`, whose values have been counted but not yet decoded.
    features: Vec<&'a [u8]>,
    /// Splits the values into rows.
    pub rows: Vec<usize>,
    /// Splits the rows into examples.
    pub examples: Vec<usize>,
    /// Whether each example has the feature.
    pub present: Vec<bool>,
}

impl<'a> Column<'a> {
    pub fn new(key: &'a Bytes, dtype: DType, source: Source) -> Self {
        let (features, present) = Default::default();
        Self { key, dtype, source, features, rows: vec![0], examples: vec![0], present }
    }

    pub fn values(&self, context: &dyn Context) -> Result<Tensor> {
        match self.dtype {
            DType::F32 => self.decode(context, |payload, slots| {
                let numbers = payload.as_chunks().0.iter().zip(slots.iter_mut());
                numbers.for_each(|(&bytes, slot)| *slot = f32::from_le_bytes(bytes));
                Some(payload.len() / 4)
            }),
            DType::I64 => self.decode(context, |mut payload, slots| {
                let mut count = 0;
                while !payload.is_empty() {
                    slots[count] = wire::take_varint(&mut payload)? as i64;
                    count += 1;
                }
                Some(count)
            }),
            _ => self.decode(context, |payload, slots| {
                slots[0] = Bytes::from(payload);
                Some(1)
            }),
        }
    }

    /// `write` puts the values of one field at the start of some slots, and says how many they are.
    fn decode<T: Element>(
        &self,
        context: &dyn Context,
        write: impl Fn(&[u8], &mut [T]) -> Option<usize> + Sync,
    ) -> Result<Tensor> {
        by_rows(context, &self.rows, &[], &|row, slots| {
            let mut done = 0;
            self.each_value(self.features[row], |field| {
                done += write(field.payload, &mut slots[done..]).ok_or_else(malformed)?;
                Ok(())
            })
        })
    }

    /// Visits the fields that hold a feature's values.
    fn each_value(
        &self,
        feature: &'a [u8],
        mut visit: impl FnMut(Field<'a>) -> Result<()>,
    ) -> Result<()> {
        let number = LISTS.iter().position(|list| list.0 == self.dtype).map_or(0, |at| at + 1);
        wire::each(feature, number as u64, |list| wire::each(list.delimited()?, 1, &mut visit))
    }

    fn add_example(&mut self, encoded: Option<&'a [u8]>) -> Result<()> {
        let (mut present, encoded) = (encoded.is_some(), encoded.unwrap_or_default());
        if self.source == Source::Lists {
            wire::each(encoded, 1, |step| self.add_row(step.delimited()?).map(drop))?;
        } else {
            present &= self.add_row(encoded)? || self.source == Source::Context;
        }
        self.present.push(present);
        self.examples.push(self.rows.len() - 1);
        Ok(())
    }

    /// Says whether the feature holds a list.
    fn add_row(&mut self, mut feature: &'a [u8]) -> Result<bool> {
        // A list of another kind replaces those before it.
        let (mut kind, mut rest) = (None, feature);
        while !rest.is_empty() {
            let from_here = rest;
            let field = wire::take_field(&mut rest).ok_or_else(malformed)?;
            let list = LISTS.get(field.number as usize - 1);
            if list.is_some_and(|list| kind.is_none_or(|(dtype, _)| dtype != list.0)) {
                (kind, feature) = (list.copied(), from_here);
            }
        }
        let (wanted, mut end) = (self.dtype, self.rows[self.rows.len() - 1]);
        if let Some((dtype, found)) = kind {
            ensure!(dtype == wanted, "it is {found}, where the model needs {wanted}");
        }
        self.each_value(feature, |field| {
            end += count(wanted, &field).ok_or_else(malformed)?;
            Ok(())
        })?;
        self.features.push(feature);
        self.rows.push(end);
        Ok(kind.is_some())
    }
}

/// How many values a field of a list has, if they are whole and encoded as this type is.
#[inline]
fn count(dtype: DType, &Field { encoding, payload, .. }: &Field) -> Option<usize> {
    let is_last = |byte: &u8| *byte < 0x80;
    match (dtype, encoding) {
        (DType::STRING, Encoding::Delimited) => Some(1),
        (DType::F32, Encoding::Delimited | Encoding::Fixed32) => {
            payload.len().is_multiple_of(4).then_some(payload.len() / 4)
        }
        (DType::I64, Encoding::Delimited | Encoding::Varint) => payload
            .last()
            .is_none_or(is_last)
            .then(|| payload.iter().filter(|b| is_last(b)).count()),
        _ => None,
    }
}

/// Visits the key and the value of each entry of a map, which is this field of a record.
fn each_entry<'a>(
    record: &'a [u8],
    number: u64,
    mut visit: impl FnMut(&'a [u8], &'a [u8]),
) -> Result<()> {
    wire::each(record, number, |map| {
        wire::each(map.delimited()?, 1, |entry| {
            let (mut entry, mut key, mut value) = (entry.delimited()?, &[][..], &[][..]);
            while !entry.is_empty() {
                match wire::take_field(&mut entry).ok_or_else(malformed)? {
                    field @ Field { number: 1, .. } => key = field.delimited()?,
                    field @ Field { number: 2, .. } => value = field.delimited()?,
                    _ => {}
                }
            }
            visit(key, value);
            Ok(())
        })
    })
}

/// Says which feature of which example an error is about.
pub fn about(key: &[u8], example: usize) -> String {
    format!("the feature {} of example {example}", quoted(key))
}

/// Adds every example to every column.
pub fn fill<'a>(columns: &mut [Column<'a>], batch: &'a [Bytes]) -> Result<()> {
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
        found.fill(None);
        for (slots, number) in slots.iter().zip(1..) {
            each_entry(serialized, number, |key, value| {
                if let Some(&slot) = slots.get(key) {
                    found[slot] = Some(value);
                }
            })
            .map_err(|error| error.context(format_args!("example {example}")))?;
        }
        for (column, &owner) in columns.iter_mut().zip(&owners) {
            column.add_example(found[owner]).map_err(|e| e.context(about(column.key, example)))?;
        }
    }
    Ok(())
}
