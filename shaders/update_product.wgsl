// The updates that multiply each row by a matrix: B∘M/(B·H), or with LEAST_SQUARES M·H⁺.
// A workgroup of SIDE × SIDE threads takes a tile; each thread has four rows of one vec4.

@group(1) @binding(4) var<storage, read> factor: array<vec4f>;
@group(1) @binding(5) var<storage, read> system: array<vec4f>;

const ACROSS = (VECS + SIDE - 1u) / SIDE;
// The vec4s of a row that one round covers.
const DEEP = SIDE / 4u;

var<workgroup> rows: array<vec4f, SIDE * SIDE>;
var<workgroup> matrix: array<vec4f, SIDE * SIDE>;

fn left(row: u32, v: u32) -> vec4f {
    if row >= params.count || v >= VECS {
        return vec4f();
    } else if LEAST_SQUARES {
        return sums[row * VECS + v];
    }
    return factor[row * VECS + v] * columns.to_b[v];
}

@compute @workgroup_size(SIDE * SIDE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    let tile = workgroup_index(group, grid);
    let top = tile / ACROSS * 4u * SIDE;
    let x = local % SIDE;
    let y = local / SIDE;
    let v = tile % ACROSS * SIDE + x;

    var product: array<vec4f, 4>;
    for (var first = 0u; first < VECS; first += DEEP) {
        rows[local] = left(top + local / DEEP, first + local % DEEP);
        matrix[local] = vec4f();
        if 4u * first + y < WIDTH && v < VECS {
            matrix[local] = system[(4u * first + y) * VECS + v];
        }
        workgroupBarrier();
        for (var k = 0u; k < DEEP; k++) {
            let at = 4u * k * SIDE + x;
            let block = mat4x4f(matrix[at], matrix[at + SIDE], matrix[at + 2u * SIDE], matrix[at + 3u * SIDE]);
            for (var row = 0u; row < 4u; row++) {
                product[row] += block * rows[(4u * y + row) * DEEP + k];
            }
        }
        workgroupBarrier();
    }

    for (var offset = 0u; offset < 4u; offset++) {
        let row = top + 4u * y + offset;
        if row < params.count && v < VECS {
            var b = product[offset];
            if !LEAST_SQUARES {
                b = left(row, v) / max(b + columns.l1[v], vec4f(TINY)) * sums[row * VECS + v];
            }
            store(row * VECS + v, b);
        }
    }
}
