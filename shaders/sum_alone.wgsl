// Sums over a team of one. MTTKRP takes this too, since its lanes never sum anything.

fn team_sums(values: array<f32, BATCH>, lane: u32) -> array<f32, BATCH> {
    return values;
}
