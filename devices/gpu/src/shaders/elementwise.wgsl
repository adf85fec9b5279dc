// Each thread computes four neighbours by the generated `formula`. This also moves data: a
// transpose, a slice or a broadcast is the formula that changes nothing, between two views.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    let vectors = div_ceil(p.columns, 4);
    if index < p.items * vectors {
        let at = locate(index / vectors);
        let column = index % vectors * 4;
        y_store(at.y, column, formula(at, column));
    }
}
