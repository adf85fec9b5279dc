//! A table's contents: a hash map from keys to the rows of a tensor of values.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashMap;
use tenon_abi::{Bytes, Context, DType, Result, Shape, Tensor, bail, ensure};

use crate::moves::{self, Mover};
use crate::tensors::{collect, integers, map};

/// The row of a key that is not there.
const ABSENT: u64 = u64::MAX;

#[derive(Clone, PartialEq)]
pub struct Layout {
    pub keys: DType,
    pub values: DType,
    pub value_shape: Shape,
    /// A table that is not is filled once, and cannot be read until then.
    pub mutable: bool,
}

impl Layout {
    pub fn check_types(&self, keys: DType, values: DType) -> Result<()> {
        let alike = (keys, values) == (self.keys, self.values);
        ensure!(alike, "the table maps {} to {}, not {keys} to {values}", self.keys, self.values);
        Ok(())
    }

    fn shape_of_values(&self, keys: &[usize]) -> Vec<usize> {
        [keys, &self.value_shape].concat()
    }

    fn check_entries(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_types(keys.dtype(), values.dtype())?;
        let (wanted, given) = (self.shape_of_values(keys.shape()), values.shape());
        ensure!(wanted == given, "the keys need values of shape {wanted:?}, not {given:?}");
        Ok(())
    }

    fn no_entries(&self) -> Result<Entries> {
        let values = Tensor::zeros(self.values, &self.shape_of_values(&[0]))?;
        Ok(Entries { values, ..Entries::default() })
    }
}

pub struct Table {
    layout: Layout,
    /// The keys that mark a dense table's free buckets, which its checkpoints hold too.
    reserved: Vec<Tensor>,
    entries: RwLock<Entries>,
}

/// Only the map for the table's type of key is used.
#[derive(Default)]
struct Entries {
    numbers: HashMap<i64, usize>,
    strings: HashMap<Bytes, usize>,
    values: Tensor,
    /// The rows of `values` that no key has.
    free: Vec<usize>,
}

impl Entries {
    fn len(&self) -> usize {
        self.numbers.len() + self.strings.len()
    }

    fn insert(&mut self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let (capacity, width) = (self.values.shape()[0], moves::row_len(&self.values));
        if self.free.len() < keys.len() {
            let larger = capacity + capacity.max(keys.len());
            let mut grown =
                Tensor::zeros(values.dtype(), &moves::shape_of_rows(&self.values, larger))?;
            Mover::new(&self.values, &mut grown)?.copy(0, 0, self.values.len());
            self.free.extend((capacity..larger).rev());
            self.values = grown;
        }
        let mut mover = Mover::new(values, &mut self.values)?;
        let mut take_row = || self.free.pop().unwrap_or_default();
        let mut put = |(from, row): (usize, usize)| mover.copy(from * width, row * width, width);
        if let Ok(keys) = keys.as_slice::<Bytes>() {
            self.strings.reserve(keys.len());
            let rows = keys
                .iter()
                .map(|key| *self.strings.entry(key.clone()).or_insert_with(&mut take_row));
            rows.enumerate().for_each(&mut put);
        } else {
            self.numbers.reserve(keys.len());
            let keys = integers(keys)?;
            let rows =
                keys.iter().map(|&key| *self.numbers.entry(key).or_insert_with(&mut take_row));
            rows.enumerate().for_each(&mut put);
        }
        Ok(())
    }

    fn remove(&mut self, keys: &Tensor) -> Result<()> {
        match keys.as_slice::<Bytes>() {
            Ok(keys) => self.free.extend(keys.iter().filter_map(|key| self.strings.remove(key))),
            Err(_) => {
                self.free.extend(integers(keys)?.iter().filter_map(|key| self.numbers.remove(key)))
            }
        }
        Ok(())
    }

    /// The row of each key, which must be there.
    fn rows(&self, keys: &Tensor) -> Result<Vec<usize>> {
        Ok(match keys.as_slice::<Bytes>() {
            Ok(keys) => keys.iter().map(|key| self.strings[key]).collect(),
            Err(_) => integers(keys)?.iter().map(|key| self.numbers[key]).collect(),
        })
    }
}

impl Table {
    pub fn new(layout: Layout, reserved: &[Tensor]) -> Result<Self> {
        let is_key = matches!(layout.keys, DType::STRING | DType::I32 | DType::I64);
        if let [empty, deleted] = reserved {
            ensure!(empty != deleted, "empty_key and deleted_key must differ");
        }
        if !is_key || reserved.iter().any(|key| key.rank() > 0) {
            bail!(Unimplemented, "a table's keys must be single strings, int32s or int64s");
        }
        Ok(Self { entries: layout.no_entries()?.into(), layout, reserved: reserved.to_vec() })
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    fn read(&self) -> RwLockReadGuard<'_, Entries> {
        self.entries.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Entries> {
        self.entries.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self) -> Result<RwLockWriteGuard<'_, Entries>> {
        ensure!(self.layout.mutable, "a static table cannot be changed; use a MutableHashTable");
        Ok(self.write())
    }

