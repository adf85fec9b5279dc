@group(0) @binding(BINDING) var<storage, read_write> NAME_data: array<vec4<TYPE>>;

fn NAME_store(start: u32, position: u32, values: vec4<TYPE>) {
    NAME_data[(start + position) / 4] = values;
}
