// Partial Gram matrices of `params.span` rows each. A workgroup of SIDE × SIDE threads takes a tile
// on or above the diagonal, and each thread 4 × 4 cells of it.

@group(1) @binding(0) var<storage, read> fresh: array<vec4f>;
@group(1) @binding(1) var<storage, read_write> partials: array<vec4f>;

const ACROSS = (VECS + SIDE - 1u) / SIDE;
const TILES = ACROSS * (ACROSS + 1u) / 2u;

var<workgroup> down: array<vec4f, SIDE * SIDE>;
var<workgroup> across: array<vec4f, SIDE * SIDE>;

fn cells(row: u32, end: u32, v: u32) -> vec4f {
    if row >= end || v >= VECS {
        return vec4f();
    }
    return fresh[row * VECS + v];
}

fn write_block(part: u32, down_v: u32, across_v: u32, block: mat4x4f) {
    for (var row = 0u; row < 4u; row++) {
        let at = (part * WIDTH + 4u * down_v + row) * VECS + across_v;
        if params.add == 1u {
            partials[at] += block[row];
        } else {
            partials[at] = block[row];
        }
    }
}

@compute @workgroup_size(SIDE * SIDE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let part = group.x / TILES;
    var tile = vec2u(0u, group.x % TILES);
    while tile.y > tile.x {
        tile = vec2u(tile.x + 1u, tile.y - tile.x - 1u);
    }
    let x = local % SIDE;
    let y = local / SIDE;

    var sum = mat4x4f();
    let end = min((part + 1u) * params.span, params.count);
    for (var first = part * params.span; first < end; first += SIDE) {
        down[local] = cells(first + y, end, tile.y * SIDE + x);
        across[local] = cells(first + y, end, tile.x * SIDE + x);
        workgroupBarrier();
        // Summing each round apart keeps the chain of roundings short.
        var round = mat4x4f();
        for (var row = 0u; row < SIDE; row++) {
            let a = down[row * SIDE + y];
            let b = across[row * SIDE + x];
            round += mat4x4f(a.x * b, a.y * b, a.z * b, a.w * b);
        }
        sum += round;
        workgroupBarrier();
    }

    let v = tile * SIDE + vec2u(x, y);
    if all(v < vec2u(VECS)) {
        write_block(part, v.y, v.x, sum);
        if tile.x != tile.y {
            write_block(part, v.x, v.y, transpose(sum));
        }
    }
}
