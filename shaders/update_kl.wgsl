// The KL update of `params.span` rows per workgroup, with their column sums before and after
// smoothing and momentum.

@group(1) @binding(4) var<storage, read_write> partials: array<vec4f>;

// Rows that a workgroup takes at a time.
const DEPTH = 256u / VECS;

var<workgroup> before: array<vec4f, 256>;
var<workgroup> after: array<vec4f, 256>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let v = local % VECS;
    let linear = 1.0 + l1_on_b(v);
    let square = 4.0 * l2_on_b(v);
    var weight = vec4f();
    var norm = vec4f();
    if local < DEPTH * VECS {
        let end = min((group.x + 1u) * params.span, params.count);
        for (var row = group.x * params.span + local / VECS; row < end; row += DEPTH) {
            var b = sums[row * VECS + v];
            if params.l1 > 0.0 || params.l2 > 0.0 {
                // The positive root of l2·b² + (1 + l1)·b = m.
                b = 2.0 * b / (linear + sqrt(linear * linear + square * b));
            }
            weight += b;
            norm += store(row * VECS + v, select(vec4f(), b + params.smoothing, is_component(v)));
        }
    }
    before[local] = weight;
    after[local] = norm;
    workgroupBarrier();

    if local < VECS {
        for (var row = 1u; row < DEPTH; row++) {
            weight += before[row * VECS + v];
            norm += after[row * VECS + v];
        }
        let at = 2u * group.x * VECS + v;
        if params.add == 1u {
            weight += partials[at];
            norm += partials[at + VECS];
        }
        partials[at] = weight;
        partials[at + VECS] = norm;
    }
}
