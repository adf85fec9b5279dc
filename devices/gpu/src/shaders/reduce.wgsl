// Folds the axis `depth`. If that is the innermost one, a team strides along it in vectors;
// otherwise each team has four `columns`, and neighbouring threads are in neighbouring teams.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let vectors = div_ceil(p.columns, 4);
    let item = team_index(group, thread) / vectors;
    let column = team_index(group, thread) % vectors * 4;
    let at = locate(item);
    let depth = row_width(item, p.depth);
    let member = team_member(thread);

    var total = neutral(FOLD);
    if IS_INNERMOST == 1 {
        for (var k = member * 4; k < depth; k += TEAM * 4) {
            total = combine(FOLD, total, first_lanes(depth - k, x_load(at.x, k), neutral(FOLD)));
        }
        total = fold_row(FOLD, thread, total);
    } else {
        for (var k = member; k < depth; k += TEAM) {
            total = combine(FOLD, total, x_load(at.x + k * p.x_depth, column));
        }
        total = fold_team(FOLD, thread, total);
    }
    if item < p.items && member == 0 {
        y_store(at.y, column, total / bitcast<f32>(p.divisor));
    }
}
