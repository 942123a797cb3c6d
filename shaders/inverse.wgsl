// What the kernels that invert H for least squares share. src/backend/gpu/inverse.rs has the plan.
// The host defines RIDGE.

// Four square matrices, and then the trace of the inverse. The first matrix begins as H, and ends
// as its inverse.
@group(1) @binding(0) var<storage, read_write> squares: array<vec4f>;

const SQUARE = WIDTH * VECS;
const TRACE = 4u * SQUARE;
