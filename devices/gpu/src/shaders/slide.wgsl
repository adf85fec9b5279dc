// Each thread slides one window over four channels, with `add_tap` and `conclude` from another file.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    let vectors = div_ceil(p.columns, 4);
    if index >= p.items * p.rows * vectors {
        return;
    }
    let at = locate(index / vectors / p.rows);
    let pixel = index / vectors % p.rows;
    let column = index % vectors * 4;
    let corner = window_corner(pixel);

    var total = neutral(FOLD);
    var count = 0.0;
    for (var down = 0u; down < p.taps_down; down++) {
        for (var across = 0u; across < p.taps_across; across++) {
            let place = tap_place(corner, vec2(down, across));
            var values = neutral(FOLD);
            if is_inside(place) {
                values = x_load(pixel_start(at.x, place), column);
                count += 1;
            }
            total = add_tap(total, values, at, down * p.taps_across + across, column);
        }
    }
    y_store(at.y + pixel * p.y_rows, column, conclude(total, count, at, pixel, column));
}
