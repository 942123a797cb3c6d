//! What [`Solver::Auto`](crate::Solver::Auto) adds to the plain rules: momentum, and a gentle opening for HALS.
//!
//! The constants were chosen on six real tensors; `docs/performance.md` has the outcome.

use crate::Loss;
use crate::backend::{Rule, Setup};

/// HALS commits each row to a few components at once, which from a random start often ends in a
/// poor optimum. This many plain multiplicative iterations first let the components take shape.
pub(super) const OPENING: usize = 16;
/// From a given start. It sets each row's scale, without which HALS could zero a whole component.
pub(super) const GIVEN_OPENING: usize = 1;

/// What the momentum of a sweep depends on, besides the rule.
pub(super) struct Course {
    /// The sweeps since the rule began, the objective last rose, or a move was tried.
    pub sweeps: usize,
    /// How often the objective has risen.
    pub restarts: usize,
    /// Whether the gain is larger than the loss.
    pub is_close_fit: bool,
}

/// How far an update is carried on in the direction that it came from.
pub(super) fn momentum(setup: &Setup, rule: Rule, course: Course) -> f32 {
    let (ramp, most) = match (setup.loss, rule) {
        _ if !setup.extrapolates => return 0.0,
        (Loss::Kl, _) => (2.0, 0.95),
        // Each mode's update carries a change of the weights on again. Where components are alike, as on
        // dense data, HALS takes little of that back, and more than the whole of it per sweep grows until
        // it kills them.
        (Loss::Frobenius, Rule::Hals) if course.is_close_fit || course.restarts > 0 => {
            (3.0, 1.0 / setup.free.len().max(2) as f32)
        }
        (Loss::Frobenius, Rule::Hals) => (3.0, 0.5),
        (Loss::Frobenius, Rule::Multiplicative | Rule::LeastSquares) => return 0.0,
    };
    let sweeps = course.sweeps as f32;
    (sweeps / (sweeps + ramp)).min(most * 0.8_f32.powi(course.restarts as i32))
}
