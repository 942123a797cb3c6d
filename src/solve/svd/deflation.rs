//! The singular vectors that have been found and set aside, and the matrix without them.
//!
//! X·Xᵀ squares the range of the singular values, so in `f32` a large one drowns those that are some
//! hundred times smaller. Once it has been found, its direction is taken out of every product, and the
//! search begins again for the rest.

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate};
use rayon::prelude::*;

use crate::Result;
use crate::backend::Krylov;
use crate::dense::{RowMajor, add_product, cross, eigen, product, whitener};
use crate::tensor::Problem;

pub(super) struct Deflation<'a> {
    problem: &'a Problem,
    /// The mode along which X·Xᵀ acts.
    short: usize,
    /// Orthonormal columns along that mode.
    pub left: Array2<f64>,
    /// Xᵀ·left, in as many pieces as there have been searches.
    pub right: Vec<Array2<f32>>,
    /// The squared singular values.
    pub squares: Vec<f64>,
    /// Whether the host multiplies by X, in `f64`, and not the device.
    pub is_on_host: bool,
}

impl<'a> Deflation<'a> {
    pub fn new(problem: &'a Problem, short: usize) -> Self {
        let left = Array2::zeros((problem.modes[short].len(), 0));
        Self { problem, short, left, right: Vec::new(), squares: Vec::new(), is_on_host: false }
    }

    /// block ← P·X·Xᵀ·P·block, where P takes out the vectors that were found.
    pub fn apply(&self, vectors: &mut dyn Krylov) -> Result<()> {
        if self.squares.is_empty() {
            return vectors.apply();
        }
        if self.is_on_host {
            let block = self.apply_on_host(vectors.block()?.mapv(f64::from))?;
            return vectors.set_block(narrow(&block).view());
        }
        let found = narrow(&self.left);
        let project_out = |vectors: &mut dyn Krylov| {
            let mut block = vectors.block()?;
            remove_span(&mut block, &found);
            vectors.set_block(block.view())
        };
        project_out(vectors)?;
        vectors.apply()?;
        project_out(vectors)
    }

    fn apply_on_host(&self, columns: Array2<f64>) -> Result<Array2<f64>> {
        let right = self.multiply(1 - self.short, self.without_found(columns).view())?;
        Ok(self.without_found(self.multiply(self.short, right.view())?))
    }

    fn without_found(&self, mut columns: Array2<f64>) -> Array2<f64> {
        for _ in 0..2 {
            columns -= &product(self.left.view(), product(self.left.t(), columns.view()).view());
        }
        columns
    }

    /// Adds the singular vectors that some columns come close to. Where smaller ones are still to be found,
    /// these must be more exact than `f32`, which one more product makes them.
    pub fn add(&mut self, columns: &Array2<f32>, are_last: bool) -> Result<()> {
        if columns.ncols() == 0 {
            return Ok(());
        }
        let columns = columns.mapv(f64::from);
        let mut left = if are_last { self.without_found(columns) } else { self.apply_on_host(columns)? };
        let gram = |columns: &Array2<f64>| product(columns.t(), columns.view());
        left = product(left.view(), whitener(&gram(&left), f64::EPSILON)?.1.view());
        let right = self.multiply(1 - self.short, left.view())?;
        let (squares, rotation): (Array1<f64>, _) = eigen(gram(&right).view())?;
        let left = product(left.view(), rotation.view());
        self.left = concatenate![Axis(1), self.left, left];
        self.right.push(narrow(&product(right.view(), rotation.view())));
        self.squares.extend(squares);
        Ok(())
    }

    /// X or Xᵀ times some columns, whichever gives a row for each of this mode's.
    fn multiply(&self, mode: usize, columns: ArrayView2<f64>) -> Result<Array2<f64>> {
        /// The columns that one thread takes, which fill a cache line.
        const LANES: usize = 8;
        let (Problem { modes, scale, .. }, tensor) = (self.problem, self.problem.data.whole()?);
        let mut result = Array2::zeros((modes[mode].len(), columns.ncols()));
        let parts = result.axis_chunks_iter_mut(Axis(1), LANES).zip(columns.axis_chunks_iter(Axis(1), LANES));
        parts.collect::<Vec<_>>().into_par_iter().for_each(|(mut result, columns)| {
            let cell = |cell| columns.get(cell).map_or(0.0, |cell| cell * scale);
            let padded = Array2::from_shape_fn((columns.nrows(), LANES), cell);
            let (rows, mut sums) =
                (padded.cells().as_chunks::<LANES>().0, vec![[0.0; LANES]; result.nrows()]);
            for ((&to, &from), value) in
                tensor.indices(mode).iter().zip(tensor.indices(1 - mode)).zip(tensor.values())
            {
                let row = rows[modes[1 - mode].row(from) as usize];
                for (sum, cell) in sums[modes[mode].row(to) as usize].iter_mut().zip(row) {
                    *sum += value * cell;
                }
            }
            for ((row, lane), cell) in result.indexed_iter_mut() {
                *cell = sums[row][lane];
            }
        });
        Ok(result)
    }
}

/// Takes from some columns what lies in the span of orthonormal others.
pub(super) fn remove_span(columns: &mut Array2<f32>, others: &Array2<f32>) {
    // The second time takes out what rounding left of the first.
    for _ in 0..2 {
        let overlaps = narrow(&cross(others.view(), columns.view()));
        add_product(columns.view_mut(), others.view(), overlaps.view(), -1.0);
    }
}

pub(super) fn narrow(matrix: &Array2<f64>) -> Array2<f32> {
    Array2::from_shape_fn(matrix.dim(), |cell| matrix[cell] as f32)
}
