// The left side of a convolution's product: a row for each output pixel, which holds the channels
// under each tap in turn. It is never written out.

fn row_count() -> u32 {
    return p.images * p.rows;
}

fn tap_at(corner: vec2u, k: u32) -> vec2u {
    let tap = k / p.channels;
    return tap_place(corner, vec2(tap / p.taps_across, tap % p.taps_across));
}

// Four elements of a row from `k` on, with zeros for padding and past its end.
fn left(at: Starts, row: u32, k: u32) -> vec4f {
    let image = at.x + row / p.rows * p.x_images;
    let corner = window_corner(row % p.rows);
    var values = ZERO;
    if WHOLE_VECTORS == 1 {
        let place = tap_at(corner, k);
        if is_inside(place) {
            values = x_load(pixel_start(image, place), k % p.channels);
        }
    } else {
        for (var lane = 0u; lane < 4; lane++) {
            let place = tap_at(corner, k + lane);
            if k + lane < p.depth && is_inside(place) {
                let value = x_at(pixel_start(image, place) + (k + lane) % p.channels * p.x_channels);
                values = select(values, vec4(value), LANES == vec4(lane));
            }
        }
    }
    return values;
}
