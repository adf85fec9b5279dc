//! One packed copy of weights that several nodes use, as the steps of an unrolled loop and the
//! signatures of a model do.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Arc, Mutex, PoisonError, Weak};

pub(super) struct Interner<T>(Mutex<Table<T>>);

struct Table<T> {
    by_hash: BTreeMap<u64, Weak<T>>,
    /// The size at which to forget the values that have been dropped.
    sweep_at: usize,
}

impl<T: Hash + Eq> Interner<T> {
    pub(super) const fn new() -> Self {
        Interner(Mutex::new(Table { by_hash: BTreeMap::new(), sweep_at: 0 }))
    }

    /// An equal value that is already in use, or else this one.
    pub(super) fn intern(&self, value: T) -> Arc<T> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&value);
        let mut table = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = table.by_hash.get(&hash).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|known| **known == value) {
            return known;
        }
        if table.by_hash.len() >= table.sweep_at {
            table.by_hash.retain(|_, value| value.strong_count() > 0);
            table.sweep_at = 2 * table.by_hash.len();
        }
        let value = Arc::new(value);
        table.by_hash.insert(hash, Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_shared_and_none_is_kept_alive() {
        let interner = Interner::new();
        let [first, other, again] = ["a", "b", "a"].map(|text| interner.intern(text.to_owned()));
        assert!(Arc::ptr_eq(&first, &again) && *other == "b");
        assert_eq!(Arc::strong_count(&other), 1);
    }
}