    fn filled(&self) -> Result<RwLockReadGuard<'_, Entries>> {
        let entries = self.read();
        if !self.layout.mutable && entries.len() == 0 {
            bail!(
                FailedPrecondition,
                "the table is not initialized; export its initializer with the model"
            );
        }
        Ok(entries)
    }

    fn refuse_reserved(&self, keys: &Tensor) -> Result<()> {
        for reserved in &self.reserved {
            let is_used = match keys.as_slice::<Bytes>() {
                Ok(keys) => keys.contains(reserved.item()?),
                Err(_) => integers(keys)?.contains(&integers(reserved)?[0]),
            };
            ensure!(
                !is_used,
                "{reserved:?} marks the table's empty or deleted keys, so it cannot be one"
            );
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.read().len()
    }

    /// Fills a static table. Doing so again changes nothing.
    pub fn initialize(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        ensure!(!self.layout.mutable, "only a static table has an initializer");
        self.layout.check_entries(keys, values)?;
        ensure!(!keys.is_empty(), "a table cannot be initialized with no keys");
        let mut fresh = self.layout.no_entries()?;
        fresh.insert(keys, values)?;
        if fresh.len() < keys.len() {
            let rows = fresh.rows(keys)?;
            for (entry, row) in rows.into_iter().enumerate() {
                let (given, kept) = (values.view(entry, &[])?, fresh.values.view(row, &[])?);
                if given != kept {
                    let key = keys.view(entry, &[])?;
                    bail!(
                        FailedPrecondition,
                        "the key {key:?} has two values, {given:?} and {kept:?}"
                    );
                }
            }
        }
        let mut entries = self.write();
        match entries.len() {
            0 => *entries = fresh,
            len if len == fresh.len() => {}
            _ => bail!(FailedPrecondition, "the table is already initialized, with other entries"),
        }
        Ok(())
    }

    /// Replaces all entries, as restoring a checkpoint does.
    pub fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        if !self.layout.mutable {
            return self.initialize(keys, values);
        }
        let (mut keys, mut values) = (keys.clone(), values.clone());
        if !self.reserved.is_empty() {
            let buckets = [keys.len()];
            (keys, values) = (
                keys.reshaped(&buckets)?,
                values.reshaped(&self.layout.shape_of_values(&buckets))?,
            );
        }
        self.layout.check_entries(&keys, &values)?;
        let mut fresh = self.layout.no_entries()?;
        fresh.insert(&keys, &values)?;
        self.reserved.iter().try_for_each(|key| fresh.remove(key))?;
        *self.write() = fresh;
        Ok(())
    }

    pub fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.layout.check_entries(keys, values)?;
        self.refuse_reserved(keys)?;
        self.change()?.insert(keys, values)
    }

    pub fn remove(&self, keys: &Tensor) -> Result<()> {
        self.layout.check_types(keys.dtype(), self.layout.values)?;
        self.refuse_reserved(keys)?;
        self.change()?.remove(keys)
    }

    /// `default` is one value for all keys, or one for each.
    pub fn find(&self, context: &dyn Context, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        self.layout.check_types(keys.dtype(), default.dtype())?;
        let (shape, one) = (self.layout.shape_of_values(keys.shape()), &self.layout.value_shape);
        let fits = default.shape() == shape || *default.shape() == **one;
        ensure!(
            fits,
            "default_value must have the shape {one:?} or {shape:?}, not {:?}",
            default.shape()
        );
        self.refuse_reserved(keys)?;
        let entries = self.filled()?;
        let row = |found: Option<&usize>| Ok(found.map_or(ABSENT, |&row| row as u64));
        let (strings, numbers) = (&entries.strings, &entries.numbers);
        let rows = match keys.dtype() {
            DType::STRING => map(context, keys, |key: &Bytes| row(strings.get(key))),
            DType::I32 => map(context, keys, |&key: &i32| row(numbers.get(&key.into()))),
            _ => map(context, keys, |key: &i64| row(numbers.get(key))),
        }?;
        let mut found = moves::repeated(context, default, &shape)?;
        let (mut mover, width) =
            (Mover::new(&entries.values, &mut found)?, moves::row_len(&entries.values));
        for (to, &row) in
            rows[0].as_slice::<u64>()?.iter().enumerate().filter(|(_, row)| **row != ABSENT)
        {
            mover.copy(row as usize * width, to * width, width);
        }
        Ok(found)
    }

    /// The keys, in order, and their values.
    pub fn export(&self) -> Result<Vec<Tensor>> {
        if !self.reserved.is_empty() {
            bail!(
                Unimplemented,
                "Tenon reads a DenseHashTable but cannot save one; use a MutableHashTable"
            );
        }
        let entries = self.filled()?;
        let (mut strings, mut numbers) =
            (Vec::from_iter(entries.strings.keys()), Vec::from_iter(entries.numbers.keys()));
        strings.sort_unstable();
        numbers.sort_unstable();
        let keys = match self.layout.keys {
            DType::STRING => collect(&[entries.len()], strings.into_iter().cloned()),
            DType::I32 => collect(&[entries.len()], numbers.into_iter().map(|&key| key as i32)),
            _ => collect(&[entries.len()], numbers.into_iter().copied()),
        }?;
        let values = moves::gather(&entries.values, &entries.rows(&keys)?)?;
        Ok(vec![keys, values])
    }
}
