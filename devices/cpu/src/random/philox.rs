//! Philox 4x32-10, the counter-based generator of Salmon and others (2011).

/// A place in a stream of blocks, each of four random words.
#[derive(Clone, Copy)]
pub struct Philox {
    pub key: u64,
    pub counter: u128,
}

impl Philox {
    /// The generator of a stateless op's seed, mixed so that like seeds give unlike streams.
    pub fn scrambled([low, high]: [u64; 2]) -> Self {
        let counter = u128::from(high) << 64 | u128::from(low);
        let [a, b, c, d] = Self { key: 0x0246_1e29_3ec8_f720, counter }.block().map(u64::from);
        Self { key: b << 32 | a, counter: u128::from(d << 32 | c) << 64 }
    }

    #[inline]
    pub fn skipped(self, blocks: u64) -> Self {
        Self { counter: self.counter.wrapping_add(blocks.into()), ..self }
    }

    #[inline]
    pub fn block(self) -> [u32; 4] {
        let (mut key, counter) = ([self.key as u32, (self.key >> 32) as u32], self.counter);
        let mut words = [
            counter as u32,
            (counter >> 32) as u32,
            (counter >> 64) as u32,
            (counter >> 96) as u32,
        ];
        for _ in 0..10 {
            let (first, second) =
                (0xd251_1f53 * u64::from(words[0]), 0xcd9e_8d57 * u64::from(words[2]));
            let mixed = [
                (second >> 32) as u32 ^ words[1] ^ key[0],
                (first >> 32) as u32 ^ words[3] ^ key[1],
            ];
            words = [mixed[0], second as u32, mixed[1], first as u32];
            key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
        }
        words
    }
}
