//! Reading a checkpoint's tensors by name.

use std::ffi::{CString, c_int};

use tenon_abi::{DType, ensure};
use tenon_c_types::{StatusOut, TF_Tensor, Text, guard};
use tenon_formats::checkpoint::Reader;

use super::fill;

pub struct TF_CheckpointReader {
    reader: Reader<'static>,
    names: Vec<CString>,
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewCheckpointReader(
    prefix: Text,
    status: StatusOut,
) -> Option<Box<TF_CheckpointReader>> {
    guard(status, || {
        let reader = Reader::open(&**crate::runtime()?.files(), prefix.to_str()?)?;
        let names = reader.names().filter_map(|name| CString::new(name).ok()).collect();
        Ok(Some(Box::new(TF_CheckpointReader { reader, names })))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteCheckpointReader(_reader: Option<Box<TF_CheckpointReader>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CheckpointReaderHasTensor(
    checkpoint: &TF_CheckpointReader,
    name: Text,
) -> c_int {
    checkpoint.reader.describe(name.bytes()).is_ok().into()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CheckpointReaderGetVariable(
    checkpoint: &TF_CheckpointReader,
    index: c_int,
) -> Text<'_> {
    checkpoint.names.get(index as usize).map(|name| name.as_c_str().into()).unwrap_or_default()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CheckpointReaderSize(checkpoint: &TF_CheckpointReader) -> c_int {
    checkpoint.names.len() as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CheckpointReaderGetVariableDataType(
    checkpoint: &TF_CheckpointReader,
    name: Text,
) -> DType {
    checkpoint.reader.describe(name.bytes()).map_or(DType::INVALID, |(dtype, _)| dtype)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CheckpointReaderGetVariableNumDims(
    checkpoint: &TF_CheckpointReader,
    name: Text,
) -> c_int {
    checkpoint.reader.describe(name.bytes()).map_or(-1, |(_, shape)| shape.len() as c_int)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetVariableShape(
    checkpoint: &TF_CheckpointReader,
    name: Text,
    dims: *mut i64,
    rank: c_int,
    status: StatusOut,
) {
    guard(status, || {
        let (_, shape) = checkpoint.reader.describe(name.bytes())?;
        ensure!(
            shape.len() as c_int == rank,
            "Expected rank is {rank} but actual rank is {}",
            shape.len()
        );
        // SAFETY: by the header.
        Ok(unsafe { fill(dims, rank, shape.iter().map(|&dim| dim as i64)) })
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CheckpointReaderGetTensor(
    checkpoint: &TF_CheckpointReader,
    name: Text,
    status: StatusOut,
) -> Option<Box<TF_Tensor>> {
    guard(status, || TF_Tensor::exclusive(checkpoint.reader.read(name.bytes())?).map(Some))
}
