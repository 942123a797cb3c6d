// The Frobenius loss: ½‖M‖² − ⟨X, M⟩. Its twin is src/loss/frobenius.rs.

const PASS_EVALUATES_MODEL = false;
const HAS_GRAMS = true;

fn entry_multiplier(x: f32, model: f32) -> f32 {
    return x;
}

// ⟨X, M⟩ comes from the sums of the pass, and not from each entry.
fn entry_loss(x: f32, multiplier: f32) -> f32 {
    return 0.0;
}

// ½‖M‖² is the sum of these times the Gram matrices' cells.
fn model_loss(row_weight: f32, weights: vec4f) -> vec4f {
    return 0.5 * row_weight * weights;
}

fn extrapolated(cell: vec4f, old: vec4f, momentum: f32) -> vec4f {
    return max(cell + momentum * (cell - old), vec4f());
}
