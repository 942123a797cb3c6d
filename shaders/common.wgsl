// What every kernel starts with.

// Some columns of a matrix that is stored row by row, counted in vec4s.
struct Window {
    first: u32,
    stride: u32,
    vecs: u32,
    padding: u32,
}

// Mirrors `Params` in src/backend/gpu/kernels.rs.
struct Params {
    // How many segments, rows or items the dispatch covers.
    count: u32,
    // Where the kernel reads or writes its first item.
    first: u32,
    // Rows or items per partial sum.
    span: u32,
    // The number of partial sums.
    parts: u32,
    // 1 if the result is added to what an earlier dispatch left.
    add: u32,
    mode: u32,
    // A sparse pass: where its segments begin, after the quads.
    segments: u32,
    momentum: f32,
    floor: f32,
    l1: f32,
    l2: f32,
    smoothing: f32,
    // A sparse pass: each gathered factor's first row in its buffer.
    offsets: array<vec4u, 2>,
    // A pass for a slab: the one column that it reads of each gathered factor but the last.
    columns: array<vec4u, 2>,
    // The operands of a matrix product, and where a product or a sparse pass puts its result.
    left: Window,
    right: Window,
    result: Window,
    // What a copy or a product is multiplied by.
    times: f32,
}

@group(0) @binding(0) var<uniform> params: Params;

const NONE = 0xffffffffu;

// A dispatch too long for one dimension is folded into two.
fn workgroup_index(group: vec3u, grid: vec3u) -> u32 {
    return group.y * grid.x + group.x;
}

fn place_in(window: Window, row: u32, v: u32) -> u32 {
    return window.first + row * window.stride + v;
}
