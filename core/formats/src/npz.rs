//! NumPy's `.npz` files: zip archives of `.npy` files.

use std::io::{Cursor, Read};

use tenon_abi::{Buffer, Result, Status, Tensor, status};
use zip::ZipArchive;

use crate::{npy, refuse_placeholder};

/// Whether `bytes` starts as a `.npz` file, or any zip archive, does.
pub fn is_npz(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06")
}

/// Reads every array with its name, in the file's order.
pub fn read(file: Buffer) -> Result<Vec<(String, Tensor)>> {
    refuse_placeholder(file.bytes())?;
    let mut archive = ZipArchive::new(Cursor::new(file.bytes())).map_err(unreadable)?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(unreadable)?;
        let name = String::from_utf8_lossy(member.name_raw());
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        // The stated size is not trusted: memory grows, fallibly, with what is really there.
        let mut bytes = Vec::new();
        member.read_to_end(&mut bytes).map_err(unreadable)?;
        let array = npy::read(Buffer::from_storage(bytes)).map_err(|error| error.context(&name))?;
        arrays.push((name, array));
    }
    Ok(arrays)
}

fn unreadable(error: impl std::error::Error) -> Status {
    status!(DataLoss, "this is not a whole .npz file ({error}); write it with `numpy.savez`")
}
