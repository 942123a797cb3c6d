// Adds one part of the objective to a record, as one partial sum per workgroup. The host finishes
// the sum in f64. TERM says which part; it covers `params.count` items.

@group(1) @binding(0) var<storage, read> columns: Columns;
@group(1) @binding(1) var<storage, read> a: array<vec4f>;
@group(1) @binding(2) var<storage, read> b: array<vec4f>;
@group(1) @binding(3) var<storage, read_write> records: array<f32>;

// `a` holds `params.span` losses of segments.
const DIVERGENCE = 0u;
// The loss's `model_loss`, with the Gram matrices in `a` if it has them.
const MODEL = 1u;
// −⟨X, M⟩, from a factor in `a` and its sums in `b`.
const INNER = 2u;
// The penalties on the factor in `a`.
const PENALTY = 3u;

fn term(item: u32) -> vec4f {
    let v = item % VECS;
    if TERM == DIVERGENCE {
        return select(vec4f(), a[item], 4u * item + vec4u(0u, 1u, 2u, 3u) < vec4u(params.span));
    } else if TERM == MODEL {
        let row = item / VECS;
        var product = model_loss(columns.weights[row / 4u][row % 4u], columns.weights[v]);
        if HAS_GRAMS {
            for (var mode = 0u; mode < ORDER; mode++) {
                product *= a[mode * WIDTH * VECS + item];
            }
        }
        return product;
    } else if TERM == INNER {
        return -(a[item] / UNIT) * columns.weights[v] * b[item];
    }
    let unit = a[item] / UNIT;
    let cell = unit * columns.scales[params.mode][v];
    let prior = select(vec4f(), log(max(unit, vec4f(TINY))), is_component(v));
    return params.l1 * abs(cell) + 0.5 * params.l2 * cell * cell - params.smoothing * prior;
}

var<workgroup> tree: array<f32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    var sum = vec4f();
    for (var item = group.x * 256u + local; item < params.count; item += grid.x * 256u) {
        sum += term(item);
    }
    tree[local] = dot(sum, vec4f(1.0));
    for (var step = 128u; step > 0u; step /= 2u) {
        workgroupBarrier();
        if local < step {
            tree[local] += tree[local + step];
        }
    }
    if local == 0u {
        records[params.first + group.x] += tree[0];
    }
}
