// A team of LANES threads shares one factor row: lane l holds its vec4s l, l + LANES, and so on.
// One of the team_*.wgsl files says how lanes talk. Its `thread_id` is a thread's place in the
// group that they talk through.

const PER_LANE = (VECS + LANES - 1u) / LANES;

// A change to one cell of a row.
struct Step {
    position: u32,
    amount: f32,
}

fn is_in_row(v: u32, lane: u32) -> bool {
    return VECS % LANES == 0u || v * LANES + lane < VECS;
}

// Lanes past the row's end read its last vec4 again, which costs less than a branch.
fn in_row(v: u32, lane: u32) -> u32 {
    return select(VECS - 1u, v * LANES + lane, is_in_row(v, lane));
}
