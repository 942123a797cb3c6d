//! The small system of alternating least squares, solved in `f64`.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};
use ndarray::Array2;

/// H comes from `f32` sums, so directions weaker than this are rounding noise.
const WEAKEST: f64 = 1e-5;

/// H⁺, for H with a diagonal of about 1 or more. A singular H, as from two equal components,
/// gives the solution of least norm.
pub(super) fn pseudo_inverse(system: &Array2<f32>) -> Array2<f32> {
    let rank = system.nrows();
    let h = Mat::from_fn(rank, rank, |j, k| f64::from(system[[j, k]]));
    let is_stable = |inverse: &Mat<f64>| (0..rank).all(|r| inverse[(r, r)] < 0.25 / WEAKEST);
    let by_cholesky = h.llt(Side::Lower).ok().map(|factors| factors.inverse()).filter(is_stable);
    let inverse = by_cholesky.or_else(|| {
        let eigen = h.self_adjoint_eigen(Side::Lower).ok()?;
        let (vectors, values) = (eigen.U(), eigen.S());
        let scaled =
            Mat::from_fn(
                rank,
                rank,
                |j, k| if values[k] > WEAKEST { vectors[(j, k)] / values[k] } else { 0.0 },
            );
        Some(scaled * vectors.transpose())
    });
    // Only a system that is not finite has neither; the run's check of its loss reports that.
    Array2::from_shape_fn((rank, rank), |cell| {
        inverse.as_ref().map_or(f32::NAN, |inverse| inverse[cell] as f32)
    })
}
