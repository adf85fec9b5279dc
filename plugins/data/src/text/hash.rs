//! TensorFlow's string hashes, bit for bit: trained embeddings depend on them.

use siphasher::sip::SipHasher24;
use tenon_abi::{Bytes, Call, DType, Node, Result, Tensor, bail, ensure};

pub use super::farmhash::fingerprint;
use crate::define::{Kernel, Ops, kernel};
use crate::shapes::{dim, elementwise};
use crate::tensors::{map, quoted, scalar, tabulate};

const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;

pub fn define(ops: &mut Ops) {
    ops.pure(
        "StringToHashBucket(string_tensor: string) -> (output: int64) [num_buckets: int >= 1]",
        elementwise,
        |node| buckets(node, murmur),
    );
    ops.pure(
        "StringToHashBucketFast(input: string) -> (output: int64) [num_buckets: int >= 1]",
        elementwise,
        |node| buckets(node, fingerprint),
    );
    ops.pure(
        "StringToHashBucketStrong(input: string) -> (output: int64) \
         [num_buckets: int >= 1; key: list(int)]",
        elementwise,
        |node| {
            let hasher = keyed(&node.attr::<Vec<i64>>("key")?)?;
            buckets(node, move |text| hasher.hash(text))
        },
    );
    ops.pure(
        "Fingerprint(data: T, method: string) -> (fingerprint: uint8) [T: type]",
        |op| op.set_shape(0, [dim(op, 0, 0), 8_i64.into()]),
        |_| kernel(fingerprint_rows),
    );
}

pub fn keyed(key: &[i64]) -> Result<SipHasher24> {
    let &[first, second] = key else { bail!(InvalidArgument, "a key is two numbers, not {key:?}") };
    Ok(SipHasher24::new_with_keys(first as u64, second as u64))
}

fn mix(word: u64) -> u64 {
    word ^ (word >> 47)
}

/// One round of MurmurHash.
fn absorb(state: u64, word: u64) -> u64 {
    (state ^ mix(word.wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER)
}

fn finish(state: u64) -> u64 {
    mix(mix(state).wrapping_mul(MULTIPLIER))
}

/// The fingerprint of two things in a row, given theirs.
pub fn concatenate(first: u64, second: u64) -> u64 {
    finish(absorb(first ^ MULTIPLIER, second))
}

/// MurmurHash64A, with TensorFlow's seed.
fn murmur(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks();
    let start = 0xde_cafc_affe ^ (bytes.len() as u64).wrapping_mul(MULTIPLIER);
    let state = words.iter().map(|&word| u64::from_le_bytes(word)).fold(start, absorb);
    let last = tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    finish(if tail.is_empty() { state } else { (state ^ last).wrapping_mul(MULTIPLIER) })
}

fn buckets(node: &Node, hash: impl Fn(&[u8]) -> u64 + Send + Sync + 'static) -> Result<Kernel> {
    let buckets = node.attr::<usize>("num_buckets")? as u64;
    kernel(move |call| {
        let [input] = call.take_inputs()?;
        map(&**call, &input, |text: &Bytes| Ok((hash(text) % buckets) as i64))
    })
}

fn fingerprint_rows(call: &mut Call) -> Result<Vec<Tensor>> {
    let [data, method] = call.take_inputs()?;
    let method = scalar::<Bytes>(&method, "method")?;
    ensure!(**method == *b"farmhash64", "method must be \"farmhash64\", not {}", quoted(method));
    let Some(&rows) = data.shape().first() else {
        bail!(InvalidArgument, "data cannot be a scalar")
    };
    let of_rows = |data: &Tensor| {
        let (bytes, width) = (data.bytes()?, data.size() / rows.max(1));
        tabulate(&**call, &[rows], |row| Ok(fingerprint(&bytes[row * width..][..width])))
    };
    let mut prints = if data.dtype() == DType::STRING {
        let each = map(&**call, &data, |text: &Bytes| Ok(fingerprint(text)))?;
        if data.len() == rows { each } else { of_rows(&each[0])? }
    } else {
        of_rows(&data)?
    };
    Ok(vec![prints.remove(0).bitcast(DType::U8, &[rows, 8])?])
}
