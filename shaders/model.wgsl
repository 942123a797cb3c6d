// For the kernels that are compiled for one model. The host puts these constants before it:
//   ORDER, RANK
//   VECS       vec4s in a factor row; columns past RANK are zero
//   HEADROOM   factors hold their unit columns times 2^HEADROOM
//   TINY, DEAD, HEAVIEST_PENALTY, LONGEST_STRIDE   as in src/backend/mod.rs
//   MIRROR_OFFSET   see normalize.wgsl
//
// The loss's snippet follows it, and defines:
//   PASS_EVALUATES_MODEL   whether the sparse pass works out the model at each entry
//   HAS_GRAMS              whether an update totals a Gram matrix, and not column sums
//   entry_multiplier       what the pass multiplies an entry's product of rows by
//   entry_loss             an entry's part of the loss, given that multiplier
//   model_loss             the part of the loss that needs only the weights and the Gram matrices
//   extrapolated           a refitted cell, moved on in the direction that it came from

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

const WIDTH = 4u * VECS;
const UNIT = f32(1u << HEADROOM);

fn is_component(v: u32) -> vec4<bool> {
    return 4u * v + vec4u(0u, 1u, 2u, 3u) < vec4u(RANK);
}
