// Multiplies a slab of a Tucker unfolding by its rows of the projection. A thread takes one vec4
// of the result.

@group(1) @binding(0) var<storage, read> slab: array<vec4f>;
@group(1) @binding(1) var<storage, read> projection: array<vec4f>;
@group(1) @binding(2) var<storage, read_write> fresh: array<vec4f>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    let item = workgroup_index(group, grid) * 256u + local;
    let row = item / params.vecs;
    let v = item % params.vecs;
    if row >= params.count {
        return;
    }
    var sum = vec4f();
    for (var column = 0u; column < params.slab_width; column += 4u) {
        let cells = slab[row * VECS + column / 4u];
        // The slab is zero past its width, so any row of the projection will do there.
        let at = (params.first + min(column + vec4u(0u, 1u, 2u, 3u), vec4u(params.slab_width - 1u))) * params.vecs + v;
        sum += mat4x4f(projection[at.x], projection[at.y], projection[at.z], projection[at.w]) * cells;
    }
    if params.add == 1u {
        sum += fresh[row * VECS + v];
    }
    fresh[row * VECS + v] = sum;
}
