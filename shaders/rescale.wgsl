// From the new rows' column sums or Gram matrix: the weights, what normalizes the rows, and
// the Gram matrix of the unit columns.

@group(1) @binding(0) var<storage, read> totals: array<vec4f>;
@group(1) @binding(1) var<storage, read_write> columns: Columns;
@group(1) @binding(2) var<storage, read_write> grams: array<vec4f>;

fn norms(v: u32) -> vec4f {
    if !HAS_GRAMS {
        return totals[VECS + v];
    }
    let at = 4u * v * VECS + v;
    return sqrt(vec4f(totals[at].x, totals[at + VECS].y, totals[at + 2u * VECS].z, totals[at + 3u * VECS].w));
}

fn inverse_norms(v: u32) -> vec4f {
    let norm = norms(v);
    return select(vec4f(), 1.0 / max(norm, vec4f(DEAD)), norm >= vec4f(DEAD));
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) item: vec3u) {
    let row = item.x / VECS;
    let v = item.x % VECS;
    if HAS_GRAMS && row < WIDTH {
        grams[params.mode * WIDTH * VECS + item.x] = totals[item.x] * (inverse_norms(v) * inverse_norms(row / 4u)[row % 4u]);
    }
    if row == 0u {
        let shrink = columns.shrink[v];
        var norm = norms(v);
        var alive = columns.gain[v] > vec4f();
        if !HAS_GRAMS {
            // The first row of totals has the column sums before smoothing and momentum.
            norm = select(totals[v], norm * shrink, shrink > vec4f());
            alive = vec4(true);
        }
        let weight = select(vec4f(), norm, alive & (norm >= vec4f(DEAD)));
        columns.weights[v] = weight;
        columns.normalizer[v] = inverse_norms(v) * UNIT;
        if params.l1 > 0.0 || params.l2 > 0.0 {
            columns.scales[params.mode][v] = select(columns.scales[params.mode][v], weight / other_scales(v), alive);
        }
    }
}
