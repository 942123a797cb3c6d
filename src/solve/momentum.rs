//! How far each update is carried on in the direction that it came from.

use crate::backend::Rule;

fn knob(name: &str, default: f32) -> f32 {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

/// The momentum of an iteration, counted from 0. `setbacks` are the iterations at which the
/// objective was seen to have risen.
pub(super) fn momentum(_rule: Rule, iteration: usize, setbacks: &[usize]) -> f32 {
    let since = (iteration - setbacks.last().copied().unwrap_or(0)) as f32;
    let since = (since - knob("DELAY", 0.0)).max(0.0);
    let most = knob("MOST", 0.9) * knob("SHRINK", 0.8).powi(setbacks.len() as i32);
    (since / (since + knob("RAMP", 3.0))).min(most)
}
