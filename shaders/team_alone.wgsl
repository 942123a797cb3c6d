// Teams whose lanes never talk: those of MTTKRP, and teams of one.

const WORKGROUP = 128u;

struct Thread {
    @builtin(local_invocation_index) local: u32,
}

fn thread_id(thread: Thread) -> u32 {
    return thread.local;
}

fn team_index(workgroup: u32, thread: Thread) -> u32 {
    return workgroup * (WORKGROUP / LANES) + thread.local / LANES;
}

fn team_sum(value: vec4f, thread: u32) -> vec4f {
    return value;
}

fn team_first(position: u32, amount: f32, thread: u32) -> Step {
    return Step(position, amount);
}
