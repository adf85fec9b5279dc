// y = epilogue(left * weights), for too few rows to fill a tile. A team shares out `depth` for four
// columns of one row, and neighbouring threads are in neighbouring teams.

fn right(at: Starts, k: u32, column: u32) -> vec4f {
    return select(ZERO, weights_load(at.weights + min(k, p.depth - 1) * p.weights_depth, column), k < p.depth);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let vectors = div_ceil(p.columns, 4);
    let team = team_index(group, thread);
    let item = team / vectors / p.rows;
    let row = team / vectors % p.rows;
    let column = team % vectors * 4;
    let at = locate(item);

    var sums = ZERO;
    for (var k = team_member(thread) * 4; k < row_width(item, p.depth); k += TEAM * 4) {
        let weights = mat4x4f(
            right(at, k, column),
            right(at, k + 1, column),
            right(at, k + 2, column),
            right(at, k + 3, column),
        );
        sums += weights * left(at, row, k);
    }
    sums = fold_team(SUM, thread, sums);
    if item < p.items && team_member(thread) == 0 {
        y_store(at.y + row * p.y_rows, column, epilogue(sums, at, row, column));
    }
}
