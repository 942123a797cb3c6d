// The KL loss: Σ x·ln(x/m) over the entries, plus Σ m. Its twin is src/loss/kl.rs.

const PASS_EVALUATES_MODEL = true;
const HAS_GRAMS = false;

fn entry_multiplier(x: f32, model: f32) -> f32 {
    return x / max(model, TINY);
}

// The ratio's m is 2^(HEADROOM·ORDER) times too large, which is taken out of the exponent.
fn entry_loss(x: f32, ratio: f32) -> f32 {
    let bits = bitcast<i32>(max(ratio, 1.2e-38));
    let mantissa = bitcast<f32>((bits & 0x7fffff) | 0x3f800000);
    return x * (log(mantissa) + f32((bits >> 23u) + (i32(HEADROOM * ORDER) - 127)) * 0.6931472);
}

// Columns sum to 1, so Σ m is the sum of the weights.
fn model_loss(row_weight: f32, weights: vec4f) -> vec4f {
    return weights;
}

// A cell changes by factors, and stays positive.
fn extrapolated(cell: vec4f, old: vec4f, momentum: f32) -> vec4f {
    let change = abs(cell - old) / max(min(cell, old), vec4f(TINY));
    let stride = 1.0 + momentum * min(change, vec4f(LONGEST_STRIDE));
    return select(cell / stride, cell * stride, cell > old);
}
