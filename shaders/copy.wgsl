// result ← times·left, for `params.count` rows.

@group(1) @binding(0) var<storage, read> left: array<vec4f>;
@group(1) @binding(1) var<storage, read_write> result: array<vec4f>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    let item = workgroup_index(group, grid) * 256u + local;
    let row = item / params.left.vecs;
    let v = item % params.left.vecs;
    if row < params.count {
        result[place_in(params.result, row, v)] = params.times * left[place_in(params.left, row, v)];
    }
}
