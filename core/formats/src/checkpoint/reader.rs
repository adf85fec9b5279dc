//! Reads tensors from a checkpoint.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use tenon_abi::{Buffer, Code, DType, FileSystem, Result, Shape, Tensor, bail, ensure, status};

use super::index::Index;
use super::{Slice, checksum_of_lengths, data_uri, masked};
use crate::convert::{dtype_from_proto, split_lengths, split_strings, stored_shape};
use crate::proto::BundleEntryProto;
use crate::refuse_placeholder;

const COPY_AGAIN: &str = "copy or download it again";

/// How much of a tensor is resident at once while its checksum is verified.
const CHECKED_AT_ONCE: usize = 8 << 20;

/// An open checkpoint, which several threads may read at once.
///
/// Every tensor is verified against its checksum. Numbers point into the mapped data file if they
/// are aligned there, and take no memory until they are used.
pub struct Reader<'a> {
    files: &'a dyn FileSystem,
    prefix: String,
    index: Index,
    shards: Mutex<HashMap<i32, Buffer>>,
}

impl<'a> Reader<'a> {
    /// Reads the index of the checkpoint `prefix`. Data files are opened when they are needed.
    pub fn open(files: &'a dyn FileSystem, prefix: &str) -> Result<Self> {
        let index = Index::read(files, prefix)?;
        Ok(Self { files, prefix: prefix.to_owned(), index, shards: Mutex::default() })
    }

    /// The names of the tensors, in order.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.index.entries.keys().map(Vec::as_slice).filter(|key| !key.starts_with(&[0]))
    }

    /// A tensor's type and shape, which the index alone tells.
    pub fn describe(&self, name: &[u8]) -> Result<(DType, Shape)> {
        let entry = self.entry(name)?;
        Ok((dtype_from_proto(entry.dtype), stored_shape(entry.shape.as_ref())?))
    }

    /// A whole tensor, however it was saved.
    pub fn read(&self, name: &[u8]) -> Result<Tensor> {
        self.read_slice(name, &Slice::all(self.describe(name)?.1))
    }

    /// A part of a tensor, which need not be one of those that it was saved in.
    pub fn read_slice(&self, name: &[u8], wanted: &Slice) -> Result<Tensor> {
        let entry = self.entry(name)?;
        let tensor = self.assemble(name, entry, wanted);
        tensor.map_err(|error| error.context(format_args!("reading {}", name.escape_ascii())))
    }

    fn entry(&self, key: &[u8]) -> Result<&BundleEntryProto> {
        self.index.entries.get(key).ok_or_else(|| {
            let (prefix, name) = (&self.prefix, key.escape_ascii());
            status!(
                NotFound,
                "{prefix} has no tensor {name}; use the checkpoint saved with this graph"
            )
        })
    }

    fn assemble(&self, name: &[u8], entry: &BundleEntryProto, wanted: &Slice) -> Result<Tensor> {
        let (whole, asked) = (stored_shape(entry.shape.as_ref())?, wanted.whole());
        ensure!(*whole == *asked, "its shape in the checkpoint is {whole:?}, not {asked:?}");
        let mut parts = Vec::new();
        for slice in &entry.slices {
            let slice = Slice::from_proto(whole.clone(), slice);
            let slice = slice.ok_or_else(|| status!(DataLoss, "a slice of it lies outside it"))?;
            parts.push((self.entry(&slice.key(name))?, slice));
        }
        if parts.is_empty() {
            parts.push((entry, Slice::all(whole)));
        }
        let shape = wanted.shape();
        if let Some((entry, _)) = parts.iter().find(|(_, slice)| slice == wanted) {
            return self.load(entry)?.reshaped(&shape);
        }

        let mut pieces: Vec<(Slice, &Slice, Tensor)> = Vec::new();
        let mut covered = 0;
        for (entry, slice) in &parts {
            let Some(shared) = slice.overlap(wanted) else { continue };
            let disjoint = pieces.iter().all(|(other, ..)| other.overlap(&shared).is_none());
            ensure!(disjoint, "its slices in the checkpoint overlap");
            covered += Shape::count(&shared.shape())?;
            pieces.push((shared, slice, self.load(entry)?));
        }
        ensure!(covered == Shape::count(&shape)?, "the checkpoint holds only a part of it");
        let mut tensor = Tensor::zeros(dtype_from_proto(entry.dtype), &shape)?;
        for (shared, slice, stored) in pieces {
            shared.copy((slice, &stored), (wanted, &mut tensor))?;
            stored.evict();
        }
        Ok(tensor)
    }

    fn load(&self, entry: &BundleEntryProto) -> Result<Tensor> {
        let uri = data_uri(&self.prefix, entry.shard_id, self.index.shards);
        let shard = self.shard(entry.shard_id, &uri)?;
        decode(entry, shard).map_err(|error| error.context(uri))
    }

    fn shard(&self, id: i32, uri: &str) -> Result<Buffer> {
        let mut shards = self.shards.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(shard) = shards.get(&id) {
            return Ok(shard.clone());
        }
        let shard = self.files.map(uri).map_err(|error| match error.code() {
            Code::NotFound => status!(
                NotFound,
                "{uri}: the checkpoint's data file is missing; copy the whole model, with its variables"
            ),
            _ => error,
        })?;
        Ok(shards.entry(id).or_insert(shard).clone())
    }
}

fn decode(entry: &BundleEntryProto, shard: Buffer) -> Result<Tensor> {
    let (dtype, shape) = (dtype_from_proto(entry.dtype), stored_shape(entry.shape.as_ref())?);
    let damaged = |why: &str| {
        let placeholder = refuse_placeholder(shard.bytes()).err();
        placeholder.unwrap_or_else(|| status!(DataLoss, "the file is {why}; {COPY_AGAIN}"))
    };
    let mismatch = || damaged("corrupt: a tensor does not match its checksum");
    let [offset, size] = [entry.offset, entry.size].map(|n| n.try_into().unwrap_or(usize::MAX));
    let stored = shard.bytes().get(offset..offset.saturating_add(size));
    let stored = stored.ok_or_else(|| damaged("truncated"))?;

    if dtype == DType::STRING {
        let (lengths, rest) =
            split_lengths(stored, Shape::count(&shape)?).map_err(|_| mismatch())?;
        let crc = crc32c::crc32c_append(checksum_of_lengths(lengths.iter().copied()), rest);
        // The lengths' own checksum comes before the strings, and is covered by the whole one.
        let strings = rest.get(4..).filter(|_| masked(crc) == entry.crc32c).ok_or_else(mismatch)?;
        return split_strings(&lengths, strings, &shape);
    }
    if !dtype.is_plain() {
        bail!(
            Unimplemented,
            "Tenon cannot restore a tensor of {dtype}, such as an iterator's state"
        );
    }
    if Tensor::size_of(dtype, &shape)? != size {
        bail!(DataLoss, "the index gives {size} bytes to {dtype}{shape:?}; {COPY_AGAIN}");
    }
    let mut crc = 0;
    for (start, chunk) in (offset..).step_by(CHECKED_AT_ONCE).zip(stored.chunks(CHECKED_AT_ONCE)) {
        crc = crc32c::crc32c_append(crc, chunk);
        shard.evict(start..start + chunk.len());
    }
    if masked(crc) != entry.crc32c {
        return Err(mismatch());
    }
    Tensor::from_buffer(dtype, &shape, shard, offset)
}
