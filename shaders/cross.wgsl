// Partial sums of slabᵀ·fresh over `params.span` rows each. A thread takes 4 × 4 cells of one.

@group(1) @binding(0) var<storage, read> slab: array<vec4f>;
@group(1) @binding(1) var<storage, read> fresh: array<vec4f>;
@group(1) @binding(2) var<storage, read_write> partials: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    let item = workgroup_index(group, grid) * 64u + local;
    let slab_vecs = (params.slab_width + 3u) / 4u;
    let across = item % params.vecs;
    let down = item / params.vecs % slab_vecs;
    let part = item / params.vecs / slab_vecs;
    if part * params.span >= params.count {
        return;
    }
    var sum = mat4x4f();
    for (var row = part * params.span; row < min((part + 1u) * params.span, params.count); row++) {
        let a = slab[row * VECS + down];
        let b = fresh[row * VECS + across];
        sum += mat4x4f(a.x * b, a.y * b, a.z * b, a.w * b);
    }
    for (var row = 0u; row < min(4u, params.slab_width - 4u * down); row++) {
        let at = (part * params.slab_width + 4u * down + row) * params.vecs + across;
        if params.add == 1u {
            partials[at] += sum[row];
        } else {
            partials[at] = sum[row];
        }
    }
}
