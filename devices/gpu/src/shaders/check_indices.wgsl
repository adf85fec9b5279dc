// One workgroup finds the first index that is not below the limit. Its verdict is whether there is
// one, its position, and its low and high words.

var<workgroup> first_bad: atomic<u32>;

fn index_words(position: u32) -> vec2u {
    let start = p.indices_origin + position * p.indices_positions;
    let low = indices_at(start);
    if p.words == 2 {
        return vec2(low, indices_at(start + 1));
    }
    return vec2(low, bitcast<u32>(bitcast<i32>(low) >> 31));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    if thread == 0 {
        atomicStore(&first_bad, p.positions);
    }
    workgroupBarrier();
    for (var position = thread; position < p.positions; position += THREADS) {
        let index = index_words(position);
        if index.x >= p.limit || index.y != 0 {
            atomicMin(&first_bad, position);
        }
    }
    workgroupBarrier();
    if thread == 0 {
        let position = atomicLoad(&first_bad);
        let index = index_words(min(position, p.positions - 1));
        y_store(p.y_origin, 0, vec4(u32(position < p.positions), position, index));
    }
}
