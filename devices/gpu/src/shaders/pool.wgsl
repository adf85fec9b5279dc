// The maximum or the mean of a window, for `slide.wgsl`. Padding counts for neither.

fn add_tap(total: vec4f, values: vec4f, at: Starts, tap: u32, column: u32) -> vec4f {
    // TensorFlow's maximum over a window passes over NaN.
    let skipped = select(values, neutral(FOLD), is_nan(values));
    return combine(FOLD, total, select(values, skipped, FOLD == MAXIMUM));
}

fn conclude(total: vec4f, count: f32, at: Starts, pixel: u32, column: u32) -> vec4f {
    // Explicit padding can leave a window empty, which gives the lowest finite number.
    return select(select(vec4(-3.40282347e38), total, count > 0), total / count, FOLD == SUM);
}
