// Teams for adapters without subgroups, or with narrow ones. Each team is a whole workgroup, so
// its loops are uniform and may hold barriers.

const WORKGROUP = LANES;

var<workgroup> team_values: array<vec4f, LANES>;
var<workgroup> team_steps: array<Step, LANES>;
var<workgroup> team_earliest: atomic<u32>;
var<workgroup> team_choice: Step;

struct Thread {
    @builtin(local_invocation_index) local: u32,
}

fn thread_id(thread: Thread) -> u32 {
    return thread.local;
}

fn team_index(workgroup: u32, thread: Thread) -> u32 {
    return workgroup;
}

fn team_sum(value: vec4f, lane: u32) -> vec4f {
    team_values[lane] = value;
    for (var step = LANES / 2u; step > 0u; step /= 2u) {
        workgroupBarrier();
        if lane < step {
            team_values[lane] += team_values[lane + step];
        }
    }
    return workgroupUniformLoad(&team_values[0]);
}

// The step of the first lane whose position is not NONE.
fn team_first(position: u32, amount: f32, lane: u32) -> Step {
    team_steps[lane] = Step(position, amount);
    if lane == 0u {
        atomicStore(&team_earliest, LANES - 1u);
    }
    workgroupBarrier();
    if position != NONE {
        atomicMin(&team_earliest, lane);
    }
    workgroupBarrier();
    if lane == 0u {
        team_choice = team_steps[atomicLoad(&team_earliest)];
    }
    return workgroupUniformLoad(&team_choice);
}
