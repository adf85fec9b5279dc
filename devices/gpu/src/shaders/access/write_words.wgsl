@group(0) @binding(BINDING) var<storage, read_write> NAME_data: array<TYPE>;

fn NAME_set(index: u32, value: TYPE) {
    NAME_data[index] = value;
}
