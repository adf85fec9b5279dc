@group(0) @binding(BINDING) var<storage, read> NAME_data: array<TYPE>;

fn NAME_at(index: u32) -> TYPE {
    return NAME_data[index];
}
