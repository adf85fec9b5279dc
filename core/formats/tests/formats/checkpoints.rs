use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::encoding::{decode_varint, encode_varint};
use tenon_abi::{DType, Result, Tensor};
use tenon_formats::checkpoint::{Reader, Slice, Writer};
use tenon_local::Local;

use crate::{Scratch, assert_refused, contents, fixture, json, numbers, strings};

const FILES: [&str; 3] = ["model.index", "model.data-00000-of-00002", "model.data-00001-of-00002"];

fn read_all(prefix: &str) -> Result<Vec<Tensor>> {
    let reader = Reader::open(&Local, prefix)?;
    reader.names().map(|name| reader.read(name)).collect()
}

/// Reads the fixture with one of its files replaced, or left out.
fn read_with(file: &str, replacement: Option<&[u8]>) -> Result<Vec<Tensor>> {
    let scratch = Scratch::new();
    for name in FILES.into_iter().filter(|&name| name != file) {
        scratch.write(name, &contents(&format!("checkpoint/{name}")));
    }
    replacement.map(|bytes| scratch.write(file, bytes));
    read_all(&scratch.path("model"))
}

#[test]
fn tensorflows_shards_and_slices_are_read() {
    let reader = Reader::open(&Local, &fixture("checkpoint/model")).unwrap();
    for dtype in numbers() {
        assert_eq!(reader.read(dtype.to_string().as_bytes()), Ok(json("[1, 0, 1]", dtype)));
    }
    let matrix: Vec<f32> = (0..600_u16).map(f32::from).collect();
    assert_eq!(reader.read(b"matrix"), Tensor::from_slice(&[200, 3], &matrix));
    let across = Slice::parse("200 3 129,2:0,2").unwrap();
    assert_eq!(
        reader.read_slice(b"matrix", &across),
        Ok(json("[[387, 388], [390, 391]]", DType::F32))
    );
    assert_eq!(reader.read(b"names"), Ok(strings(&[b"a", b"bc", b"d"])));
    assert_eq!(reader.read(b"strings"), strings(&[b"", &[0xff; 200]]).reshaped(&[1, 2]));
    assert_eq!(reader.read(b"empty"), Tensor::zeros(DType::F32, &[0, 2]));
    assert_eq!(reader.names().count(), numbers().count() + 4);
}

#[test]
fn compressed_index_blocks_are_read() {
    // TensorFlow once compressed its blocks, and no longer can: recompress the fixture's only one.
    let index = contents("checkpoint/model.index");
    let mut footer = &index[index.len() - 48..];
    let end_of_data = decode_varint(&mut footer).unwrap() as usize - 5;
    let mut table = Vec::new();
    let mut append = |block: &[u8]| {
        let mut block = snap::raw::Encoder::new().compress_vec(block).unwrap();
        let mut handle = Vec::new();
        [table.len(), block.len()].into_iter().for_each(|n| encode_varint(n as u64, &mut handle));
        block.push(1);
        let checksum = crc32c::crc32c(&block).rotate_right(15).wrapping_add(0xa282_ead8);
        table.extend(block.into_iter().chain(checksum.to_le_bytes()));
        handle
    };
    let data = append(&index[..end_of_data]);
    let mut footer =
        append(&[&[0, 1, data.len() as u8, b'z'], &data[..], &[0, 0, 0, 0, 1, 0, 0, 0]].concat())
            .repeat(2);
    footer.resize(40, 0);
    table.extend(footer.iter().chain(&index[index.len() - 8..]));
    assert_eq!(
        read_with(FILES[0], Some(&table)).unwrap(),
        read_all(&fixture("checkpoint/model")).unwrap()
    );
}

#[test]
fn missing_files_and_placeholders_are_named() {
    for file in FILES {
        let whole = contents(&format!("checkpoint/{file}"));
        assert_refused(read_with(file, None), &format!("{file}: the checkpoint's"));
        assert_refused(
            read_with(file, Some(b"version https://git-lfs.github.com/spec/v1\n")),
            "git lfs pull",
        );
        assert_refused(read_with(file, Some(b"")), "empty");
        assert_refused(read_with(file, Some(&whole[..whole.len() - 1])), "truncated");
    }
}

