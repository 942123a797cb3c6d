//! The two ways in which a factor's columns are scaled to 1.

use ndarray::Array2;
use rayon::prelude::*;

use crate::dense::RowMajor;

/// Fixed, so that sums do not depend on the thread count.
const TASK_ROWS: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Norm {
    Sum,
    Length,
}

impl Norm {
    /// Each column's norm, summed in `f64`.
    pub fn of_columns(self, factor: &Array2<f32>) -> Vec<f64> {
        let (rank, factor) = (factor.ncols(), factor.as_standard_layout());
        let task = |rows: &[f32]| {
            let mut sums = vec![0.0; rank];
            for row in rows.chunks_exact(rank) {
                for (sum, cell) in sums.iter_mut().zip(row.iter().copied().map(f64::from)) {
                    *sum += match self {
                        Self::Sum => cell,
                        Self::Length => cell * cell,
                    };
                }
            }
            sums
        };
        let parts: Vec<Vec<f64>> = factor.cells().par_chunks(TASK_ROWS * rank).map(task).collect();
        let sums = (0..rank).map(|r| parts.iter().map(|part| part[r]).sum::<f64>());
        sums.map(|sum| self.of_total(sum)).collect()
    }

    /// Scales each column to 1 and gives its old norm. A zero column becomes a flat one.
    pub fn normalize(self, factor: &mut Array2<f32>) -> Vec<f64> {
        let (norms, flat) = (self.of_columns(factor), self.flat_cell(factor.nrows()));
        let steps: Vec<(f32, f32)> = norms
            .iter()
            .map(|&norm| if norm > 1e-30 { ((1.0 / norm) as f32, 0.0) } else { (0.0, flat) })
            .collect();
        factor.cells_mut().par_chunks_exact_mut(norms.len()).with_min_len(TASK_ROWS).for_each(|row| {
            for (cell, (times, plus)) in row.iter_mut().zip(&steps) {
                *cell = *cell * times + plus;
            }
        });
        norms
    }

    /// Each cell of a flat unit column.
    pub fn flat_cell(self, rows: usize) -> f32 {
        match self {
            Self::Sum => 1.0 / rows as f32,
            Self::Length => 1.0 / (rows as f32).sqrt(),
        }
    }

    fn of_total(self, total: f64) -> f64 {
        match self {
            Self::Sum => total,
            Self::Length => total.sqrt(),
        }
    }
}
