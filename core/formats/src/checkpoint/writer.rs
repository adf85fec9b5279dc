//! Writes checkpoints that TensorFlow reads.

use std::borrow::Cow;

use prost::encoding::encode_varint;
use tenon_abi::{Bytes, Code, DType, FileSystem, Result, Tensor, ensure, status};

use super::index::Index;
use super::{Slice, checksum_of_lengths, data_uri, masked};
use crate::convert::{dtype_to_proto, shape_to_proto};
use crate::proto::BundleEntryProto;

/// Numbers start at a multiple of this, so that a reader can use them where they lie.
const ALIGNMENT: usize = 64;

/// A checkpoint of one shard, being written. Nothing is visible until it is finished.
pub struct Writer<'a> {
    files: &'a dyn FileSystem,
    prefix: String,
    index: Index,
    data: Box<dyn tenon_abi::Writer>,
    written: usize,
}

impl<'a> Writer<'a> {
    /// Starts the checkpoint `prefix`, in a folder that exists.
    pub fn create(files: &'a dyn FileSystem, prefix: &str) -> Result<Self> {
        let data = files.create(&data_uri(prefix, 0, 1))?;
        let index = Index { shards: 1, ..Index::default() };
        Ok(Self { files, prefix: prefix.to_owned(), index, data, written: 0 })
    }

    /// Adds a whole tensor of numbers or strings.
    pub fn add(&mut self, name: &[u8], tensor: &Tensor) -> Result<()> {
        ensure!(!name.is_empty(), "a tensor in a checkpoint needs a name");
        let (bytes, crc) = encode(tensor)?;
        let offset = self.written.next_multiple_of(ALIGNMENT);
        let entry = BundleEntryProto {
            offset: offset as i64,
            size: bytes.len() as i64,
            crc32c: masked(crc),
            ..describe(tensor.dtype(), tensor.shape())
        };
        self.index.add(name.to_vec(), entry)?;
        self.data.write(&[0; ALIGNMENT][..offset - self.written])?;
        self.data.write(&bytes)?;
        self.written = offset + bytes.len();
        Ok(())
    }

    /// Adds `tensor` as one part of a larger one.
    pub fn add_slice(&mut self, name: &[u8], slice: &Slice, tensor: &Tensor) -> Result<()> {
        let (wanted, given) = (slice.shape(), tensor.shape());
        ensure!(*wanted == *given, "a slice of shape {wanted:?} cannot hold a tensor of {given:?}");
        if slice.is_all() {
            return self.add(name, tensor);
        }
        self.add(&slice.key(name), tensor)?;
        let whole = describe(tensor.dtype(), slice.whole());
        self.index.add(name.to_vec(), BundleEntryProto { slices: vec![slice.to_proto()], ..whole })
    }

    /// Commits the data, then the index.
    pub fn finish(mut self) -> Result<()> {
        self.data.commit()?;
        self.index.write(self.files, &self.prefix)
    }
}

fn describe(dtype: DType, shape: &[usize]) -> BundleEntryProto {
    let shape = Some(shape_to_proto(&shape.into()));
    BundleEntryProto { dtype: dtype_to_proto(dtype), shape, ..Default::default() }
}

/// The stored bytes and their checksum.
fn encode(tensor: &Tensor) -> Result<(Cow<'_, [u8]>, u32)> {
    if tensor.dtype() != DType::STRING {
        return tensor.bytes().map(|bytes| (bytes.into(), crc32c::crc32c(bytes)));
    }
    let strings = tensor.as_slice::<Bytes>()?;
    let lengths = strings.iter().map(|string| string.len() as u64);
    let mut bytes = Vec::new();
    lengths.clone().for_each(|len| encode_varint(len, &mut bytes));
    let (crc, rest) = (checksum_of_lengths(lengths), bytes.len());
    bytes.extend(masked(crc).to_le_bytes());
    strings.iter().for_each(|string| bytes.extend_from_slice(string));
    let crc = crc32c::crc32c_append(crc, &bytes[rest..]);
    Ok((bytes.into(), crc))
}

/// Makes the checkpoints `parts` into the shards of the checkpoint `prefix`, by moving their files.
/// With `skip_missing`, parts that were never written are left out, unless all are.
pub fn merge(
    files: &dyn FileSystem,
    parts: &[&str],
    prefix: &str,
    skip_missing: bool,
) -> Result<()> {
    let (mut merged, mut sources, mut found) = (Index::default(), Vec::new(), Vec::new());
    for &part in parts {
        let index = match Index::read(files, part) {
            Err(error) if skip_missing && error.code() == Code::NotFound => continue,
            index => index?,
        };
        for (key, mut entry) in index.entries {
            if entry.slices.is_empty() {
                let source = data_uri(part, entry.shard_id, index.shards);
                let known = sources.iter().position(|known| *known == source);
                entry.shard_id = known.unwrap_or(sources.len()) as i32;
                sources.extend(known.is_none().then_some(source));
            }
            merged.add(key, entry)?;
        }
        found.push(part);
    }
    if found.is_empty() {
        return Err(status!(
            InvalidArgument,
            "none of the checkpoints to merge into {prefix} exists"
        ));
    }
    merged.shards = sources.len() as i32;
    for (shard, source) in (0..).zip(&sources) {
        files.rename(source, &data_uri(prefix, shard, merged.shards))?;
    }
    merged.write(files, prefix)?;
    found.retain(|&part| part != prefix);
    found.into_iter().try_for_each(|part| files.delete_file(&Index::uri(part)))
}
