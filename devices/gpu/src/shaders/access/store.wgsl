
fn NAME_store(start: u32, position: u32, values: vec4<TYPE>) {
    for (var lane = 0u; lane < min(4u, p.AXIS - position); lane++) {
        NAME_set(start + (position + lane) * p.NAME_AXIS, values[lane]);
    }
}
