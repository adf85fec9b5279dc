// A team finds the first position of its row's extreme. Rows are short enough for floats to number.

fn candidates(start: u32, column: u32) -> vec4f {
    let values = x_load(start, column);
    return select(values, neutral(FOLD), is_nan(values));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = team_index(group, thread);
    let at = locate(item);
    let width = row_width(item, p.columns);
    let first = team_member(thread) * 4;

    var best = neutral(FOLD);
    for (var column = first; column < width; column += TEAM * 4) {
        best = combine(FOLD, best, candidates(at.x, column));
    }
    best = fold_row(FOLD, thread, best);

    var position = vec4(f32(width));
    for (var column = first; column < width; column += TEAM * 4) {
        position = select(position, min(position, vec4f(column + LANES)), candidates(at.x, column) == best);
    }
    position = fold_row(MINIMUM, thread, position);
    if first == 0 && width > 0 {
        y_store(at.y, 0, vec4(u32(position.x), 0, 0, 0));
    }
}
