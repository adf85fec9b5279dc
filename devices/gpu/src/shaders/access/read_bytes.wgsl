@group(0) @binding(BINDING) var<storage, read> NAME_data: array<u32>;

fn NAME_at(index: u32) -> u32 {
    return (NAME_data[index / 4] >> (index % 4 * 8)) & 0xff;
}
