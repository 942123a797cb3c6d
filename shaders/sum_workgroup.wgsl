// Sums over a team that is a whole workgroup, so that its loops are uniform and may hold barriers.

var<workgroup> team_values: array<f32, BATCH * LANES>;

fn team_sums(values: array<f32, BATCH>, lane: u32) -> array<f32, BATCH> {
    var sums = values;
    for (var at = 0u; at < BATCH; at++) {
        team_values[at * LANES + lane] = sums[at];
    }
    for (var distance = LANES / 2u; distance > 0u; distance /= 2u) {
        workgroupBarrier();
        if lane < distance {
            for (var at = 0u; at < BATCH; at++) {
                team_values[at * LANES + lane] += team_values[at * LANES + lane + distance];
            }
        }
    }
    workgroupBarrier();
    for (var at = 0u; at < BATCH; at++) {
        sums[at] = team_values[at * LANES];
    }
    // The next call writes where this one has just read.
    workgroupBarrier();
    return sums;
}
