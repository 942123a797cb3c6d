// result ← times·left·right, or that plus the result, for `params.count` rows and a small matrix
// on the right. A thread takes one vec4 of four rows.

@group(1) @binding(0) var<storage, read> left: array<vec4f>;
@group(1) @binding(1) var<storage, read> right: array<vec4f>;
@group(1) @binding(2) var<storage, read_write> result: array<vec4f>;

// Summing each run of this many vec4s apart keeps the chain of roundings short.
const RUN = 32u;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    let item = workgroup_index(group, grid) * 64u + local;
    let top = item / params.result.vecs * 4u;
    let v = item % params.result.vecs;
    if top >= params.count {
        return;
    }
    let rows = min(top + vec4u(0u, 1u, 2u, 3u), vec4u(params.count - 1u));
    let starts = params.left.first + rows * params.left.stride;

    var sum = mat4x4f();
    for (var first = 0u; first < params.left.vecs; first += RUN) {
        var run = mat4x4f();
        for (var k = first; k < min(first + RUN, params.left.vecs); k++) {
            let at = place_in(params.right, 4u * k, v) + vec4u(0u, 1u, 2u, 3u) * params.right.stride;
            run += mat4x4f(right[at.x], right[at.y], right[at.z], right[at.w])
                * mat4x4f(left[starts.x + k], left[starts.y + k], left[starts.z + k], left[starts.w + k]);
        }
        sum += run;
    }

    for (var row = 0u; row < 4u; row++) {
        if top + row < params.count {
            let at = place_in(params.result, top + row, v);
            if params.add == 1u {
                result[at] += params.times * sum[row];
            } else {
                result[at] = params.times * sum[row];
            }
        }
    }
}
