// One level of the tree that adds up the spare slots of long rows, in a fixed order.

// First slot, number of slots, distance between them, and the row that gets their sum. With NONE
// for the row, the sum replaces the first slot, for the next level.
@group(1) @binding(0) var<storage, read> folds: array<vec4u>;
@group(1) @binding(1) var<storage, read_write> spare: array<vec4f>;
@group(1) @binding(2) var<storage, read_write> sums: array<vec4f>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    let item = workgroup_index(group, grid) * 256u + local;
    let v = item % VECS;
    if item >= params.count * VECS || v >= params.result.vecs {
        return;
    }
    let fold = folds[params.first + item / VECS];
    var sum = vec4f();
    for (var part = 0u; part < fold.y; part++) {
        sum += spare[(fold.x + part * fold.z) * VECS + v];
    }
    if fold.w == NONE {
        spare[fold.x * VECS + v] = sum;
    } else if params.add == 1u {
        sums[place_in(params.result, fold.w, v)] += sum;
    } else {
        sums[place_in(params.result, fold.w, v)] = sum;
    }
}
