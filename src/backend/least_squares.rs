//! The small system of alternating least squares, solved on the host in `f64`.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};
use ndarray::{Array2, Axis};

/// H comes from `f32` sums, so directions weaker than this fraction of the ridge are rounding noise.
const NOISE: f64 = 0.1;

/// The ρ that is added to H's diagonal. On sparse data, pairs of components tend to grow without bound
/// while they cancel each other, until rounding ruins the model. The ridge keeps them where the sums can
/// still tell them apart.
pub(super) const LEAST_RIDGE: f64 = 1e-4;

/// The rounding errors of H's cells move its eigenvalues in proportion to its norm. So with hundreds
/// of components that are all alike, the ridge is this times the largest sum of a row's other cells.
pub(super) const RIDGE_PER_OVERLAP: f64 = 3e-7;

fn ridge(system: &Array2<f32>) -> f64 {
    let mut overlaps = system.mapv(|cell| f64::from(cell.abs()));
    overlaps.diag_mut().fill(0.0);
    overlaps.sum_axis(Axis(0)).fold(LEAST_RIDGE, |ridge, overlap| ridge.max(RIDGE_PER_OVERLAP * overlap))
}

/// H⁺ with a ridge, for H with a diagonal of about 1 or more. A singular H, as from two equal
/// components, gives the solution of least norm.
///
/// X = (H + ρI)⁻¹ alone would shrink every weight by the fraction ρ. What that leaves of a heavy component
/// can outweigh all the rest of the data, and draws the other components to it. X + ρX² (iterated Tikhonov
/// regularization) shrinks a sound weight by only ρ², and still damps the directions in which H is near ρ.
pub(super) fn pseudo_inverse(system: &Array2<f32>) -> Array2<f32> {
    let (rank, ridge) = (system.nrows(), ridge(system));
    let h = Mat::from_fn(rank, rank, |j, k| f64::from(system[[j, k]]) + if j == k { ridge } else { 0.0 });
    // A direction of pure noise gives two cells of the diagonal about 1/(2·ridge).
    let is_clear = |inverse: &Mat<f64>| (0..rank).all(|r| inverse[(r, r)] < 0.2 / ridge);
    let by_cholesky = h.llt(Side::Lower).ok().map(|factors| factors.inverse()).filter(is_clear);
    let inverse = by_cholesky.or_else(|| {
        let eigen = h.self_adjoint_eigen(Side::Lower).ok()?;
        let (vectors, values) = (eigen.U(), eigen.S());
        let scaled = Mat::from_fn(rank, rank, |j, k| {
            if values[k] > ridge * (1.0 + NOISE) { vectors[(j, k)] / values[k] } else { 0.0 }
        });
        Some(scaled * vectors.transpose())
    });
    let inverse = inverse.map(|inverse| &inverse + faer::Scale(ridge) * (&inverse * &inverse));
    // Only a system that is not finite has neither; the run's check of its loss reports that.
    Array2::from_shape_fn((rank, rank), |cell| {
        inverse.as_ref().map_or(f32::NAN, |inverse| inverse[cell] as f32)
    })
}
