// Stores the new rows with unit columns, and with MIRRORED in half precision too.

@group(1) @binding(0) var<storage, read> columns: Columns;
@group(1) @binding(1) var<storage, read> fresh: array<vec4f>;
@group(1) @binding(2) var<storage, read_write> factor: array<vec4f>;
@group(1) @binding(3) var<storage, read_write> mirror: array<vec2u>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    let at = workgroup_index(group, grid) * 256u + local;
    if at >= params.count * VECS {
        return;
    }
    let v = at % VECS;
    let cells = select(vec4f(), max(fresh[at] * columns.normalizer[v], vec4f(params.floor)), is_component(v));
    factor[at] = cells;
    if MIRRORED {
        // No cell of a unit column exceeds 1, and UNIT is at most 2^15, so these are in range.
        // A driver may flush a subnormal f16 to zero, and under KL an entry whose model is zero is
        // lost for good. So non-negative cells are stored plus the least normal f16, which the
        // gathers take off again, and a positive cell keeps at least one step above that.
        let least = select(vec4f(), vec4f(MIRROR_OFFSET / 1024.0), cells > vec4f());
        let stored = select(cells, max(cells, least) + MIRROR_OFFSET, MIRROR_OFFSET > 0.0);
        mirror[at] = vec2u(pack2x16float(stored.xy), pack2x16float(stored.zw));
    }
}