#[test]
fn a_changed_bit_never_changes_a_value() {
    let right = read_all(&fixture("checkpoint/model"));
    for file in FILES {
        let whole = contents(&format!("checkpoint/{file}"));
        for at in (0..whole.len()).step_by(13) {
            let mut damaged = whole.clone();
            damaged[at] ^= 1 << (at % 8);
            // Some of the index is padding.
            let read = read_with(file, Some(&damaged));
            assert!(read.is_err() || (file == FILES[0] && read == right), "{file} at {at}");
        }
    }
}

#[test]
fn what_is_written_is_read_back() {
    let scratch = Scratch::new();
    let mut tensors = read_all(&fixture("checkpoint/model")).unwrap();
    tensors.extend((0..300).map(Tensor::scalar));
    let mut writer = Writer::create(&Local, &scratch.path("model")).unwrap();
    for (index, tensor) in tensors.iter().enumerate() {
        // Long names make an index of several blocks.
        writer.add(format!("{index:02000}").as_bytes(), tensor).unwrap();
    }
    assert_refused(writer.add(format!("{:02000}", 0).as_bytes(), &tensors[0]), "saved twice");
    writer.finish().unwrap();
    assert_eq!(read_all(&scratch.path("model")), Ok(tensors));
}

#[test]
fn slices_must_cover_their_tensor_once() {
    let read = |specs: &[&str]| {
        let scratch = Scratch::new();
        let mut writer = Writer::create(&Local, &scratch.path("model"))?;
        specs.iter().try_for_each(|spec| {
            writer.add_slice(b"v", &Slice::parse(spec)?, &Tensor::vector(&[1, 2]))
        })?;
        writer.finish().and_then(|()| read_all(&scratch.path("model")))
    };
    assert_refused(read(&["4 0,2"]), "only a part");
    assert_refused(read(&["1000000000000000 0,2"]), "only a part");
    assert_refused(read(&["4 0,2", "4 1,2"]), "overlap");
    for spec in ["4", "4 3,2", "4 -1,2", "4 4 0,2", "4 0"] {
        assert_refused(read(&[spec]), "is not a shape and a part of it");
    }
}

fn box_of(shape: [usize; 3], ranges: &[std::ops::Range<usize>; 3]) -> (Slice, Tensor) {
    let inside = |index: &usize| {
        let at = [index / shape[2] / shape[1], index / shape[2] % shape[1], index % shape[2]];
        ranges.iter().zip(&at).all(|(range, at)| range.contains(at))
    };
    let values: Vec<u64> =
        (0..shape.iter().product()).filter(inside).map(|index| index as u64).collect();
    let extents = ranges.clone().map(|range| format!("{},{}", range.start, range.len())).join(":");
    let slice = Slice::parse(&format!("{} {} {} {extents}", shape[0], shape[1], shape[2])).unwrap();
    let tensor = Tensor::from_slice(&slice.shape(), &values).unwrap();
    (slice, tensor)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_part_is_read_from_any_partition(
        axis in 0..3_usize,
        cut in 1..4_usize,
        corners in prop::array::uniform3((0..=4_usize, 0..=4_usize)),
    ) {
        let (scratch, shape) = (Scratch::new(), [4, 5, 6]);
        let mut writer = Writer::create(&Local, &scratch.path("model")).unwrap();
        for part in [0..cut, cut..shape[axis]] {
            let mut ranges = shape.map(|dim| 0..dim);
            ranges[axis] = part;
            let (slice, tensor) = box_of(shape, &ranges);
            writer.add_slice(b"v", &slice, &tensor).unwrap();
        }
        writer.finish().unwrap();
        let (slice, tensor) = box_of(shape, &corners.map(|(a, b)| a.min(b)..a.max(b)));
        prop_assert_eq!(Reader::open(&Local, &scratch.path("model")).unwrap().read_slice(b"v", &slice), Ok(tensor));
    }
}
