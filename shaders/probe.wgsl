// Shows whether teams within a subgroup work on this device. Each lane writes what it learned from
// its team, and src/backend/gpu/probe.rs checks that. As in a real kernel, neighbouring teams loop
// for different lengths, and the last ones leave at once.

@group(1) @binding(0) var<storage, read_write> answers: array<vec4f>;

const BATCH = 1u;

@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) local: u32,
    @builtin(subgroup_invocation_id) thread: u32,
) {
    let item = group.x * WORKGROUP + local;
    let team = item / LANES;
    if team >= params.count {
        return;
    }
    var answer = vec4f(f32(thread % LANES), 0.0, 0.0, 0.0);
    for (var turn = 0u; turn <= team % 3u; turn++) {
        answer.y += team_sums(array(f32(item)), local % LANES)[0];
        let step = team_first(select(NONE, item, local % LANES >= (team + turn) % LANES), f32(item), thread);
        answer.z += f32(step.position);
        answer.w += step.amount;
    }
    answers[item] = answer;
}
