//! Row updates, each fused with the column sums or Gram matrix of its result.

use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::{matmul, triangular};
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::Array2;

use super::hals::Sweep;
use super::isa::{Isa, LINE};
use crate::backend::{LONGEST_STRIDE, TINY};
use crate::dense::RowMajor;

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
        for (left, right) in left.iter_mut().zip(right) {
            *left += right;
        }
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
        let Rows { factor, previous, sums } = rows;
        let momentum = self.momentum;
        match &self.update {
            Update::Kl { penalties, smoothing } => {
                let (before, after) = totals.split_at_mut(self.width);
                match penalties {
                    // The positive root of l2·b² + (1 + l1)·b = m.
                    Some((l1, l2)) => self.map_cells(factor, [sums], [l1, l2], |_, [m], [l1, l2]| {
                        2.0 * m / ((1.0 + l1) + ((1.0 + l1) * (1.0 + l1) + 4.0 * l2 * m).sqrt())
                    }),
                    None => factor.copy_from_slice(sums),
                }
                self.sum_columns(factor, before);
                if *smoothing == 0.0 && previous.is_empty() {
                    return after.copy_from_slice(before);
                }
                for cell in factor.iter_mut() {
                    *cell += smoothing;
                }
                extrapolate(factor, previous, |new, old| stride(new, old, momentum));
                return self.sum_columns(factor, after);
            }
            Update::Multiplicative { system, scale, l1 } => {
                scratch.resize(factor.len(), 0.0);
                self.multiply(scratch, factor, system);
                self.map_cells(factor, [sums, scratch], [scale, l1], |cell, [m, model], [scale, l1]| {
                    cell * scale / (model + l1).max(TINY) * m
                });
            }
            Update::Hals(sweep) => sweep.run(self.isa, factor, sums),
            Update::LeastSquares { inverse } => self.multiply(factor, sums, inverse),
            Update::Keep => {}
        }
        extrapolate(factor, previous, |new, old| (new + momentum * (new - old)).max(0.0));
        let (columns, gram) =
            (self.columns(factor), MatMut::from_column_major_slice_mut(totals, self.rank, self.rank));
        triangular::matmul(
            gram,
            TriangularLower,
            Accum::Replace,
            columns,
            Rectangular,
            columns.transpose(),
            Rectangular,
            1.0,
            Par::Seq,
        );
    }

    /// Maps each cell, given the same cell of other rows and its column's coefficients. Copying a
    /// line at a time shows the compiler that nothing overlaps.
    #[inline(always)]
    fn map_cells<const N: usize>(
        &self,
        rows: &mut [f32],
        others: [&[f32]; N],
        columns: [&[f32]; 2],
        map: impl Fn(f32, [f32; N], [f32; 2]) -> f32,
    ) {
        let line = |cells: &[f32], at: usize| cells.as_chunks::<LINE>().0[at];
        let columns_of_lines = (0..self.width / LINE).cycle();
        for ((at, cells), column) in
            rows.as_chunks_mut::<LINE>().0.iter_mut().enumerate().zip(columns_of_lines)
        {
            let (others, columns) =
                (others.map(|rows| line(rows, at)), columns.map(|cells| line(cells, column)));
            for lane in 0..LINE {
                cells[lane] = map(
                    cells[lane],
                    std::array::from_fn(|other| others[other][lane]),
                    [columns[0][lane], columns[1][lane]],
                );
            }
        }
    }

    #[inline(always)]
    fn sum_columns(&self, rows: &[f32], sums: &mut [f32]) {
        for (column, sums) in sums.as_chunks_mut::<LINE>().0.iter_mut().enumerate() {
            let mut sum = [0.0; LINE];
            for line in rows.as_chunks::<LINE>().0[column..].iter().step_by(self.width / LINE) {
                for lane in 0..LINE {
                    sum[lane] += line[lane];
                }
            }
            *sums = sum;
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
        let transposed = MatRef::from_column_major_slice(matrix.cells(), self.rank, self.rank);
        matmul(product, Accum::Replace, transposed, self.columns(rows), 1.0, Par::Seq);
    }
}

/// Moves each cell on from its previous value, which it then replaces. Without any, does nothing.
#[inline(always)]
fn extrapolate(cells: &mut [f32], previous: &mut [f32], onward: impl Fn(f32, f32) -> f32) {
    for (cell, previous) in cells.iter_mut().zip(previous) {
        *cell = onward(*cell, std::mem::replace(previous, *cell));
    }
}

/// Momentum for a cell that changes by factors. It stays positive.
#[inline(always)]
fn stride(new: f32, old: f32, momentum: f32) -> f32 {
    // new·(1 + β·change/least) or its inverse, with a single division.
    let least = new.min(old).max(TINY);
    let most = least + momentum * (new - old).abs().min(least * LONGEST_STRIDE);
    let (over, under) = if new > old { (most, least) } else { (least, most) };
    new * (over / under)
}
