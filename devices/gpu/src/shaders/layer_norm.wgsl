// A team normalizes one row. The variance is taken around the mean, so a large mean does no harm.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = team_index(group, thread);
    let at = locate(item);
    let width = row_width(item, p.columns);
    let first = team_member(thread) * 4;

    var total = vec4f();
    for (var column = first; column < width; column += TEAM * 4) {
        total += first_lanes(width - column, x_load(at.x, column), vec4f());
    }
    let mean = fold_row(SUM, thread, total) / f32(p.columns);

    var squares = vec4f();
    for (var column = first; column < width; column += TEAM * 4) {
        let centred = first_lanes(width - column, x_load(at.x, column) - mean, vec4f());
        squares += centred * centred;
    }
    let variance = fold_row(SUM, thread, squares) / f32(p.columns);
    let inverse = 1 / sqrt(variance + bitcast<f32>(p.epsilon));

    for (var column = first; column < width; column += TEAM * 4) {
        let normal = (x_load(at.x, column) - mean) * inverse;
        y_store(at.y, column, normal * scale_load(at.scale, column) + offset_load(at.offset, column));
    }
}
