// Teams that lie within a subgroup. A team's lanes always take the same branches.

const WORKGROUP = 128u;

struct Thread {
    @builtin(local_invocation_index) local: u32,
    @builtin(subgroup_invocation_id) in_subgroup: u32,
}

fn thread_id(thread: Thread) -> u32 {
    return thread.in_subgroup;
}

fn team_index(workgroup: u32, thread: Thread) -> u32 {
    return workgroup * (WORKGROUP / LANES) + thread.local / LANES;
}

fn team_sum(value: vec4f, thread: u32) -> vec4f {
    var sum = value;
    for (var step = 1u; step < LANES; step <<= 1u) {
        sum += subgroupShuffleXor(sum, step);
    }
    return sum;
}

// The step of the first lane whose position is not NONE.
fn team_first(position: u32, amount: f32, thread: u32) -> Step {
    let leader = thread & ~(LANES - 1u);
    let votes = extractBits(subgroupBallot(position != NONE)[leader / 32u], leader % 32u, LANES);
    // With no votes, every lane's position is NONE, so any lane will do.
    let lane = leader + (firstTrailingBit(votes) & (LANES - 1u));
    return Step(subgroupShuffle(position, lane), subgroupShuffle(amount, lane));
}
