// Sums over a team that lies within a subgroup. Its lanes must follow each other there, which no
// specification promises, so probe.wgsl tries it on each device first.

fn team_sums(values: array<f32, BATCH>, lane: u32) -> array<f32, BATCH> {
    var sums = values;
    for (var distance = 1u; distance < LANES; distance <<= 1u) {
        for (var at = 0u; at < BATCH; at++) {
            sums[at] += subgroupShuffleXor(sums[at], distance);
        }
    }
    return sums;
}
