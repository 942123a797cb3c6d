//! One mode's sorted copy of the entries, which the CPU and the GPU both read.

use std::ops::Range;

use rayon::prelude::*;

use super::Problem;
use crate::Result;
use crate::pages::{Frozen, Pages, Space, parts_mut};

/// Entries are loaded four at a time.
pub(crate) const QUAD: usize = 4;

/// The entries of each row, in quads.
///
/// A quad is `order` vectors of four words: the entries' rows in each of the other modes, then
/// the bits of their `f32` values. A row's last quad is filled up with copies of its last entry
/// whose value is 0.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub order: usize,
    /// Each row's first quad, and last the number of quads.
    pub starts: Frozen<u64>,
    pub vectors: Frozen<[u32; QUAD]>,
}

impl Layout {
    pub fn build(problem: &Problem, mode: usize, space: &Space) -> Result<Self> {
        let (order, rows) = (problem.order(), &problem.modes[mode]);
        let entries = &problem.data.summary().marginals[mode].entries;
        let mut starts = space.zeroed::<u64>(rows.len() + 1)?;
        for (row, &index) in rows.indices.iter().enumerate() {
            starts[row + 1] = starts[row] + entries[index as usize].div_ceil(QUAD as u64);
        }
        let quads = starts[rows.len()];
        let mut vectors = space.zeroed(quads as usize * order)?;

        // Each thread scans every entry and writes only its own rows. That needs no shared
        // counters, and keeps each row's entries in the tensor's order.
        let may_be_on_disk = matches!(space, Space::Spill { .. });
        let least_parts = if may_be_on_disk { quads / MOST_QUADS_PER_DRAFT } else { 0 };
        let parts = (rayon::current_num_threads() as u64).max(least_parts);
        let cuts: Vec<usize> =
            (0..=parts).map(|part| starts.partition_point(|&start| start < quads * part / parts)).collect();
        let lengths = cuts.windows(2).map(|cut| (starts[cut[1]] - starts[cut[0]]) as usize * order);
        let parts = parts_mut(&mut vectors, lengths).into_par_iter().zip(cuts.par_windows(2));
        parts.filter(|(_, cut)| cut[0] < cut[1]).try_for_each(|(vectors, cut)| -> Result<()> {
            // Scattered writes to a file would send each page to the disk many times.
            let mut draft = may_be_on_disk.then(|| Pages::zeroed(vectors.len())).transpose()?;
            fill(problem, mode, cut[0]..cut[1], &starts, draft.as_deref_mut().unwrap_or(&mut *vectors));
            if let Some(draft) = draft {
                vectors.copy_from_slice(&draft);
            }
            Ok(())
        })?;
        Ok(Self { order, starts: starts.freeze()?, vectors: vectors.freeze()? })
    }

    /// Each row with its range of quads.
    pub fn rows(&self) -> impl Iterator<Item = (u32, Range<usize>)> {
        (0..).zip(self.starts.windows(2).map(|row| row[0] as usize..row[1] as usize))
    }

    /// Closes the last quad of each row, given the place after its last entry.
    pub fn close_rows(vectors: &mut [[u32; QUAD]], order: usize, ends: Vec<usize>) {
        for end in ends.into_iter().filter(|end| end % QUAD != 0) {
            Self::pad(&mut vectors[end / QUAD * order..][..order], end % QUAD);
        }
    }

    /// Closes a row's last quad, of which `filled` entries are real.
    pub fn pad(quad: &mut [[u32; QUAD]], filled: usize) {
        if let Some((_, others)) = quad.split_last_mut() {
            for rows in others {
                let last = rows[filled - 1];
                rows[filled..].fill(last);
            }
        }
    }
}

/// Bounds the memory that a thread needs for its part of a layout on disk.
const MOST_QUADS_PER_DRAFT: u64 = 1 << 22;

fn fill(problem: &Problem, mode: usize, rows: Range<usize>, starts: &[u64], vectors: &mut [[u32; QUAD]]) {
    const BLOCK: usize = 1024;
    let (tensor, order, own) = (problem.data.own(), problem.order(), &problem.modes[mode]);
    let others: Vec<_> = (0..order)
        .filter(|&other| other != mode)
        .map(|other| (tensor.indices(other), &problem.modes[other]))
        .collect();
    let (indices, values) = (tensor.indices(mode), tensor.values());
    let (low, high) = (own.indices[rows.start], own.indices[rows.end - 1]);
    let mut next: Vec<usize> =
        starts[rows.clone()].iter().map(|start| (start - starts[rows.start]) as usize * QUAD).collect();

    let mut picked = [0; BLOCK];
    for (block, block_indices) in indices.chunks(BLOCK).enumerate() {
        // Whether an entry is ours cannot be predicted, so pick them out without a branch.
        let mut count = 0;
        for (at, &index) in block_indices.iter().enumerate() {
            picked[count % BLOCK] = block * BLOCK + at;
            count += usize::from(index.wrapping_sub(low) <= high - low);
        }
        for &entry in &picked[..count] {
            let position = &mut next[own.row(indices[entry]) as usize - rows.start];
            let (quad, lane) = (&mut vectors[*position / QUAD * order..][..order], *position % QUAD);
            *position += 1;
            for (vector, (indices, rows)) in quad.iter_mut().zip(&others) {
                vector[lane] = rows.row(indices[entry]);
            }
            quad[order - 1][lane] = ((values[entry] * problem.scale) as f32).to_bits();
        }
    }
    Layout::close_rows(vectors, order, next);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::{Batches, Tensor, indexed_modes};

    #[test]
    fn sorting_and_laying_out_on_disk_gives_the_same_as_in_memory() {
        let folder = tempfile::tempdir().unwrap();
        let layout_in = |space: Space| {
            let mut batches = Batches::new(3, space.clone());
            for at in 0..50_000 {
                batches.push(&[at % 7, at % 101, at % 13], 1.0).unwrap();
            }
            let tensor = Tensor::assemble(indexed_modes(&[7, 101, 13]).unwrap(), vec![batches]).unwrap();
            Layout::build(&Problem::new(&tensor, &[]), 1, &space).unwrap().vectors.to_vec()
        };
        assert!(
            layout_in(Space::Spill { folder: folder.path().into(), reserve: u64::MAX })
                == layout_in(Space::Memory)
        );
        assert!(
            Space::Spill { folder: folder.path().join("missing"), reserve: u64::MAX }
                .zeroed::<u8>(1)
                .is_err()
        );
    }
}
