//! A checkpoint's index: where each tensor lies.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use prost::Message;
use tenon_abi::{Code, FileSystem, Result, bail, ensure, status};

use super::table;
use crate::proto::bundle_header_proto::Endianness;
use crate::proto::{BundleEntryProto, BundleHeaderProto, VersionDef};
use crate::refuse_placeholder;

/// The version of the format that Tenon reads and writes.
const VERSION: i32 = 1;

#[derive(Default)]
pub(super) struct Index {
    pub shards: i32,
    pub entries: BTreeMap<Vec<u8>, BundleEntryProto>,
}

impl Index {
    pub fn uri(prefix: &str) -> String {
        format!("{prefix}.index")
    }

    pub fn read(files: &dyn FileSystem, prefix: &str) -> Result<Self> {
        let uri = Self::uri(prefix);
        let file = files.map(&uri).map_err(|error| match error.code() {
            Code::NotFound => status!(
                NotFound,
                "{uri}: the checkpoint's index is missing; copy the whole model, with its variables"
            ),
            _ => error,
        })?;
        Self::parse(file.bytes()).map_err(|error| error.context(uri))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        refuse_placeholder(bytes)?;
        let (mut header, mut entries) = (None, BTreeMap::new());
        let read = table::read(bytes, |key, value| {
            if key.is_empty() {
                header = BundleHeaderProto::decode(value).ok();
            } else {
                let entry = BundleEntryProto::decode(value).or(Err("an entry is malformed"))?;
                entries.insert(key.to_vec(), entry);
            }
            Ok(())
        });
        let header = read.and(header.ok_or("it has no header")).map_err(|why| {
            status!(
                DataLoss,
                "the index is truncated or corrupt ({why}); copy or download it again"
            )
        })?;
        if header.endianness() == Endianness::Big {
            bail!(Unimplemented, "it is big-endian; save it again on a little-endian machine");
        }
        if header.version.is_some_and(|version| version.min_consumer > VERSION) {
            bail!(Unimplemented, "its format is newer than version {VERSION}, which Tenon reads");
        }
        Ok(Self { shards: header.num_shards, entries })
    }

    /// Adds an entry. Two that list slices of one tensor become one.
    pub fn add(&mut self, key: Vec<u8>, entry: BundleEntryProto) -> Result<()> {
        match self.entries.entry(key) {
            Entry::Vacant(place) => _ = place.insert(entry),
            Entry::Occupied(mut place) => {
                let (name, old) = (String::from_utf8_lossy(place.key()), place.get());
                ensure!(
                    !old.slices.is_empty() && !entry.slices.is_empty(),
                    "{name} is saved twice"
                );
                let alike = old.dtype == entry.dtype && old.shape == entry.shape;
                ensure!(alike, "the slices of {name} disagree on its type or shape");
                place.get_mut().slices.extend(entry.slices);
            }
        }
        Ok(())
    }

    pub fn write(&self, files: &dyn FileSystem, prefix: &str) -> Result<()> {
        let header = BundleHeaderProto {
            num_shards: self.shards,
            endianness: Endianness::Little.into(),
            version: Some(VersionDef { producer: VERSION, ..Default::default() }),
        };
        let entries = self.entries.iter().map(|(key, entry)| (&key[..], entry.encode_to_vec()));
        let pairs = [(&[][..], header.encode_to_vec())].into_iter().chain(entries);
        files.write(&Self::uri(prefix), &table::write(pairs))
    }
}
