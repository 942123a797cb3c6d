// A vote in a team that lies within a subgroup. As for sum_subgroup.wgsl, probe.wgsl tries it first.

// A change to one cell of a row.
struct Step {
    position: u32,
    amount: f32,
}

// The step of the team's first lane whose position is not NONE. `thread` is the caller's place in
// its subgroup.
fn team_first(position: u32, amount: f32, thread: u32) -> Step {
    let leader = thread & ~(LANES - 1u);
    let ballot = subgroupBallot(position != NONE);
    let votes = (ballot[leader / 32u] >> (leader % 32u)) & (0xffffffffu >> (32u - LANES));
    // With no votes, every lane's position is NONE, so any lane will do.
    let lane = leader + (firstTrailingBit(votes) & (LANES - 1u));
    return Step(subgroupShuffle(position, lane), subgroupShuffle(amount, lane));
}
