// The sparse pass: a team sums one segment of a row's entries. With p the product of an entry's
// rows in the other modes, the sum is Σ x·p (MTTKRP), or under KL Σ x·(b∘p)/(b·p).
//
// The host defines
//   WITH_LOSS, SLAB
//   BATCH      the entries that a team gathers at a time: a quad, unless that would not fit its registers
//   gathered(gather, at)   reads another mode's factor or its mirror, from the bindings from 6 on
//   multiply_by_every_gather(…)   calls `multiply_by` for each. A compiler might not unroll so long
//              a loop, and would then choose the binding for each load, with the products in memory

// Quads as in src/tensor/layout.rs, then the segments: first quad, end, row, and slot or NONE.
@group(1) @binding(0) var<storage, read> entries: array<vec4u>;
@group(1) @binding(1) var<storage, read> factor: array<vec4f>;
@group(1) @binding(2) var<storage, read> columns: Columns;
@group(1) @binding(3) var<storage, read_write> sums: array<vec4f>;
@group(1) @binding(4) var<storage, read_write> spare: array<vec4f>;
@group(1) @binding(5) var<storage, read_write> losses: array<f32>;

const GATHERS = ORDER - 1u;
const BATCHES_PER_QUAD = 4u / BATCH;

// For a slab of a Tucker unfolding, one cell stands for the whole row in all modes but the last.
fn row_part(gather: u32, row: u32, at: u32) -> vec4f {
    if SLAB && gather + 1u < GATHERS {
        let column = params.columns[gather / 4u][gather % 4u];
        return vec4f(gathered(gather, row + column / 4u)[column % 4u]);
    }
    return gathered(gather, row + at);
}

// A lane's part of p, for each entry of the batch.
var<private> products: array<vec4f, BATCH * PER_LANE>;

fn multiply_by(gather: u32, quad: u32, first: u32, lane: u32) {
    let rows = (entries[quad + gather] + params.offsets[gather / 4u][gather % 4u]) * VECS;
    for (var entry = 0u; entry < BATCH; entry++) {
        for (var v = 0u; v < PER_LANE; v++) {
            products[entry * PER_LANE + v] *= row_part(gather, rows[first + entry], in_row(v, lane));
        }
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
    let team = team_index(workgroup_index(group, grid), local);
    if team >= params.count {
        return;
    }
    let lane = local % LANES;
    let segment = entries[params.segments + team];

    var own: array<vec4f, PER_LANE>;
    var sum: array<vec4f, PER_LANE>;
    for (var v = 0u; v < PER_LANE; v++) {
        if !PASS_EVALUATES_MODEL {
            own[v] = vec4f(bitcast<f32>((127u - HEADROOM * GATHERS) << 23u));
        } else if is_in_row(v, lane) {
            own[v] = factor[segment.z * VECS + in_row(v, lane)] * columns.weights[in_row(v, lane)];
        }
    }

    var loss = 0.0;
    for (var batch = segment.x * BATCHES_PER_QUAD; batch < segment.y * BATCHES_PER_QUAD; batch++) {
        let quad = batch / BATCHES_PER_QUAD * ORDER;
        let first = batch % BATCHES_PER_QUAD * BATCH;

        for (var at = 0u; at < BATCH * PER_LANE; at++) {
            products[at] = vec4f(1.0);
        }
        multiply_by_every_gather(quad, first, lane);

        var models: array<f32, BATCH>;
        if PASS_EVALUATES_MODEL {
            for (var entry = 0u; entry < BATCH; entry++) {
                var model = vec4f();
                for (var v = 0u; v < PER_LANE; v++) {
                    model += own[v] * products[entry * PER_LANE + v];
                }
                models[entry] = (model.x + model.y) + (model.z + model.w);
            }
            models = team_sums(models, lane);
        }

        let values = bitcast<vec4f>(entries[quad + GATHERS]);
        for (var entry = 0u; entry < BATCH; entry++) {
            let x = values[first + entry];
            let times = entry_multiplier(x, models[entry]);
            if WITH_LOSS {
                loss += entry_loss(x, times);
            }
            for (var v = 0u; v < PER_LANE; v++) {
                sum[v] += products[entry * PER_LANE + v] * times;
            }
        }
    }

    for (var v = 0u; v < PER_LANE; v++) {
        let at = v * LANES + lane;
        if at < params.result.vecs {
            if segment.w != NONE {
                spare[segment.w * VECS + at] = sum[v] * own[v];
            } else if params.add == 1u {
                sums[place_in(params.result, segment.z, at)] += sum[v] * own[v];
            } else {
                sums[place_in(params.result, segment.z, at)] = sum[v] * own[v];
            }
        }
    }
    if WITH_LOSS && lane == 0u {
        losses[params.first + team] = loss;
    }
}
