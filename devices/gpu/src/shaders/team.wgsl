// A team is TEAM threads of a workgroup, SPACING apart, that fold their values into one.

var<workgroup> partials: array<vec4f, THREADS>;

fn team_member(thread: u32) -> u32 {
    return thread / SPACING % TEAM;
}

// Teams are numbered through the whole dispatch.
fn team_index(group: vec3u, thread: u32) -> u32 {
    return group_index(group) * (THREADS / TEAM) + thread / (SPACING * TEAM) * SPACING + thread % SPACING;
}

// Every thread of the workgroup must call this, and each gets its team's result.
fn fold_team(fold: u32, thread: u32, value: vec4f) -> vec4f {
    if TEAM == 1 {
        return value;
    }
    let member = team_member(thread);
    workgroupBarrier();
    partials[thread] = value;
    for (var left = TEAM / 2; left > 0; left /= 2) {
        workgroupBarrier();
        if member < left {
            partials[thread] = combine(fold, partials[thread], partials[thread + left * SPACING]);
        }
    }
    workgroupBarrier();
    return partials[thread - member * SPACING];
}

// As `fold_team`, and then across the four lanes.
fn fold_row(fold: u32, thread: u32, value: vec4f) -> vec4f {
    let lanes = fold_team(fold, thread, value);
    let pairs = combine(fold, lanes, lanes.zwxy);
    return combine(fold, pairs, pairs.yxwz);
}

// A team that has no item gets no columns, but still comes to each barrier.
fn row_width(item: u32, width: u32) -> u32 {
    return select(0u, width, item < p.items);
}
