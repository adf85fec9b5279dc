
fn NAME_load(start: u32, position: u32) -> vec4<TYPE> {
    if IS_SPLAT {
        return vec4(NAME_at(start));
    }
    let indices = start + min(position + LANES, vec4(p.AXIS - 1)) * p.NAME_AXIS;
    return vec4(NAME_at(indices.x), NAME_at(indices.y), NAME_at(indices.z), NAME_at(indices.w));
}
