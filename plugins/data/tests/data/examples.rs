//! Examples in encodings that protobuf allows but Python does not write, in bulk, and damaged.

use tenon_abi::{Bytes, Code, DType, PartialShape, Result, Tensor};

use crate::{assert_refused, op, run, strings};

fn field(number: u8, payload: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, payload.len() as u8], payload].concat()
}

/// An Example of one `Feature`.
fn example(key: &str, feature: &[u8]) -> Vec<u8> {
    field(1, &field(1, &[field(1, key.as_bytes()), field(2, feature)].concat()))
}

/// The values of the features `f`, `i` and `s`, and then their row splits.
fn parse(batch: &[Vec<u8>]) -> Result<Vec<Tensor>> {
    let node = op("ParseExampleV2")
        .with_attr("num_sparse", 0_i64)
        .with_attr("sparse_types", Vec::<DType>::new())
        .with_attr("dense_shapes", Vec::<PartialShape>::new())
        .with_attr("ragged_value_types", vec![DType::F32, DType::I64, DType::STRING])
        .with_attr("ragged_split_types", vec![DType::I32; 3]);
    let batch = Tensor::vector(&Vec::from_iter(batch.iter().cloned().map(Bytes::from)));
    run(node, &[batch, strings(&[]), strings(&[]), strings(&[]), strings(&["f", "i", "s"])])
}

/// Three Examples in a row, which read as one, with lists that are only partly packed.
fn unusual() -> Vec<u8> {
    let floats = [&[0x0d][..], &1.5_f32.to_le_bytes(), &field(1, &2_f32.to_le_bytes())].concat();
    let minus_one = [&[0x08][..], &[0xff; 9], &[1]].concat();
    let integers = [field(3, &field(1, &[0xac, 2, 7])), field(3, &minus_one)].concat();
    let replaced = [field(3, &[0x08, 1]), field(1, &[field(1, b"a"), field(1, b"")].concat())];
    [example("f", &field(2, &floats)), example("i", &integers), example("s", &replaced.concat())]
        .concat()
}

#[test]
fn every_encoding_of_a_list_is_read() {
    let expected =
        [Tensor::vector(&[1.5_f32, 2.0]), Tensor::vector(&[300_i64, 7, -1]), strings(&["a", ""])];
    assert_eq!(parse(&[unusual()]).unwrap()[..3], expected);
}

#[test]
fn a_large_batch_keeps_its_rows() {
    let row = |index: usize| Vec::from_iter((0..index % 23).map(|at| ((index + at) % 128) as u8));
    let batch =
        Vec::from_iter((0..2000).map(|index| example("i", &field(3, &field(1, &row(index))))));
    let outputs = parse(&batch).unwrap();
    assert_eq!(outputs[1], Tensor::vector(&Vec::from_iter((0..2000).flat_map(row).map(i64::from))));
    let splits = outputs[4].as_slice::<i32>().unwrap();
    assert!(splits.windows(2).map(|pair| pair[1] - pair[0]).eq((0..2000).map(|index| index % 23)));
}

#[test]
fn damaged_examples_are_read_or_refused() {
    let whole = unusual();
    assert_refused(
        parse(&[whole[..whole.len() - 1].to_vec()]),
        "not a serialized tf.train.Example",
    );
    for (at, bit) in (0..whole.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let mut damaged = whole.clone();
        damaged[at] ^= 1 << bit;
        let error = parse(&[damaged]).err();
        assert!(error.as_ref().is_none_or(|e| e.code() == Code::InvalidArgument), "{error:?}");
    }
}
