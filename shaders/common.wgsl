// What every kernel starts with. The host puts these constants before it:
//   ORDER, RANK
//   VECS       vec4s in a factor row; columns past RANK are zero
//   HEADROOM   factors hold their unit columns times 2^HEADROOM
//   KL         whether the loss is KL, and not Frobenius
//   TINY, DEAD, HEAVIEST_PENALTY, LONGEST_STRIDE   as in src/backend/mod.rs

// Mirrors `Params` in src/backend/gpu/kernels.rs.
struct Params {
    // How many segments, rows or items the dispatch covers.
    count: u32,
    // Where the kernel reads or writes its first item.
    first: u32,
    // Rows per workgroup, or items per partial sum.
    span: u32,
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
    // Tucker: the columns of a slab of the unfolding.
    slab_width: u32,
    // A sparse pass: each gathered factor's first row in its buffer.
    offsets: array<vec4u, 2>,
    // A pass for a slab: the one column that it reads of each gathered factor but the last.
    columns: array<vec4u, 2>,
    // Tucker: the vec4s in a row of the mode's own factor.
    vecs: u32,
}

alias Row = array<vec4f, VECS>;

// What is known about each component. Mirrors `Columns` in src/backend/gpu/model.rs.
struct Columns {
    weights: Row,
    // What turns new rows into stored ones.
    normalizer: Row,
    // As `Setup::shrink`, or zeros.
    shrink: Row,
    scales: array<Row, ORDER>,
    // For the mode being refitted: what turns stored rows into B, the L1 penalty on B, and the
    // inverse of H's diagonal, which is 0 for a component that is zero in another mode.
    to_b: Row,
    l1: Row,
    gain: Row,
}

@group(0) @binding(0) var<uniform> params: Params;

const WIDTH = 4u * VECS;
const UNIT = f32(1u << HEADROOM);
const NONE = 0xffffffffu;

// A dispatch too long for one dimension is folded into two.
fn workgroup_index(group: vec3u, grid: vec3u) -> u32 {
    return group.y * grid.x + group.x;
}

fn is_component(v: u32) -> vec4<bool> {
    return 4u * v + vec4u(0u, 1u, 2u, 3u) < vec4u(RANK);
}
