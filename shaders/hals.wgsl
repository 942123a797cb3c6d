// What both forms of a sweep of coordinate descent share. A team keeps its row's residual
// M − l1 − B·H in registers. Most cells stay at zero, and only the others touch the residual.

@group(1) @binding(4) var<storage, read> factor: array<vec4f>;
@group(1) @binding(5) var<storage, read> system: array<vec4f>;

var<private> residual: array<vec4f, PER_LANE>;

fn start_residual(row: u32, lane: u32) {
    for (var v = 0u; v < PER_LANE; v++) {
        residual[v] = sums[row * VECS + in_row(v, lane)] - columns.l1[in_row(v, lane)];
    }
}

// Takes a change to one cell out of the residual, from each lane's vec4 `start` on.
fn apply(column: u32, amount: f32, start: u32, lane: u32) {
    for (var v = 0u; v < PER_LANE; v++) {
        if v >= start {
            residual[v] -= amount * system[column * VECS + in_row(v, lane)];
        }
    }
}

// Indexing by a variable would move the array out of registers.
fn residual_of(v: u32) -> vec4f {
    var found = residual[0];
    for (var other = 1u; other < PER_LANE; other++) {
        found = select(found, residual[other], other == v);
    }
    return found;
}

fn old_cells(row: u32, at: u32) -> vec4f {
    return factor[row * VECS + at] * columns.to_b[at];
}
