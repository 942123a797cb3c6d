//! Counts tuples in sorted runs, which go to disk once they pass a budget.

use std::ops::{BitOr, Shl, Shr};
use std::path::Path;

use bytemuck::Pod;
use rayon::prelude::*;

use crate::Result;
use crate::pages::{Frozen, Space, Spool};
use crate::tensor::{Mode, Tensor};

/// A tuple's rows side by side, the first mode's highest. Counts have the same type.
pub(super) trait Key:
    Pod
    + Ord
    + Send
    + Sync
    + From<u64>
    + Into<u128>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
    + BitOr<Output = Self>
    + std::ops::AddAssign
{
}

impl Key for u64 {}
impl Key for u128 {}

/// A key and its count.
type Entry<K> = [K; 2];

/// The most keys that are sorted at a time.
const MOST_UNSORTED: usize = 1 << 21;
/// About how many entries of several runs are merged at a time.
const MERGE_ENTRIES: usize = 1 << 15;

/// The bits that each mode takes in a key.
pub(super) fn key_bits(modes: &[Mode]) -> Vec<u32> {
    modes.iter().map(|mode| mode.len().max(2).next_power_of_two().ilog2()).collect()
}

/// One thread's counts for one tensor.
pub(super) struct Tally<'a, K> {
    bits: Vec<u32>,
    folder: &'a Path,
    /// The most entries to hold in memory. A merge needs as much again.
    most_held: usize,
    unsorted: Vec<K>,
    held: Vec<Frozen<Entry<K>>>,
    spilled: Vec<Frozen<Entry<K>>>,
}

impl<'a, K: Key> Tally<'a, K> {
    pub fn new(modes: &[Mode], bytes: u64, folder: &'a Path) -> Self {
        let most_held = (bytes as usize / 3 / size_of::<Entry<K>>()).max(MERGE_ENTRIES);
        Self {
            bits: key_bits(modes),
            folder,
            most_held,
            unsorted: Vec::new(),
            held: Vec::new(),
            spilled: Vec::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, rows: &[u32]) -> Result<()> {
        let join = |key: K, (&row, &bits): (&u32, &u32)| key << bits | K::from(row.into());
        self.unsorted.push(rows.iter().zip(&self.bits).fold(K::zeroed(), join));
        if self.unsorted.len() < MOST_UNSORTED.min(self.most_held) { Ok(()) } else { self.settle() }
    }

    /// Makes a run of the unsorted keys.
    pub fn sort(&mut self) -> Result<()> {
        self.unsorted.sort_unstable();
        let mut run = Spool::new(self.unsorted.len(), self.folder)?;
        for same in self.unsorted.chunk_by(K::eq) {
            run.extend(&[[same[0], K::from(same.len() as u64)]])?;
        }
        self.unsorted.clear();
        self.held.push(run.finish()?);
        Ok(())
    }

    /// Merging whenever the later runs have outgrown the first keeps memory in step with the
    /// distinct tuples, at a cost that is a constant fraction of the work.
    #[cold]
    fn settle(&mut self) -> Result<()> {
        self.sort()?;
        let len: usize = self.held.iter().map(|run| run.len()).sum();
        if len > self.most_held {
            self.spilled.push(merged(&std::mem::take(&mut self.held), 0.0, 0, self.folder)?);
        } else if len > 3 * self.held[0].len().max(MOST_UNSORTED) {
            self.held = vec![merged(&self.held, 0.0, len, self.folder)?];
        }
        Ok(())
    }
}

/// One run of the entries whose summed count is at least `least`.
fn merged<K: Key>(
    runs: &[Frozen<Entry<K>>],
    least: f64,
    most_held: usize,
    folder: &Path,
) -> Result<Frozen<Entry<K>>> {
    let step = (MERGE_ENTRIES / runs.len().max(1)).max(64);
    let mut samples: Vec<K> =
        runs.iter().flat_map(|run| run.iter().step_by(step)).map(|entry| entry[0]).collect();
    samples.sort_unstable();
    let bounds: Vec<K> = samples.into_iter().step_by(runs.len().max(1)).collect();
    let part = |at: usize| {
        let start = |run: &[Entry<K>], at: usize| {
            bounds.get(at).map_or(run.len(), |bound| run.partition_point(|entry| entry[0] < *bound))
        };
        let mut entries =
            runs.iter().map(|run| &run[start(run, at)..start(run, at + 1)]).collect::<Vec<_>>().concat();
        // The stable sort finds the runs and merges them.
        entries.sort_by_key(|entry| entry[0]);
        entries.dedup_by(|entry, kept| {
            let is_repeat = entry[0] == kept[0];
            if is_repeat {
                kept[1] += entry[1];
            }
            is_repeat
        });
        entries.retain(|entry| entry[1].into() as u64 as f64 >= least);
        entries
    };
    let mut run = Spool::new(most_held.min(runs.iter().map(|run| run.len()).sum()), folder)?;
    for parts in (0..bounds.len()).collect::<Vec<_>>().chunks(8 * rayon::current_num_threads()) {
        let parts: Vec<Vec<Entry<K>>> = parts.par_iter().map(|&at| part(at)).collect();
        for entries in &parts {
            run.extend(entries)?;
        }
    }
    run.finish()
}

/// The sum of the threads' sorted tallies, without the labels that have no entry. `None` if none has.
pub(super) fn tensor<K: Key>(
    tallies: Vec<Tally<K>>,
    modes: &[Mode],
    least: f64,
    folder: &Path,
) -> Result<Option<Tensor>> {
    let most_held = tallies.iter().map(|tally| tally.most_held).sum();
    let runs: Vec<_> =
        tallies.into_iter().flat_map(|tally| tally.held.into_iter().chain(tally.spilled)).collect();
    let entries = merged(&runs, least, most_held, folder)?;
    drop(runs);
    if entries.is_empty() {
        return Ok(None);
    }
    let (bits, space) = (key_bits(modes), Space::spilling_to(folder));
    let rows_of = |(at, mode): (usize, &Mode)| {
        let (shift, mask) = (bits[at + 1..].iter().sum(), (1 << bits[at]) - 1);
        let (mut rows, mut is_used) = (space.zeroed::<u32>(entries.len())?, vec![false; mode.len()]);
        for (row, entry) in rows.iter_mut().zip(&*entries) {
            *row = (entry[0] >> shift).into() as u32 & mask;
            is_used[*row as usize] = true;
        }
        let (mode, new_rows) = mode.retaining(&is_used);
        if mode.len() < new_rows.len() {
            for row in rows.iter_mut() {
                *row = new_rows[*row as usize];
            }
        }
        Ok((mode, rows.freeze()?))
    };
    let mut values = space.zeroed::<f64>(entries.len())?;
    values
        .par_iter_mut()
        .zip(&*entries)
        .with_min_len(MERGE_ENTRIES)
        .for_each(|(value, entry)| *value = entry[1].into() as u64 as f64);
    let (modes, indices) = modes.par_iter().enumerate().map(rows_of).collect::<Result<_>>()?;
    Ok(Some(Tensor::sorted(modes, indices, values.freeze()?)))
}
