// A depthwise convolution, for `slide.wgsl`.

const FOLD = SUM;

fn add_tap(total: vec4f, values: vec4f, at: Starts, tap: u32, column: u32) -> vec4f {
    return fma(values, weights_load(at.weights + tap * p.weights_taps, column), total);
}

fn conclude(total: vec4f, count: f32, at: Starts, pixel: u32, column: u32) -> vec4f {
    return epilogue(total, at, pixel, column);
}
