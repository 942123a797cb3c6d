//! Reductions over a problem's entries, which cover all processes as a [`Partition`](super::Partition)'s do.
//!
//! These see an entry as a solver does: by the problem's rows, with its value scaled. And they still
//! work once several processes have laid their entries out and freed the rest.

use std::ops::AddAssign;

use bytemuck::Pod;
use rayon::prelude::*;

use super::{Layout, Problem, QUAD, scatter};
use crate::limits::MAX_ORDER;

/// Entries that one task visits. Fixed, so that a sum does not depend on the thread count.
const TASK_ENTRIES: usize = 1 << 13;

/// Some of a problem's entries, each with the value of all those that it stands for.
pub(crate) struct Sample {
    order: usize,
    /// For each entry, its row in each mode and then the bits of its value.
    words: Vec<u32>,
}

impl Sample {
    pub fn len(&self) -> usize {
        self.words.len() / (self.order + 1)
    }

    pub fn rows(&self, entry: usize) -> &[u32] {
        &self.words[entry * (self.order + 1)..][..self.order]
    }

    pub fn value(&self, entry: usize) -> f32 {
        f32::from_bits(self.words[entry * (self.order + 1) + self.order])
    }
}

impl Problem {
    /// Visits this process's entries in runs, each with a state of its own, and gives the runs' results.
    fn visit_own<S, T: Send>(
        &self,
        begin: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &[u32], f64) + Sync,
        end: impl Fn(S) -> T + Sync,
    ) -> Vec<T> {
        let order = self.order();
        let Some(owners) = self.owners() else {
            let tensor = self.data.own();
            let indices: Vec<&[u32]> = (0..order).map(|mode| tensor.indices(mode)).collect();
            let task = |(task, values): (usize, &[f64])| {
                let (mut state, mut rows) = (begin(), [0; MAX_ORDER]);
                for (entry, value) in (task * TASK_ENTRIES..).zip(values) {
                    for mode in 0..order {
                        rows[mode] = self.modes[mode].row(indices[mode][entry]);
                    }
                    visit(&mut state, &rows[..order], value * self.scale);
                }
                end(state)
            };
            return tensor.values().par_chunks(TASK_ENTRIES).enumerate().map(task).collect();
        };
        // Each entry is in the first mode's layout of just one process.
        let Layout { starts, vectors, .. } = &owners.layouts[0];
        let task = |(task, quads): (usize, &[[u32; QUAD]])| {
            let (mut state, mut rows, first) = (begin(), [0; MAX_ORDER], (task * TASK_ENTRIES / QUAD) as u64);
            let mut own_row = starts.partition_point(|&start| start <= first) - 1;
            for (at, quad) in (first..).zip(quads.chunks_exact(order)) {
                while starts[own_row + 1] <= at {
                    own_row += 1;
                }
                rows[0] = owners.modes[0].rows[own_row];
                for lane in (0..QUAD).filter(|&lane| quad[order - 1][lane] != 0) {
                    for mode in 1..order {
                        rows[mode] = owners.modes[mode].rows[quad[mode - 1][lane] as usize];
                    }
                    visit(&mut state, &rows[..order], f32::from_bits(quad[order - 1][lane]).into());
                }
            }
            end(state)
        };
        vectors.par_chunks(TASK_ENTRIES / QUAD * order).enumerate().map(task).collect()
    }

    /// Σ terms(scratch, rows, value). Entries that follow each other share their scratch space.
    pub fn sums<S, T: Pod + AddAssign + Send, const N: usize>(
        &self,
        scratch: impl Fn() -> S + Sync,
        terms: impl Fn(&mut S, &[u32], f64) -> [T; N] + Sync,
    ) -> [T; N] {
        let add = |sums: &mut [T; N], terms: [T; N]| {
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum += term;
            }
        };
        let parts = self.visit_own(
            || (scratch(), [T::zeroed(); N]),
            |(scratch, sums), rows, value| add(sums, terms(scratch, rows, value)),
            |(_, sums)| sums,
        );
        let mut sums = [T::zeroed(); N];
        for part in parts {
            add(&mut sums, part);
        }
        self.data.processes().all_reduce(&mut sums);
        sums
    }

    /// Σ x² over each row of a mode.
    pub fn row_squares(&self, mode: usize) -> Vec<f64> {
        let Some(owners) = self.owners() else {
            let squares = self.data.row_sums(mode, |value| (value * self.scale).powi(2));
            return self.modes[mode].indices.iter().map(|&index| squares[index as usize]).collect();
        };
        let (layout, mut squares) = (&owners.layouts[mode], vec![0.0; self.modes[mode].len()]);
        for (own_row, quads) in layout.rows() {
            let values = quads.flat_map(|quad| layout.vectors[(quad + 1) * layout.order - 1]);
            squares[owners.modes[mode].rows[own_row as usize] as usize] =
                values.map(|bits| f64::from(f32::from_bits(bits)).powi(2)).sum();
        }
        self.data.processes().all_reduce(&mut squares);
        squares
    }

    /// About `size` entries of a tensor without negative values, or all if it has no more. Heavy ones are
    /// sure to be among them. The choice goes by a hash of the rows, so it is the same however the entries
    /// are spread.
    pub fn sample(&self, size: usize) -> Sample {
        let (order, least_chance) = (self.order(), size as f64 / self.data.nonzeros() as f64);
        let chance_per_value = size as f64 / self.total();
        let choose = |words: &mut Vec<u32>, rows: &[u32], value: f64| {
            let chance = (value * chance_per_value).max(least_chance).min(1.0);
            if f64::from(scatter(rows.iter().copied())) < chance * 2f64.powi(32) {
                words.extend(rows);
                words.push(((value / chance) as f32).to_bits());
            }
        };
        let own = self.visit_own(Vec::new, choose, |words| words).concat();
        let Some(group) = self.data.processes().group() else { return Sample { order, words: own } };
        let all = group.gather(&own).concat();
        let mut entries: Vec<&[u32]> = all.chunks_exact(order + 1).collect();
        entries.par_sort_unstable();
        Sample { order, words: entries.concat() }
    }
}
