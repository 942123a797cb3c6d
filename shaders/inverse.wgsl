// What the kernels that invert H for least squares share. src/backend/gpu/inverse.rs has the plan.

// Four square matrices, then the ridge and the trace of the inverse. The first matrix begins as H,
// and ends as its inverse.
@group(1) @binding(0) var<storage, read_write> squares: array<vec4f>;

const SQUARE = WIDTH * VECS;
const RIDGE_AT = 4u * SQUARE;
const TRACE_AT = RIDGE_AT + 1u;
