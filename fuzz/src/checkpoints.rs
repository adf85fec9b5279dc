use prost::encoding::encode_varint;
use tenon_formats::checkpoint::{Reader, Slice};

use crate::{files, survive};

const PREFIX: &str = "ram://checkpoint/model";

/// Takes a two-byte length, an index of that length, and the data. The index is also tried as the
/// one block of a sound table, since few damaged ones would get past their checksums.
pub fn checkpoints(data: &[u8]) {
    let Some((len, rest)) = data.split_first_chunk() else { return };
    let Some((index, shard)) = rest.split_at_checked(u16::from_le_bytes(*len).into()) else {
        return;
    };
    files().create_dir_all("ram://checkpoint").unwrap();
    files().write(&format!("{PREFIX}.data-00000-of-00001"), shard).unwrap();
    let slice = Slice::parse(&String::from_utf8_lossy(&shard[shard.len().saturating_sub(16)..]));
    for index in [index, &table_of(index)] {
        files().write(&format!("{PREFIX}.index"), index).unwrap();
        let Some(reader) = survive(Reader::open(files(), PREFIX)) else { continue };
        for name in reader.names() {
            let described = survive(reader.describe(name));
            if let Some(tensor) = survive(reader.read(name)) {
                assert_eq!(described, Some((tensor.dtype(), tensor.shape().into())));
            }
            slice.iter().for_each(|slice| drop(survive(reader.read_slice(name, slice))));
        }
    }
}

/// A table whose one data block is `block`, which ends in the byte that tells its compression.
fn table_of(block: &[u8]) -> Vec<u8> {
    let mut table = Vec::new();
    let mut append = |block: &[u8]| {
        let mut handle = Vec::new();
        encode_varint(table.len() as u64, &mut handle);
        encode_varint(block.len().saturating_sub(1) as u64, &mut handle);
        table.extend(block);
        table
            .extend(crc32c::crc32c(block).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes());
        handle
    };
    let handle = append(block);
    let mut footer =
        append(&[&[0, 0, handle.len() as u8], &handle[..], &[0; 5]].concat()).repeat(2);
    footer.resize(40, 0);
    [table, footer, 0xdb47_7524_8b80_fb57_u64.to_le_bytes().into()].concat()
}
