//! Row updates, each fused with the column sums or Gram matrix of its result.

use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::{matmul, triangular};
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::Array2;

use super::hals::Sweep;
use super::isa::Isa;
use crate::backend::{LONGEST_STRIDE, TINY};

/// Rows that go through all steps together, while they are in the cache.
const BLOCK_ROWS: usize = 256;

/// A rule with its coefficients. Vectors are padded to the rows' width.
pub enum Update {
    /// The L1 and L2 penalties of each column, if there are any.
    Kl {
        penalties: Option<(Vec<f32>, Vec<f32>)>,
        smoothing: f32,
    },
    /// `system` is H with its rows times `scale`.
    Multiplicative {
        system: Array2<f32>,
        scale: Vec<f32>,
        l1: Vec<f32>,
    },
    Hals(Sweep),
    LeastSquares {
        inverse: Array2<f32>,
    },
    /// Leaves the rows as they are, for their Gram matrix.
    Keep,
}

/// The same range of rows in each array. `previous` is empty in a run without momentum.
pub struct Rows<'a> {
    pub factor: &'a mut [f32],
    pub previous: &'a mut [f32],
    pub sums: &'a [f32],
}

impl Rows<'_> {
    fn split_at(self, at: usize) -> (Self, Self) {
        let factor = self.factor.split_at_mut(at);
        let previous = self.previous.split_at_mut(at.min(self.previous.len()));
        let sums = self.sums.split_at(at.min(self.sums.len()));
        (
            Self { factor: factor.0, previous: previous.0, sums: sums.0 },
            Self { factor: factor.1, previous: previous.1, sums: sums.1 },
        )
    }
}

pub struct DenseStep<I> {
    pub isa: I,
    pub rank: usize,
    pub width: usize,
    pub update: Update,
    pub momentum: f32,
}

impl<I: Isa> DenseStep<I> {
    /// Updates the rows. Under KL it gives their column sums before and after smoothing and
    /// momentum, as two padded rows. Otherwise it gives the upper half of their Gram matrix.
    pub fn run(&self, rows: Rows) -> Vec<f64> {
        let task_rows = (rows.factor.len() / self.width / 128).max(2 * BLOCK_ROWS);
        self.split(rows, task_rows)
    }

    /// The tree of sums depends on the number of rows alone, not on the threads.
    fn split(&self, rows: Rows, task_rows: usize) -> Vec<f64> {
        let count = rows.factor.len() / self.width;
        if count <= task_rows {
            return self.isa.run(
                #[inline(always)]
                || self.task(rows),
            );
        }
        let (left, right) = rows.split_at((count / 2).next_multiple_of(BLOCK_ROWS) * self.width);
        let (mut left, right) = rayon::join(|| self.split(left, task_rows), || self.split(right, task_rows));
        left.iter_mut().zip(right).for_each(|(left, right)| *left += right);
        left
    }

    #[inline(always)]
    fn task(&self, mut rows: Rows) -> Vec<f64> {
        let len =
            if matches!(self.update, Update::Kl { .. }) { 2 * self.width } else { self.rank * self.rank };
        let (mut totals, mut block_totals, mut scratch) = (vec![0.0; len], vec![0.0; len], Vec::new());
        while !rows.factor.is_empty() {
            let (cells, block) = (rows.factor.len().min(BLOCK_ROWS * self.width), rows);
            let (block, rest) = block.split_at(cells);
            rows = rest;
            self.block(block, &mut block_totals, &mut scratch);
            for (total, &part) in totals.iter_mut().zip(&block_totals) {
                *total += f64::from(part);
            }
        }
        totals
    }

    #[inline(always)]
    fn block(&self, rows: Rows, totals: &mut [f32], scratch: &mut Vec<f32>) {
        let mut least = 0.0;
        match &self.update {
            Update::Kl { penalties, smoothing } => {
                return self.kl(rows, penalties.as_ref(), *smoothing, totals);
            }
            Update::Multiplicative { system, scale, l1 } => {
                scratch.resize(rows.factor.len(), 0.0);
                self.multiply(scratch, rows.factor, system);
                let inputs = rows.sums.chunks_exact(self.width).zip(scratch.chunks_exact(self.width));
                for (row, (sums, model)) in rows.factor.chunks_exact_mut(self.width).zip(inputs) {
                    for r in 0..self.width {
                        row[r] = row[r] * scale[..self.width][r] / (model[r] + l1[..self.width][r]).max(TINY)
                            * sums[r];
                    }
                }
            }
            Update::Hals(sweep) => sweep.run(self.isa, rows.factor, rows.sums),
            Update::LeastSquares { inverse } => {
                self.multiply(rows.factor, rows.sums, inverse);
                least = f32::MIN;
            }
            Update::Keep => {}
        }
        for (cell, previous) in rows.factor.iter_mut().zip(rows.previous) {
            let old = std::mem::replace(previous, *cell);
            *cell = (*cell + self.momentum * (*cell - old)).max(least);
        }
        let (factor, gram) =
            (self.columns(rows.factor), MatMut::from_column_major_slice_mut(totals, self.rank, self.rank));
        triangular::matmul(
            gram,
            TriangularLower,
            Accum::Replace,
            factor,
            Rectangular,
            factor.transpose(),
            Rectangular,
            1.0,
            Par::Seq,
        );
    }

    #[inline(always)]
    fn kl(&self, rows: Rows, penalties: Option<&(Vec<f32>, Vec<f32>)>, smoothing: f32, totals: &mut [f32]) {
        let width = self.width;
        totals.fill(0.0);
        let (weights, norms) = totals.split_at_mut(width);
        let mut previous = rows.previous.chunks_exact_mut(width);
        for (row, sums) in rows.factor.chunks_exact_mut(width).zip(rows.sums.chunks_exact(width)) {
            let penalized = penalties.map(|(l1, l2)| (&l1[..width], &l2[..width]));
            for r in 0..width {
                let refitted = match penalized {
                    Some((l1, l2)) => {
                        2.0 * sums[r]
                            / ((1.0 + l1[r]) + ((1.0 + l1[r]) * (1.0 + l1[r]) + 4.0 * l2[r] * sums[r]).sqrt())
                    }
                    None => sums[r],
                };
                weights[r] += refitted;
                row[r] = refitted + smoothing;
            }
            for (cell, previous) in row.iter_mut().zip(previous.next().unwrap_or_default()) {
                let (new, old) = (*cell, std::mem::replace(previous, *cell));
                let stride =
                    1.0 + self.momentum * ((new - old).abs() / new.min(old).max(TINY)).min(LONGEST_STRIDE);
                *cell = if new > old { new * stride } else { new / stride };
            }
            for (norm, cell) in norms.iter_mut().zip(row) {
                *norm += *cell;
            }
        }
    }

    /// Rows as the columns of a matrix, without their padding.
    fn columns<'a>(&self, rows: &'a [f32]) -> MatRef<'a, f32> {
        MatRef::from_column_major_slice_with_stride(rows, self.rank, rows.len() / self.width, self.width)
    }

    /// product ← rows·matrix.
    fn multiply(&self, product: &mut [f32], rows: &[f32], matrix: &Array2<f32>) {
        let product = MatMut::from_column_major_slice_with_stride_mut(
            product,
            self.rank,
            rows.len() / self.width,
            self.width,
        );
        let matrix = matrix.as_standard_layout();
        let transposed =
            MatRef::from_column_major_slice(matrix.as_slice().unwrap_or_default(), self.rank, self.rank);
        matmul(product, Accum::Replace, transposed, self.columns(rows), 1.0, Par::Seq);
    }
}
