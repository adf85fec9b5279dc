@group(0) @binding(BINDING) var<storage, read> NAME_data: array<vec4<TYPE>>;

fn NAME_at(index: u32) -> TYPE {
    return NAME_data[index / 4][index % 4];
}

fn NAME_load(start: u32, position: u32) -> vec4<TYPE> {
    return NAME_data[(start + position) / 4];
}
