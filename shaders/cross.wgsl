// Partial sums of leftᵀ·right over `params.count` rows. A thread takes 4 × 4 cells of one.
//
// Runs of `params.span` rows are dealt out in turn to `params.parts` partial sums, the first run to
// the sum `params.first`. So a matrix can come in pieces of any whole number of runs, and its
// terms are still added in the same order.

@group(1) @binding(0) var<storage, read> left: array<vec4f>;
@group(1) @binding(1) var<storage, read> right: array<vec4f>;
@group(1) @binding(2) var<storage, read_write> partials: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    let item = workgroup_index(group, grid) * 64u + local;
    let across = item % params.right.vecs;
    let down = item / params.right.vecs % params.left.vecs;
    let part = item / params.right.vecs / params.left.vecs;
    if part >= params.parts {
        return;
    }
    let at = (4u * (part * params.left.vecs + down) + vec4u(0u, 1u, 2u, 3u)) * params.right.vecs + across;

    var sum = mat4x4f();
    if params.add == 1u {
        sum = mat4x4f(partials[at.x], partials[at.y], partials[at.z], partials[at.w]);
    }
    let first_run = (part + params.parts - params.first) % params.parts;
    for (var first = first_run * params.span; first < params.count; first += params.parts * params.span) {
        var run = mat4x4f();
        for (var row = first; row < min(first + params.span, params.count); row++) {
            let a = left[place_in(params.left, row, down)];
            let b = right[place_in(params.right, row, across)];
            run += mat4x4f(a.x * b, a.y * b, a.z * b, a.w * b);
        }
        sum += run;
    }
    for (var row = 0u; row < 4u; row++) {
        partials[at[row]] = sum[row];
    }
}
