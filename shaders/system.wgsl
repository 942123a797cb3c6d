// H for the mode being refitted: the product of the other modes' Gram matrices, with the L2
// penalty on its diagonal. Also what the row updates need to know about each column.

@group(1) @binding(0) var<storage, read> grams: array<vec4f>;
@group(1) @binding(1) var<storage, read_write> columns: Columns;
@group(1) @binding(2) var<storage, read_write> system: array<vec4f>;

fn gram_product(row: u32, v: u32) -> vec4f {
    var product = vec4f(1.0);
    for (var mode = 0u; mode < ORDER; mode++) {
        if mode != params.mode {
            product *= grams[(mode * WIDTH + row) * VECS + v];
        }
    }
    return product;
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) item: vec3u) {
    let row = item.x / VECS;
    let v = item.x % VECS;
    if row >= WIDTH {
        return;
    }
    let on_diagonal = 4u * v + vec4u(0u, 1u, 2u, 3u) == vec4u(row);
    system[item.x] = gram_product(row, v) + select(vec4f(), l2_on_b(v), on_diagonal);

    if LEAST_SQUARES {
        // The matrix after H begins as the identity: see eliminate.wgsl.
        system[WIDTH * VECS + item.x] = select(vec4f(), vec4f(1.0), on_diagonal);
    }

    if row == 0u {
        let r = 4u * v;
        let diagonal = vec4f(gram_product(r, v).x, gram_product(r + 1u, v).y, gram_product(r + 2u, v).z, gram_product(r + 3u, v).w);
        let alive = diagonal > vec4f();
        // HALS leaves a column alone while its component is zero in another mode.
        columns.to_b[v] = select(vec4f(1.0), columns.weights[v], alive) / UNIT;
        columns.l1[v] = l1_on_b(v);
        columns.gain[v] = select(vec4f(), 1.0 / max(diagonal + l2_on_b(v), vec4f(TINY)), alive);
    }
}
