// What every shader has. `launch/source.rs` declares the rest: `Parameters`, `locate` and the
// operands, the last from the templates in `access`.

@group(0) @binding(0) var<uniform> p: Parameters;

const LANES = vec4u(0, 1, 2, 3);

const SUM = 0u;
const PRODUCT = 1u;
const MAXIMUM = 2u;
const MINIMUM = 3u;

// An adapter limits each side of the grid, so workgroups come in rows. The last row may be too long.
fn group_index(group: vec3u) -> u32 {
    return group.y * p.groups_across + group.x;
}

fn div_ceil(count: u32, size: u32) -> u32 {
    return (count + size - 1) / size;
}

// The first `count` lanes, and `filler` in the others.
fn first_lanes(count: u32, values: vec4f, filler: vec4f) -> vec4f {
    return select(filler, values, LANES < vec4(count));
}

// WGSL has no constants for infinity or NaN, and lets compilers assume that floats are neither.
fn from_bits(bits: u32) -> vec4f {
    return vec4(bitcast<f32>(bits));
}

fn infinity() -> vec4f {
    return from_bits(0x7f800000);
}

fn is_nan(x: vec4f) -> vec4<bool> {
    return (bitcast<vec4u>(x) & vec4(0x7fffffffu)) > vec4(0x7f800000u);
}

// `result`, but NaN where `x` is.
fn keep_nan(x: vec4f, result: vec4f) -> vec4f {
    return select(result, x, is_nan(x));
}

// `x`, if `zero` is a parameter that is 0. The compiler cannot know that, so it does no algebra
// across this, such as taking `x - x` for 0 or `x + big - big` for `x`.
fn opaque(x: vec4f, zero: u32) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(x) | vec4(zero));
}

fn maximum(a: vec4f, b: vec4f) -> vec4f {
    return keep_nan(a, keep_nan(b, max(a, b)));
}

fn minimum(a: vec4f, b: vec4f) -> vec4f {
    return keep_nan(a, keep_nan(b, min(a, b)));
}

fn combine(fold: u32, a: vec4f, b: vec4f) -> vec4f {
    switch fold {
        case PRODUCT: { return a * b; }
        case MAXIMUM: { return maximum(a, b); }
        case MINIMUM: { return minimum(a, b); }
        default: { return a + b; }
    }
}

// What a fold of nothing gives.
fn neutral(fold: u32) -> vec4f {
    switch fold {
        case PRODUCT: { return vec4(1.0); }
        case MAXIMUM: { return -infinity(); }
        case MINIMUM: { return infinity(); }
        default: { return vec4(0.0); }
    }
}
