// A product of two of the square matrices, into a third. A thread takes 4 × 4 cells. The step is
// skipped if the ridge times the trace of the inverse is below `params.floor`.

// The forms that `params.mode` names, for the matrices A and B. Mirrors `Form` in inverse.rs.
const A_TRANSPOSED_B = 0u;
// The same for I − A and I − B, and for I − ridge·A and I − ridge·B.
const COMPLEMENTS = 1u;
const SCALED_COMPLEMENTS = 2u;
const A_B = 3u;
// A + ridge·AᵀB.
const A_PLUS_SCALED_PRODUCT = 4u;

// Four rows of one vec4, as the columns of the result.
fn block(matrix: Window, down: u32, across: u32) -> mat4x4f {
    let at = matrix.first + (4u * down + vec4u(0u, 1u, 2u, 3u)) * VECS + across;
    let cells = mat4x4f(squares[at.x], squares[at.y], squares[at.z], squares[at.w]);
    if params.mode == COMPLEMENTS || params.mode == SCALED_COMPLEMENTS {
        let times = select(1.0, squares[RIDGE_AT].x, params.mode == SCALED_COMPLEMENTS);
        let one = vec2f(select(0.0, 1.0, down == across), 0.0);
        return mat4x4f(one.xyyy, one.yxyy, one.yyxy, one.yyyx) - times * cells;
    }
    return cells;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) item: vec3u) {
    let down = item.x / VECS;
    let across = item.x % VECS;
    if down >= VECS || squares[RIDGE_AT].x * squares[TRACE_AT].x < params.floor {
        return;
    }
    var sum = mat4x4f();
    for (var k = 0u; k < VECS; k++) {
        if params.mode == A_B {
            sum += block(params.right, k, across) * block(params.left, down, k);
        } else {
            sum += block(params.right, k, across) * transpose(block(params.left, k, down));
        }
    }
    if params.mode == A_PLUS_SCALED_PRODUCT {
        sum = block(params.left, down, across) + squares[RIDGE_AT].x * sum;
    }
    for (var row = 0u; row < 4u; row++) {
        squares[params.result.first + (4u * down + row) * VECS + across] = sum[row];
    }
}
