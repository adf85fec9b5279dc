@group(0) @binding(BINDING) var<storage, read_write> NAME_data: array<atomic<u32>>;

// Other threads may be writing the rest of the word.
fn NAME_set(index: u32, value: u32) {
    let shift = index % 4 * 8;
    atomicAnd(&NAME_data[index / 4], ~(0xffu << shift));
    atomicOr(&NAME_data[index / 4], value << shift);
}
