// A team of LANES threads shares one factor row: lane l holds its vec4s l, l + LANES, and so on.
// A workgroup of WORKGROUP threads holds whole teams, one after another. The host defines both,
// and `team_in_workgroup`.

const PER_LANE = (VECS + LANES - 1u) / LANES;

fn team_index(workgroup: u32, local: u32) -> u32 {
    return workgroup * (WORKGROUP / LANES) + team_in_workgroup(local);
}

fn is_in_row(v: u32, lane: u32) -> bool {
    return VECS % LANES == 0u || v * LANES + lane < VECS;
}

// Lanes past the row's end read its last vec4 again, which costs less than a branch.
fn in_row(v: u32, lane: u32) -> u32 {
    return select(VECS - 1u, v * LANES + lane, is_in_row(v, lane));
}
