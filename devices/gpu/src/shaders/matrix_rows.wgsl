// The left side of a product, when it is a matrix.

fn row_count() -> u32 {
    return p.rows;
}

// Four elements of a row from `k` on, with zeros past its end.
fn left(at: Starts, row: u32, k: u32) -> vec4f {
    return first_lanes(p.depth - k, x_load(at.x + row * p.x_rows, k), ZERO);
}
