//! FarmHash's 64-bit fingerprint. The `farmhash` crate gets lengths that are multiples of 64 wrong.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);

/// The `N` bytes from `at`, as a little-endian number.
#[inline]
fn load<const N: usize>(bytes: &[u8], at: usize) -> Word {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes[at..at + N]);
    Wrapping(u64::from_le_bytes(word))
}

fn rotate(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

fn mix(word: Word) -> Word {
    word ^ (word >> 47)
}

fn pair(u: Word, v: Word, multiplier: Word) -> Word {
    mix((v ^ mix((u ^ v) * multiplier)) * multiplier) * multiplier
}

pub fn fingerprint(bytes: &[u8]) -> u64 {
    let (len, word) = (bytes.len(), |at| load::<8>(bytes, at));
    let (count, byte) = (Wrapping(len as u64), |at| load::<1>(bytes, at));
    let m = K2 + count + count;
    // Hashes 32 bytes, given as four words, and returns one of its two halves too.
    let quad = |a, b, c, d, salt| {
        let half = rotate(a + b, 43) + rotate(c, 30) + d;
        (pair(half, a + rotate(b + salt, 18) + c, m), half)
    };
    let hash = match len {
        0 => K2,
        1..4 => {
            let (y, z) = (byte(0) + (byte(len / 2) << 8), count + (byte(len - 1) << 2));
            mix((y * K2) ^ (z * K0)) * K2
        }
        4..8 => pair(count + (load::<4>(bytes, 0) << 3), load::<4>(bytes, len - 4), m),
        8..=16 => {
            let (a, b) = (word(0) + K2, word(len - 8));
            pair(rotate(b, 37) * m + a, (rotate(a, 25) + b) * m, m)
        }
        17..=32 => quad(word(0) * K1, word(8), word(len - 8) * m, word(len - 16) * K2, K2).0,
        33..=64 => {
            let a = word(0) * K2;
            let (z, y) = quad(a, word(8), word(len - 8) * m, word(len - 16) * K2, K2);
            quad(word(16) * m, word(24), (y + word(len - 32)) * m, (z + word(len - 24)) * m, a).0
        }
        _ => long(bytes),
    };
    hash.0
}

#[derive(Default)]
struct State {
    x: Word,
    y: Word,
    z: Word,
    v: [Word; 2],
    w: [Word; 2],
}

impl State {
    /// Takes in 64 bytes.
    fn absorb(&mut self, block: &[u8], multiplier: Word, weight: Word) {
        let (Self { x, y, z, v, w }, word) = (self, |at| load::<8>(block, at));
        let half = |at: usize, a: Word, b: Word| {
            let (first, last) = (a + word(at), word(at + 24));
            let sum = first + word(at + 8) + word(at + 16);
            [sum + last, rotate(b + first + last, 21) + rotate(sum, 44) + first]
        };
        *x = (rotate(*x + *y + v[0] + word(8), 37) * multiplier) ^ (w[1] * weight);
        *y = rotate(*y + v[1] + word(48), 42) * multiplier + v[0] * weight + word(40);
        *z = rotate(*z + w[0], 33) * multiplier;
        *v = half(0, v[1] * multiplier, *x + w[0]);
        *w = half(32, *z + w[1], *y + word(16));
        std::mem::swap(x, z);
    }
}

fn long(bytes: &[u8]) -> Word {
    let (seed, salt) = (Wrapping(81), Wrapping(113));
    let (x, y) = (seed * K2 + load::<8>(bytes, 0), seed * K1 + salt);
    let mut state = State { x, y, z: mix(y * K2 + salt) * K2, ..State::default() };
    // The last block overlaps the one before, and is never empty.
    let before_last = &bytes[..bytes.len() - 1];
    before_last.chunks_exact(64).for_each(|block| state.absorb(block, K1, Wrapping(1)));
    let m = K1 + ((state.z & Wrapping(0xff)) << 1);
    state.w[0] += before_last.len() as u64 % 64;
    state.v[0] += state.w[0];
    state.w[0] += state.v[0];
    state.absorb(&bytes[bytes.len() - 64..], m, Wrapping(9));
    let State { x, y, z, v, w } = state;
    pair(pair(v[0], w[0], m) + mix(y) * K0 + z, pair(v[1], w[1], m) + x, m)
}
