// Each thread copies four neighbours from the row that an index names. A large table is bound in
// parts, and each part fills in the rows that it has.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    let vectors = div_ceil(p.columns, 4);
    if index < p.items * vectors {
        let at = locate(index / vectors);
        let column = index % vectors * 4;
        let row = indices_at(at.indices) - p.rows_start;
        if row < p.rows {
            y_store(at.y, column, table_load(at.table + row * p.table_rows, column));
        }
    }
}
