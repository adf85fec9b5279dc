// A team normalizes one row of the generated `logits`, which scales and masks for attention.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = team_index(group, thread);
    let at = locate(item);
    let width = row_width(item, p.columns);
    let first = team_member(thread) * 4;

    var top = neutral(MAXIMUM);
    for (var column = first; column < width; column += TEAM * 4) {
        top = maximum(top, logits(at, column));
    }
    top = fold_row(MAXIMUM, thread, top);

    var total = ZERO;
    for (var column = first; column < width; column += TEAM * 4) {
        total += first_lanes(width - column, exponential(logits(at, column) - top), ZERO);
    }
    total = fold_row(SUM, thread, total);

    for (var column = first; column < width; column += TEAM * 4) {
        let shifted = logits(at, column) - top;
        if IS_LOG == 1 {
            y_store(at.y, column, shifted - logarithm(total));
        } else {
            y_store(at.y, column, exponential(shifted) / total);
        }
    }
}
