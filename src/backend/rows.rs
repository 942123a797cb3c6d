//! Copies between matrices and the padded rows that the fast backends keep.

use ndarray::{ArrayView2, ArrayViewMut2, aview_mut1};
use rayon::prelude::*;

use crate::dense::RowMajor;

const TASK_ROWS: usize = 512;

pub fn write_rows(matrix: ArrayView2<f32>, padded: &mut [f32], width: usize) {
    padded.par_chunks_exact_mut(width).enumerate().with_min_len(TASK_ROWS).for_each(|(at, row)| {
        let (cells, padding) = row.split_at_mut(matrix.ncols());
        aview_mut1(cells).assign(&matrix.row(at));
        padding.fill(0.0);
    });
}

/// `matrix` must be whole rows of a matrix in standard layout.
pub fn read_rows(padded: &[f32], mut matrix: ArrayViewMut2<f32>, width: usize, times: f32) {
    let rank = matrix.ncols();
    let rows = matrix.cells_mut().par_chunks_exact_mut(rank);
    rows.zip(padded.par_chunks_exact(width)).with_min_len(TASK_ROWS).for_each(|(row, padded)| {
        for (cell, stored) in row.iter_mut().zip(padded) {
            *cell = stored * times;
        }
    });
}
