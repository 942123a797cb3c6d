// What the row updates share: their bindings, and the step of momentum.
// The host defines EXTRAPOLATES.

@group(1) @binding(0) var<storage, read> columns: Columns;
@group(1) @binding(1) var<storage, read> sums: array<vec4f>;
@group(1) @binding(2) var<storage, read_write> previous: array<vec4f>;
@group(1) @binding(3) var<storage, read_write> fresh: array<vec4f>;

// Writes a refitted cell, moved on in the direction that it came from, and gives what it wrote.
fn store(at: u32, refitted: vec4f) -> vec4f {
    var cell = refitted;
    if EXTRAPOLATES {
        let old = previous[at];
        previous[at] = cell;
        cell = extrapolated(cell, old, params.momentum);
    }
    fresh[at] = cell;
    return cell;
}
