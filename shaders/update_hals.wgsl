// One sweep of coordinate descent. A team keeps its row's residual M − l1 − B·H in registers, and
// skips to the next cell that changes. Most cells stay at zero, so most cost nothing.

@group(1) @binding(4) var<storage, read> factor: array<vec4f>;
@group(1) @binding(5) var<storage, read> system: array<vec4f>;

var<private> residual: array<vec4f, PER_LANE>;

// The team's first nonzero amount at a position from `cursor` on. Lane l holds 4·l to 4·l + 3.
fn next_step(amounts: vec4f, cursor: u32, thread: u32) -> Step {
    let first = 4u * (thread % LANES);
    var position = NONE;
    var amount = 0.0;
    // Without a branch, so that the team is sure to be together for its vote.
    for (var cell = 3; cell >= 0; cell--) {
        let is_due = (amounts[cell] != 0.0) & (first + u32(cell) >= cursor);
        position = select(position, first + u32(cell), is_due);
        amount = select(amount, amounts[cell], is_due);
    }
    return team_first(position, amount, thread);
}

// Takes a change to a cell of the vec4s numbered `v` out of the residual, from vec4 `start` on.
fn apply(step: Step, v: u32, start: u32, lane: u32) {
    let row = (4u * v * LANES + step.position) * VECS;
    for (var w = 0u; w < PER_LANE; w++) {
        if w >= start {
            residual[w] -= step.amount * system[row + in_row(w, lane)];
        }
    }
}

// Indexing by a variable would move the array out of registers.
fn residual_of(v: u32) -> vec4f {
    var found = residual[0];
    for (var w = 1u; w < PER_LANE; w++) {
        found = select(found, residual[w], w == v);
    }
    return found;
}

fn old_cells(row: u32, v: u32, lane: u32) -> vec4f {
    let at = in_row(v, lane);
    return select(vec4f(), factor[row * VECS + at] * columns.to_b[at], is_in_row(v, lane));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, thread: Thread) {
    let row = team_index(workgroup_index(group, grid), thread);
    if row >= params.count {
        return;
    }
    let id = thread_id(thread);
    let lane = id % LANES;

    for (var v = 0u; v < PER_LANE; v++) {
        residual[v] = sums[row * VECS + in_row(v, lane)] - columns.l1[in_row(v, lane)];
    }
    for (var v = 0u; v < PER_LANE; v++) {
        let b = old_cells(row, v, lane);
        for (var step = next_step(b, 0u, id); step.position != NONE; step = next_step(b, step.position + 1u, id)) {
            apply(step, v, 0u, lane);
        }
    }

    for (var v = 0u; v < PER_LANE; v++) {
        var b = old_cells(row, v, lane);
        let gain = select(vec4f(), columns.gain[in_row(v, lane)], is_in_row(v, lane));
        var cursor = 0u;
        loop {
            let best = max(b + residual_of(v) * gain, vec4f());
            let step = next_step(best - b, cursor, id);
            if step.position == NONE {
                break;
            }
            b = select(b, best, 4u * lane + vec4u(0u, 1u, 2u, 3u) == vec4u(step.position));
            apply(step, v, v, lane);
            cursor = step.position + 1u;
        }
        if is_in_row(v, lane) {
            store(row * VECS + in_row(v, lane), b);
        }
    }
}
