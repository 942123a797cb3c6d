// Symmetric Gaussian elimination on the first two matrices side by side, which begin as H and the
// identity. It leaves in the third a triangular W, with WᵀW = (H + ridge·I)⁻¹.
//
// The pivots come in panels of `params.count` rows, from the row `params.first`. With IN_PANEL, one
// workgroup eliminates within the panel. Otherwise, many apply the panel to all later rows.
// LEAST_RIDGE and RIDGE_PER_OVERLAP are as in src/backend/least_squares.rs.

fn cell_of_h(row: u32, column: u32) -> f32 {
    return squares[row * VECS + column / 4u][column % 4u];
}

fn pivot(row: u32) -> f32 {
    let diagonal = cell_of_h(row, row);
    let ridge = squares[RIDGE_AT].x;
    // A zero belongs to padding or to a dead component, whose sums are zero too. No other pivot is
    // below the ridge, but for rounding.
    return select(max(diagonal + ridge, 0.5 * ridge), 1.0, diagonal == 0.0);
}

// A panel changes H from its own first column on, and the identity up to its own last.
fn changed_vecs() -> u32 {
    return VECS + params.count / 4u;
}

fn changed_place(row: u32, item: u32) -> u32 {
    let v = params.first / 4u + item;
    return v / VECS * SQUARE + row * VECS + v % VECS;
}

// What the pivot's row takes from a later one. By symmetry, the multiplier is in the pivot's row too.
fn eliminated(pivot_row: u32, row: u32, item: u32) -> vec4f {
    return cell_of_h(pivot_row, row) / pivot(pivot_row) * squares[changed_place(pivot_row, item)];
}

var<workgroup> overlaps: array<f32, VECS>;
var<workgroup> traces: array<f32, 256>;

fn find_ridge(local: u32) {
    if local < VECS {
        var sums = vec4f();
        for (var row = 0u; row < WIDTH; row++) {
            sums += select(abs(squares[row * VECS + local]), vec4f(), 4u * local + vec4u(0u, 1u, 2u, 3u) == vec4u(row));
        }
        overlaps[local] = max(max(sums.x, sums.y), max(sums.z, sums.w));
    }
    workgroupBarrier();
    if local == 0u {
        var ridge = LEAST_RIDGE;
        for (var v = 0u; v < VECS; v++) {
            ridge = max(ridge, RIDGE_PER_OVERLAP * overlaps[v]);
        }
        squares[RIDGE_AT] = vec4f(ridge);
        squares[TRACE_AT] = vec4f();
    }
    storageBarrier();
}

fn eliminate_in_panel(local: u32) {
    if params.first == 0u {
        find_ridge(local);
    }
    let end = params.first + params.count;
    for (var pivot_row = params.first; pivot_row < end; pivot_row++) {
        for (var item = local; item < (end - pivot_row - 1u) * changed_vecs(); item += 256u) {
            let row = pivot_row + 1u + item / changed_vecs();
            squares[changed_place(row, item % changed_vecs())] -= eliminated(pivot_row, row, item % changed_vecs());
        }
        storageBarrier();
    }

    var trace = 0.0;
    for (var at = params.first * VECS + local; at < end * VECS; at += 256u) {
        let cells = squares[SQUARE + at] / sqrt(pivot(at / VECS));
        squares[2u * SQUARE + at] = cells;
        trace += dot(cells, cells);
    }
    traces[local] = trace;
    for (var distance = 128u; distance > 0u; distance /= 2u) {
        workgroupBarrier();
        if local < distance {
            traces[local] += traces[local + distance];
        }
    }
    if local == 0u {
        squares[TRACE_AT] += traces[0];
    }
}

fn eliminate_after_panel(item: u32) {
    let end = params.first + params.count;
    let row = end + item / changed_vecs();
    if row >= WIDTH {
        return;
    }
    var sum = vec4f();
    for (var pivot_row = params.first; pivot_row < end; pivot_row++) {
        sum += eliminated(pivot_row, row, item % changed_vecs());
    }
    squares[changed_place(row, item % changed_vecs())] -= sum;
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    if IN_PANEL {
        eliminate_in_panel(local);
    } else {
        eliminate_after_panel(group.x * 256u + local);
    }
}
