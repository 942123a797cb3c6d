//! The sparse Kronecker contraction of a Tucker model, a few rows of the unfolding at a time.

use std::ops::Range;

use faer::Accum;
use ndarray::{Array2, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, s};

use crate::backend::Contraction;
use crate::dense::{RowMajor, multiply};
use crate::tensor::{Layout, QUAD};

/// About how many cells of the unfolding, or of gathered rows, a task holds at a time.
const BLOCK_CELLS: usize = 1 << 16;
/// Each task has a sum as large as the core, so there are few.
const MOST_TASKS: usize = 64;

pub struct Kronecker<'a> {
    pub layout: &'a Layout,
    /// The other modes' padded rows, each with its number of columns.
    pub factors: Vec<(&'a [f32], usize)>,
    pub width: usize,
    /// Undoes the headroom of one factor.
    pub to_unit: f32,
    pub projection: ArrayView2<'a, f32>,
}

impl Kronecker<'_> {
    pub fn run(&self) -> Contraction {
        let len = self.layout.starts.len() - 1;
        let mut rows = Array2::zeros((len, self.projection.ncols()));
        let task_cost = (self.cost(len) / MOST_TASKS).max((1 << 22) / self.projection.nrows());
        let core = self.split(0..len, rows.view_mut(), task_cost);
        Contraction { rows, core }
    }

    /// The work for the rows before this one, in passes over a row of the unfolding.
    fn cost(&self, row: usize) -> usize {
        self.layout.starts[row] as usize * QUAD + row * 2 * self.projection.ncols()
    }

    /// The tree of sums depends on the data alone, not on the threads.
    fn split(&self, rows: Range<usize>, output: ArrayViewMut2<f32>, task_cost: usize) -> Array2<f32> {
        let (before, after) = (self.cost(rows.start), self.cost(rows.end));
        if rows.len() == 1 || after - before <= task_cost {
            return self.task(rows.start, output);
        }
        let middle = (rows.start + 1..rows.end).find(|&row| self.cost(row) >= before.midpoint(after));
        let middle = middle.unwrap_or(rows.end - 1);
        let (left, right) = output.split_at(Axis(0), middle - rows.start);
        let (left, right) = rayon::join(
            || self.split(rows.start..middle, left, task_cost),
            || self.split(middle..rows.end, right, task_cost),
        );
        left + right
    }

    fn task(&self, first_row: usize, mut output: ArrayViewMut2<f32>) -> Array2<f32> {
        let (cells, rank) = self.projection.dim();
        let last = self.factors[self.factors.len() - 1].1;
        let block_rows = (BLOCK_CELLS / cells).clamp(64.min((BLOCK_CELLS << 6) / cells).max(1), 512);
        let entries = (BLOCK_CELLS / (cells / last + last)).clamp(QUAD, 512) / QUAD * QUAD;
        let mut gathered = [Array2::zeros((entries, cells / last)), Array2::zeros((entries, last))];
        let (mut unfolding, mut core) = (Array2::zeros((block_rows, cells)), Array2::zeros((rank, cells)));
        for (mut rows, first) in
            output.axis_chunks_iter_mut(Axis(0), block_rows).zip((first_row..).step_by(block_rows))
        {
            let mut unfolding = unfolding.slice_mut(s![..rows.nrows(), ..]);
            (first..)
                .zip(unfolding.rows_mut())
                .for_each(|(row, cells)| self.unfold(row, cells, &mut gathered));
            multiply(rows.view_mut(), Accum::Replace, unfolding.view(), self.projection, 1.0);
            multiply(core.view_mut(), Accum::Add, rows.t(), unfolding.view(), 1.0);
        }
        core
    }

    /// Σ x·b⊗…⊗c over a row's entries, as the product of two matrices with a row for each entry:
    /// x·b⊗… in one, and c in the other.
    fn unfold(&self, row: usize, cells: ArrayViewMut1<f32>, [left, right]: &mut [Array2<f32>; 2]) {
        let (Layout { order, starts, vectors }, widths) = (self.layout, (left.ncols(), right.ncols()));
        let Ok(mut cells) = cells.into_shape_with_order(widths) else { return };
        let gather = |other: usize, row: u32| {
            &self.factors[other].0[row as usize * self.width..][..self.factors[other].1]
        };
        let quads = &vectors[starts[row] as usize * order..starts[row + 1] as usize * order];
        if quads.is_empty() {
            cells.fill(0.0);
        }
        for (at, quads) in quads.chunks(left.nrows() / QUAD * order).enumerate() {
            let entries = quads.chunks_exact(*order).flat_map(|quad| (0..QUAD).map(move |lane| (quad, lane)));
            let lefts = left.cells_mut().chunks_exact_mut(widths.0);
            let rights = right.cells_mut().chunks_exact_mut(widths.1);
            let mut count = 0;
            for ((quad, lane), (left, right)) in
                entries.filter(|(quad, lane)| quad[order - 1][*lane] != 0).zip(lefts.zip(rights))
            {
                right.copy_from_slice(gather(order - 2, quad[order - 2][lane]));
                left[0] = f32::from_bits(quad[order - 1][lane]) * self.to_unit;
                let mut len = 1;
                for (other, rows) in quad[..order - 2].iter().enumerate() {
                    let row = gather(other, rows[lane]);
                    for from in (0..len).rev() {
                        let times = left[from] * self.to_unit;
                        left[from * row.len()..]
                            .iter_mut()
                            .zip(row)
                            .for_each(|(to, cell)| *to = times * cell);
                    }
                    len *= row.len();
                }
                count += 1;
            }
            let accum = if at == 0 { Accum::Replace } else { Accum::Add };
            multiply(
                cells.view_mut(),
                accum,
                left.slice(s![..count, ..]).t(),
                right.slice(s![..count, ..]),
                1.0,
            );
        }
    }
}
