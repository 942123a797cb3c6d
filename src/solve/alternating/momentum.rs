//! What [`Solver::Auto`](crate::Solver::Auto) adds to the plain rules: momentum, and a gentle opening for HALS.
//!
//! The constants were chosen on six real tensors; `docs/performance.md` has the outcome.

use crate::Loss;
use crate::backend::Rule;

/// HALS commits each row to a few components at once, which from a random start often ends in a
/// poor optimum. This many plain multiplicative iterations first let the components take shape.
pub(super) const OPENING: usize = 16;
/// From a given start. It sets each row's scale, without which HALS could zero a whole component.
pub(super) const GIVEN_OPENING: usize = 1;

/// How far an update is carried on in the direction that it came from, `since` iterations after
/// the rule began or the objective last rose, which it has done `restarts` times.
pub(super) fn momentum(loss: Loss, rule: Rule, since: usize, restarts: usize) -> f32 {
    let (ramp, most) = match (loss, rule) {
        (Loss::Kl, _) => (2.0, 0.95),
        (Loss::Frobenius, Rule::Hals) => (3.0, 0.5),
        (Loss::Frobenius, Rule::Multiplicative | Rule::LeastSquares) => return 0.0,
    };
    (since as f32 / (since as f32 + ramp)).min(most * 0.8_f32.powi(restarts as i32))
}
