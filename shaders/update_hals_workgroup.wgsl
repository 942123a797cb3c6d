// A sweep for teams that talk through workgroup memory. The lanes take turns: each refits the four
// cells of one vec4 by itself, and tells the others what changed. The number of turns is a
// constant, because Direct3D's older compiler refuses a barrier in a loop that data steers.

// Turns alternate between two sets, so that one barrier for each is enough.
var<workgroup> changes: array<vec4f, 2u * WORKGROUP / LANES>;

fn apply_four(at: u32, amounts: vec4f, start: u32, lane: u32) {
    for (var cell = 0u; cell < 4u; cell++) {
        if amounts[cell] != 0.0 {
            apply(4u * at + cell, amounts[cell], start, lane);
        }
    }
}

// The best values of the four cells `old`, which are the row's vec4 `at`, one after another.
fn refit_four(old: vec4f, at: u32) -> vec4f {
    var cells = old;
    var own_residual = residual_of(at / LANES);
    for (var cell = 0u; cell < 4u; cell++) {
        cells[cell] = max(old[cell] + own_residual[cell] * columns.gain[at][cell], 0.0);
        own_residual -= (cells[cell] - old[cell]) * system[(4u * at + cell) * VECS + at];
    }
    return cells;
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    // A team past the last row repeats that row and writes nothing, since it must meet the barriers.
    let team = team_index(workgroup_index(group, grid), local);
    let row = min(team, params.count - 1u);
    let lane = local % LANES;

    start_residual(row, lane);
    for (var at = 0u; at < VECS; at++) {
        apply_four(at, old_cells(row, at), 0u, lane);
    }

    for (var at = 0u; at < VECS; at++) {
        let slot = 2u * (local / LANES) + at % 2u;
        if lane == at % LANES {
            let old = old_cells(row, at);
            let cells = refit_four(old, at);
            changes[slot] = cells - old;
            if team < params.count {
                store(row * VECS + at, cells);
            }
        }
        workgroupBarrier();
        apply_four(at, changes[slot], at / LANES, lane);
    }
}
