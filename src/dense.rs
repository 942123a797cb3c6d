//! Products of tall matrices on the host. The thread count changes no bit of a result.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par, Side};
use faer_ext::IntoFaer;
use ndarray::{Array1, Array2, ArrayRef, ArrayView2, ArrayViewMut2, Axis, Dimension};
use rayon::prelude::*;

use crate::{Error, Operation, Result, message};

/// Rows that are multiplied at a time: few enough for the cache, and for sums in `f32`.
const BLOCK_ROWS: usize = 512;

/// Runs a closure marked `#[inline(always)]` with the widest vectors that the CPU has. Unless its
/// bound is `FnOnce`, it is called through a shim that is compiled without them.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// The cells of an array that this crate made, row by row.
pub trait RowMajor<T> {
    /// # Panics
    /// If the rows do not lie one after another, which would be a bug here and no fault of an input.
    fn cells(&self) -> &[T];

    /// As [`RowMajor::cells`].
    fn cells_mut(&mut self) -> &mut [T];
}

impl<T, D: Dimension> RowMajor<T> for ArrayRef<T, D> {
    fn cells(&self) -> &[T] {
        self.as_slice().expect("the array is in standard layout")
    }

    fn cells_mut(&mut self) -> &mut [T] {
        self.as_slice_mut().expect("the array is in standard layout")
    }
}

/// `product` ← `times`·a·b, or with `Accum::Add` that plus itself, on this thread.
pub fn multiply(
    product: ArrayViewMut2<f32>,
    accum: Accum,
    a: ArrayView2<f32>,
    b: ArrayView2<f32>,
    times: f32,
) {
    matmul(product.into_faer(), accum, a.into_faer(), b.into_faer(), times, Par::Seq);
}

fn row_blocks<'a>(
    matrix: &'a mut ArrayViewMut2<f32>,
) -> impl IndexedParallelIterator<Item = ArrayViewMut2<'a, f32>> {
    matrix.axis_chunks_iter_mut(Axis(0), BLOCK_ROWS).collect::<Vec<_>>().into_par_iter()
}

/// `sum` ← `sum` + `times`·tall·small.
pub fn add_product(mut sum: ArrayViewMut2<f32>, tall: ArrayView2<f32>, small: ArrayView2<f32>, times: f32) {
    let tall: Vec<_> = tall.axis_chunks_iter(Axis(0), BLOCK_ROWS).collect();
    row_blocks(&mut sum).zip(tall).for_each(|(sum, tall)| multiply(sum, Accum::Add, tall, small, times));
}

/// Puts tall·small in the place of the first columns of `tall`.
pub fn rotate(mut tall: ArrayViewMut2<f32>, small: &Array2<f64>) {
    let small = small.mapv(|cell| cell as f32);
    row_blocks(&mut tall).for_each(|mut rows| {
        let mut product = Array2::zeros((rows.nrows(), small.ncols()));
        multiply(product.view_mut(), Accum::Replace, rows.view(), small.view(), 1.0);
        rows.slice_axis_mut(Axis(1), (..small.ncols()).into()).assign(&product);
    });
}

/// aᵀ·b.
pub fn cross(a: ArrayView2<f32>, b: ArrayView2<f32>) -> Array2<f64> {
    const MOST_PARTS: usize = 32;
    let (shape, part_rows) = ((a.ncols(), b.ncols()), a.nrows().div_ceil(MOST_PARTS).max(2 * BLOCK_ROWS));
    let part = |(a, b): (ArrayView2<f32>, ArrayView2<f32>)| {
        let (mut sum, mut block) = (Array2::<f64>::zeros(shape), Array2::zeros(shape));
        for (a, b) in a.axis_chunks_iter(Axis(0), BLOCK_ROWS).zip(b.axis_chunks_iter(Axis(0), BLOCK_ROWS)) {
            multiply(block.view_mut(), Accum::Replace, a.t(), b, 1.0);
            sum.zip_mut_with(&block, |sum, &cell| *sum += f64::from(cell));
        }
        sum
    };
    let parts: Vec<_> =
        a.axis_chunks_iter(Axis(0), part_rows).zip(b.axis_chunks_iter(Axis(0), part_rows)).collect();
    let parts: Vec<Array2<f64>> = parts.into_par_iter().map(part).collect();
    parts.iter().fold(Array2::zeros(shape), |sum, part| sum + part)
}

/// a·b for small matrices.
pub fn product(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
    owned(&(a.into_faer() * b.into_faer()))
}

fn owned(matrix: &Mat<f64>) -> Array2<f64> {
    Array2::from_shape_fn(matrix.shape(), |cell| matrix[cell])
}

pub fn not_finite<E>(_: E) -> Error {
    Error::device("the model is no longer made of finite numbers")
        .with_hint(message![Operation::Verify, " on the same input shows whether the device is at fault"])
}

/// The falling eigenvalues of a symmetric matrix, given by its lower half, and their vectors as columns.
pub fn eigen(matrix: ArrayView2<f64>) -> Result<(Array1<f64>, Array2<f64>)> {
    let (eigen, len) =
        (matrix.into_faer().self_adjoint_eigen(Side::Lower).map_err(not_finite)?, matrix.nrows());
    let vectors = Array2::from_shape_fn((len, len), |(row, column)| eigen.U()[(row, len - 1 - column)]);
    Ok(((0..len).rev().map(|at| eigen.S()[at]).collect(), vectors))
}

/// The falling singular values of a matrix, and its left singular vectors as columns.
pub fn left_singular(matrix: ArrayView2<f64>) -> Result<(Array1<f64>, Array2<f64>)> {
    let svd = matrix.into_faer().thin_svd().map_err(not_finite)?;
    Ok((svd.S().column_vector().iter().copied().collect(), owned(&svd.U().to_owned())))
}

/// W such that the columns of A·W are orthonormal, from A's Gram matrix, with the falling
/// eigenvalues of that matrix for unit columns. Directions below `least` stay short.
pub fn whitener(gram: &Array2<f64>, least: f64) -> Result<(Array1<f64>, Array2<f64>)> {
    let to_unit = gram.diag().mapv(|square| if square > 0.0 { square.sqrt().recip() } else { 0.0 });
    let down = to_unit.view().insert_axis(Axis(1));
    let (values, vectors) = eigen((gram * &to_unit * down).view())?;
    let whitener = vectors * down / values.mapv(|value| value.max(least).sqrt());
    Ok((values, whitener))
}
