// A sweep for teams within a subgroup, which vote to skip to the next cell that changes.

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

fn own_cells(row: u32, v: u32, lane: u32) -> vec4f {
    return select(vec4f(), old_cells(row, in_row(v, lane)), is_in_row(v, lane));
}

// The built-ins are not in a struct, where the translation to HLSL would lose the subgroup's.
@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) local: u32,
    @builtin(subgroup_invocation_id) thread: u32,
) {
    let row = team_index(workgroup_index(group, grid), local);
    if row >= params.count {
        return;
    }
    let lane = thread % LANES;

    start_residual(row, lane);
    for (var v = 0u; v < PER_LANE; v++) {
        let b = own_cells(row, v, lane);
        for (var step = next_step(b, 0u, thread); step.position != NONE; step = next_step(b, step.position + 1u, thread)) {
            apply(4u * v * LANES + step.position, step.amount, 0u, lane);
        }
    }

    for (var v = 0u; v < PER_LANE; v++) {
        var b = own_cells(row, v, lane);
        let gain = select(vec4f(), columns.gain[in_row(v, lane)], is_in_row(v, lane));
        var cursor = 0u;
        loop {
            let best = max(b + residual_of(v) * gain, vec4f());
            let step = next_step(best - b, cursor, thread);
            if step.position == NONE {
                break;
            }
            b = select(b, best, 4u * lane + vec4u(0u, 1u, 2u, 3u) == vec4u(step.position));
            apply(4u * v * LANES + step.position, step.amount, v, lane);
            cursor = step.position + 1u;
        }
        if is_in_row(v, lane) {
            store(row * VECS + in_row(v, lane), b);
        }
    }
}
