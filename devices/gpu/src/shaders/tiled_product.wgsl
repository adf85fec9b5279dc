// y = epilogue(left * weights). A workgroup computes one tile of y, and walks `depth` in slabs that
// it first copies to workgroup memory. Each thread keeps 8 x 8 sums in registers: rows DOWN apart,
// and two vectors of columns ACROSS apart, so that neighbours read neighbouring addresses.

const WORKERS = DOWN * ACROSS;
const TILE_ROWS = DOWN * 8;
const TILE_VECTORS = ACROSS * 2;
const SLAB = 16u;
// The padding puts the four vectors of one row in different banks.
const LEFT_PITCH = TILE_ROWS + 2;

// [SLAB / 4][row]: four steps of depth each.
var<workgroup> left_slab: array<vec4f, SLAB / 4 * LEFT_PITCH>;
// [SLAB][vector]: four columns each.
var<workgroup> right_slab: array<vec4f, SLAB * TILE_VECTORS>;

fn copy_slabs(at: Starts, thread: u32, first_row: u32, first_column: u32, first_k: u32) {
    for (var turn = 0u; turn < TILE_ROWS * 4 / WORKERS; turn++) {
        let row = thread / 4 + turn * (WORKERS / 4);
        let k = first_k + thread % 4 * 4;
        var values = ZERO;
        if first_row + row < row_count() && k < p.depth {
            values = left(at, first_row + row, k);
        }
        left_slab[thread % 4 * LEFT_PITCH + row] = values;
    }
    for (var turn = 0u; turn < div_ceil(SLAB * TILE_VECTORS, WORKERS); turn++) {
        // Neighbouring threads follow whichever axis is contiguous in memory.
        let index = thread + turn * WORKERS;
        let by_rows = vec2(index / TILE_VECTORS, index % TILE_VECTORS);
        let place = select(by_rows, vec2(index % SLAB, index / SLAB), p.weights_depth == 1);
        let k = first_k + place.x;
        let column = first_column + place.y * 4;
        if index < SLAB * TILE_VECTORS {
            var values = ZERO;
            if k < p.depth && column < p.columns {
                values = weights_load(at.weights + k * p.weights_depth, column);
            }
            right_slab[place.x * TILE_VECTORS + place.y] = values;
        }
    }
}

// Four rows, by four steps of depth.
fn left_block(index: u32) -> mat4x4f {
    return mat4x4f(
        left_slab[index],
        left_slab[index + DOWN],
        left_slab[index + 2 * DOWN],
        left_slab[index + 3 * DOWN],
    );
}

// Four steps of depth, by four columns.
fn right_block(index: u32) -> mat4x4f {
    return mat4x4f(
        right_slab[index],
        right_slab[index + TILE_VECTORS],
        right_slab[index + 2 * TILE_VECTORS],
        right_slab[index + 3 * TILE_VECTORS],
    );
}

fn add_row(sums: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
    return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sums))));
}

fn add_block(sums: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
    return mat4x4f(
        add_row(sums[0], a[0], b),
        add_row(sums[1], a[1], b),
        add_row(sums[2], a[2], b),
        add_row(sums[3], a[3], b),
    );
}

@compute @workgroup_size(WORKERS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tiles = vec2(div_ceil(row_count(), TILE_ROWS), div_ceil(p.columns, TILE_VECTORS * 4));
    let tile = group_index(group);
    if tile >= p.items * tiles.x * tiles.y {
        return;
    }
    let at = locate(tile / tiles.y / tiles.x);
    let first_row = tile / tiles.y % tiles.x * TILE_ROWS;
    let first_column = tile % tiles.y * TILE_VECTORS * 4;
    let down = thread / ACROSS;
    let across = thread % ACROSS;

    var top_near = mat4x4f();
    var top_far = mat4x4f();
    var bottom_near = mat4x4f();
    var bottom_far = mat4x4f();
    for (var first_k = 0u; first_k < p.depth; first_k += SLAB) {
        copy_slabs(at, thread, first_row, first_column, first_k);
        workgroupBarrier();
        for (var quad = 0u; quad < SLAB / 4; quad++) {
            let near = right_block(quad * 4 * TILE_VECTORS + across);
            let far = right_block(quad * 4 * TILE_VECTORS + across + ACROSS);
            let top = left_block(quad * LEFT_PITCH + down);
            top_near = add_block(top_near, top, near);
            top_far = add_block(top_far, top, far);
            let bottom = left_block(quad * LEFT_PITCH + down + 4 * DOWN);
            bottom_near = add_block(bottom_near, bottom, near);
            bottom_far = add_block(bottom_far, bottom, far);
        }
        workgroupBarrier();
    }

    var sums = array(top_near, top_far, bottom_near, bottom_far);
    for (var index = 0u; index < 16; index++) {
        let block = index / 4;
        let row = first_row + down + (block / 2 * 4 + index % 4) * DOWN;
        let column = first_column + (across + block % 2 * ACROSS) * 4;
        if row < row_count() && column < p.columns {
            y_store(at.y + row * p.y_rows, column, epilogue(sums[block][index % 4], at, row, column));
        }
    }
}
