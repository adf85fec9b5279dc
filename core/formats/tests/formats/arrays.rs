use tenon_abi::{Buffer, Complex32, DType, Result, Tensor};
use tenon_formats::values::coerce;
use tenon_formats::{npy, npz};

use crate::{assert_refused, contents, json, numbers, strings};

fn parse(bytes: impl Into<Vec<u8>>) -> Result<Tensor> {
    npy::read(Buffer::from_storage(bytes.into()))
}

fn read(name: &str) -> Result<Tensor> {
    parse(contents(&format!("arrays/{name}.npy")))
}

fn block(dtype: DType) -> Tensor {
    coerce(Tensor::from_slice(&[2, 3, 4], &Vec::from_iter(0..24)).unwrap(), dtype).unwrap()
}

fn text() -> Tensor {
    strings(&["año".as_bytes(), "日本語😀".as_bytes()])
}

#[test]
fn every_layout_of_numpys_is_read() {
    for name in ["plain", "version2", "version3"] {
        assert_eq!(read(name), Ok(block(DType::F32)));
    }
    assert_eq!(read("big-endian"), Ok(block(DType::I16)));
    assert_eq!(read("fortran"), Ok(block(DType::F64)));
    assert_eq!(
        read("big-endian-complex").unwrap().as_slice::<Complex32>().unwrap()[5],
        Complex32::new(5.0, 1.0)
    );
    assert_eq!(read("scalar"), Ok(Tensor::scalar(true)));
    assert_eq!(read("bytes"), Ok(strings(&[b"a\0b", b""])));
    assert_eq!((read("text"), read("big-endian-text")), (Ok(text()), Ok(text())));
}

#[test]
fn arrays_are_written_as_numpy_writes_them() {
    for name in ["plain", "scalar", "bytes"] {
        assert_eq!(npy::write(&read(name).unwrap()), Ok(contents(&format!("arrays/{name}.npy"))));
    }
    for dtype in numbers() {
        let written = if dtype == DType::BF16 { DType::F32 } else { dtype };
        for values in ["[1, 0]", "[[], []]"] {
            assert_eq!(parse(npy::write(&json(values, dtype)).unwrap()), Ok(json(values, written)));
        }
    }
    assert_refused(npy::write(&strings(&[b"a\0"])), "zero byte");
}

#[test]
fn what_is_no_tensor_is_refused() {
    assert_refused(read("pickle"), "array.astype(bytes)");
    assert_refused(read("records"), "named fields");
    assert_refused(read("dates"), "M8[s]");
    assert_refused(parse("1,2,3"), "numpy.save");
    let whole = contents("arrays/plain.npy");
    (6..whole.len()).for_each(|len| assert_refused(parse(&whole[..len]), "truncated"));
    for (descr, words) in [("<f4", "truncated"), ("|S0", "truncated"), ("<Ux", "corrupt")] {
        let header = format!(
            "{{'descr': '{descr}', 'fortran_order': True, 'shape': (99999999L, 99999999L)}}"
        );
        assert_refused(
            parse([b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat()),
            words,
        );
    }
}

#[test]
fn archives_are_read_stored_or_deflated() {
    for name in ["stored", "deflated"] {
        let mut file = contents(&format!("arrays/{name}.npz"));
        assert!(npz::is_npz(&file) && !npy::is_npy(&file));
        let read = |bytes: &[u8]| npz::read(Buffer::from_storage(bytes.to_vec()));
        assert_eq!(
            read(&file),
            Ok(vec![("x".into(), block(DType::F32)), ("words".into(), text())])
        );
        assert_refused(read(&file[..300]), "not a whole .npz");
        file[150] ^= 1;
        assert_refused(read(&file), "not a whole .npz");
    }
}
