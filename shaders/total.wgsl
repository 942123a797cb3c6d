// Adds `params.parts` partial sums of `params.span` vec4s each, in a fixed order.

@group(1) @binding(0) var<storage, read> partials: array<vec4f>;
@group(1) @binding(1) var<storage, read_write> totals: array<vec4f>;

var<workgroup> strands: array<vec4f, 256>;

// A workgroup takes 8 items, each in 32 strands.
@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    let item = workgroup_index(group, grid) * 8u + local % 8u;
    var sum = vec4f();
    if item < params.span {
        for (var part = local / 8u; part < params.parts; part += 32u) {
            sum += partials[part * params.span + item];
        }
    }
    strands[local] = sum;
    workgroupBarrier();
    if local < 8u && item < params.span {
        for (var strand = 1u; strand < min(32u, params.parts); strand++) {
            sum += strands[strand * 8u + local];
        }
        totals[item] = sum;
    }
}
