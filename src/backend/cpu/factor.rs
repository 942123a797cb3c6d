//! One mode's factor in memory.

use half::f16;
use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use super::isa::{Isa, ln_shifted};
use crate::Result;
use crate::backend::Setup;
use crate::pages::Pages;

/// Cells that one task of a simple pass over a factor takes, at the least.
const TASK_CELLS: usize = 1 << 15;

pub struct Factor {
    /// Padded rows, times 2^headroom. Between an update and its normalization, the new rows.
    pub cells: Pages<f32>,
    /// Empty in full precision.
    pub mirror: Pages<f16>,
    /// For the rows that this process refits. Empty without momentum.
    pub previous: Pages<f32>,
    width: usize,
}

impl Factor {
    pub fn new(rows: usize, width: usize, mirrored: bool, previous_rows: usize) -> Result<Self> {
        let (cells, previous) = (Pages::zeroed(rows * width)?, Pages::zeroed(previous_rows * width)?);
        Ok(Self { cells, mirror: Pages::zeroed(if mirrored { rows * width } else { 0 })?, previous, width })
    }

    fn task_cells(&self) -> usize {
        TASK_CELLS.next_multiple_of(self.width)
    }

    /// cell ← max(cell·times, floor) by column, and brings the mirror up to date.
    pub fn scale(&mut self, isa: impl Isa, times: &[f32], floors: &[f32]) {
        let (width, task_cells) = (self.width, self.task_cells());
        let mut mirrors = self.mirror.chunks_mut(task_cells);
        let tasks: Vec<_> = self.cells.chunks_mut(task_cells).map(|cells| (cells, mirrors.next())).collect();
        tasks.into_par_iter().for_each(|(cells, mirror)| {
            isa.run(
                #[inline(always)]
                || {
                    for row in cells.chunks_exact_mut(width) {
                        for ((cell, times), &floor) in row.iter_mut().zip(times).zip(floors) {
                            *cell = (*cell * times).max(floor);
                        }
                    }
                },
            );
            if let Some(mirror) = mirror {
                mirror.convert_from_f32_slice(cells);
            }
        });
    }

    /// Σ term(cell, the same cell of `other`) for each column, over as many rows as `other` has.
    pub fn column_sums(
        &self,
        isa: impl Isa,
        other: &[f32],
        term: impl Fn(f32, f32) -> f32 + Sync,
    ) -> Vec<f64> {
        let tasks = self.cells.par_chunks(self.task_cells()).zip(other.par_chunks(self.task_cells()));
        let task = |(cells, other): (&[f32], &[f32])| {
            let mut sums = vec![0.0; self.width];
            isa.run(
                #[inline(always)]
                || {
                    for (row, other) in cells.chunks_exact(self.width).zip(other.chunks_exact(self.width)) {
                        for ((sum, &cell), &other) in sums.iter_mut().zip(row).zip(other) {
                            *sum += f64::from(term(cell, other));
                        }
                    }
                },
            );
            sums
        };
        let parts: Vec<Vec<f64>> = tasks.map(task).collect();
        (0..self.width).map(|r| parts.iter().map(|part| part[r]).sum()).collect()
    }

    /// The part of [`crate::backend::Measure::penalty`] for this factor's first cells.
    pub fn penalty(
        &self,
        isa: impl Isa,
        setup: &Setup,
        mode: usize,
        cells: usize,
        scales: &[f64],
        headroom: i32,
    ) -> f64 {
        let unit = 2f64.powi(headroom);
        let weighted = |sums: Vec<f64>, power| -> f64 {
            sums.iter().zip(scales).map(|(sum, scale)| sum * (scale / unit).powi(power)).sum()
        };
        let ((l1, l2), cells, mut penalty) = (setup.penalties(mode), &self.cells[..cells], 0.0);
        if l1 > 0.0 {
            penalty += f64::from(l1) * weighted(self.column_sums(isa, cells, |cell, _| cell.abs()), 1);
        }
        if l2 > 0.0 {
            penalty += 0.5 * f64::from(l2) * weighted(self.column_sums(isa, cells, |a, b| a * b), 2);
        }
        if setup.smoothing > 0.0 {
            let logarithms = self.column_sums(
                isa,
                cells,
                #[inline(always)]
                move |cell, _| ln_shifted(cell.max(f32::MIN_POSITIVE), -headroom),
            );
            penalty -= f64::from(setup.smoothing) * weighted(logarithms, 0);
        }
        penalty
    }
}
