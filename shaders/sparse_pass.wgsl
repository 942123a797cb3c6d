// The sparse pass: a team sums one segment of a row's entries. With p the product of an entry's
// rows in the other modes, the sum is Σ x·p (MTTKRP), or under KL Σ x·(b∘p)/(b·p).
//
// The host defines WITH_LOSS, SLAB, and `gathered(gather, at)` with the bindings from 6 on, which reads
// the other modes' factors or their half-precision mirror.

// Quads as in src/tensor/layout.rs, then the segments: first quad, end, row, and slot or NONE.
@group(1) @binding(0) var<storage, read> entries: array<vec4u>;
@group(1) @binding(1) var<storage, read> factor: array<vec4f>;
@group(1) @binding(2) var<storage, read> columns: Columns;
@group(1) @binding(3) var<storage, read_write> sums: array<vec4f>;
@group(1) @binding(4) var<storage, read_write> spare: array<vec4f>;
@group(1) @binding(5) var<storage, read_write> losses: array<f32>;

const GATHERS = ORDER - 1u;
// KL uses each product twice. Past this many, gathering again beats spilling registers.
const HOLDS_PRODUCTS = KL && PER_LANE <= 4u;

alias QuadRows = array<vec4u, GATHERS>;

// For a slab of a Tucker unfolding, one cell stands for the whole row in all modes but the last.
fn row_part(gather: u32, row: u32, at: u32) -> vec4f {
    if SLAB && gather + 1u < GATHERS {
        let column = params.columns[gather / 4u][gather % 4u];
        return vec4f(gathered(gather, row + column / 4u)[column % 4u]);
    }
    return gathered(gather, row + at);
}

// One column for each of the quad's entries.
fn products(rows: QuadRows, at: u32) -> mat4x4f {
    var p = mat4x4f(vec4f(1.0), vec4f(1.0), vec4f(1.0), vec4f(1.0));
    for (var gather = 0u; gather < GATHERS; gather++) {
        p[0] *= row_part(gather, rows[gather].x, at);
        p[1] *= row_part(gather, rows[gather].y, at);
        p[2] *= row_part(gather, rows[gather].z, at);
        p[3] *= row_part(gather, rows[gather].w, at);
    }
    return p;
}

// ln(x/m), from a ratio whose m is 2^(HEADROOM·ORDER) times too large.
fn log_ratio(ratio: vec4f) -> vec4f {
    let bits = bitcast<vec4i>(max(ratio, vec4f(1.2e-38)));
    let mantissa = bitcast<vec4f>((bits & vec4i(0x7fffff)) | vec4i(0x3f800000));
    return log(mantissa) + vec4f((bits >> vec4u(23u)) + (i32(HEADROOM * ORDER) - 127)) * 0.6931472;
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, thread: Thread) {
    let team = team_index(workgroup_index(group, grid), thread);
    if team >= params.count {
        return;
    }
    let lane = thread_id(thread) % LANES;
    let segment = entries[params.segments + team];

    var own: array<vec4f, PER_LANE>;
    var sum: array<vec4f, PER_LANE>;
    for (var v = 0u; v < PER_LANE; v++) {
        if !KL {
            own[v] = vec4f(bitcast<f32>((127u - HEADROOM * GATHERS) << 23u));
        } else if is_in_row(v, lane) {
            own[v] = factor[segment.z * VECS + in_row(v, lane)] * columns.weights[in_row(v, lane)];
        }
    }

    var loss = vec4f();
    for (var quad = segment.x; quad < segment.y; quad++) {
        var rows: QuadRows;
        for (var gather = 0u; gather < GATHERS; gather++) {
            rows[gather] = (entries[quad * ORDER + gather] + params.offsets[gather / 4u][gather % 4u]) * VECS;
        }
        let x = bitcast<vec4f>(entries[quad * ORDER + GATHERS]);
        var times = x;

        var held: array<mat4x4f, select(1u, PER_LANE, HOLDS_PRODUCTS)>;
        if KL {
            var model = vec4f();
            for (var v = 0u; v < PER_LANE; v++) {
                let p = products(rows, in_row(v, lane));
                held[select(0u, v, HOLDS_PRODUCTS)] = p;
                model += own[v] * p;
            }
            times = x / max(team_sum(model, thread_id(thread)), vec4f(TINY));
            if WITH_LOSS {
                loss += x * log_ratio(times);
            }
        }
        for (var v = 0u; v < PER_LANE; v++) {
            if HOLDS_PRODUCTS {
                sum[v] += held[v] * times;
            } else {
                sum[v] += products(rows, in_row(v, lane)) * times;
            }
        }
    }

    for (var v = 0u; v < PER_LANE; v++) {
        if is_in_row(v, lane) {
            let at = in_row(v, lane);
            if segment.w != NONE {
                spare[segment.w * VECS + at] = sum[v] * own[v];
            } else if params.add == 1u {
                sums[segment.z * VECS + at] += sum[v] * own[v];
            } else {
                sums[segment.z * VECS + at] = sum[v] * own[v];
            }
        }
    }
    if WITH_LOSS && lane == 0u {
        losses[params.first + team] = dot(loss, vec4f(1.0));
    }
}
