//! A tensor whose entries are spread over several processes.
//!
//! Each holds all labels and totals, but only some entries. For a fit, each then gets a range of
//! every mode's rows, with a layout of just their entries. `ghosts.rs` has the rows that it trades.

use std::ops::Range;
use std::sync::Arc;

use super::{Batches, HeldRows, Layout, Problem, QUAD, Tensor};
use crate::pages::{Pages, Space};
use crate::{Group, Result};

/// The entries that all processes together send in one exchange.
const ROUND_ENTRIES: usize = 1 << 17;

/// One process's part of a tensor, for [`Fit::run_share`](crate::Fit::run_share).
#[derive(Debug)]
pub struct Share(pub(crate) Tensor);

/// Who has which rows.
#[derive(Debug)]
pub(crate) struct Owners {
    pub modes: Vec<HeldRows>,
    /// Of all processes' entries, however they are spread.
    pub checksum: u32,
}

/// Spreads tuples evenly, and repeated ones alike.
pub(crate) fn scatter(words: impl IntoIterator<Item = u32>) -> u32 {
    let mix =
        |hash: u64, word: u32| (hash.rotate_left(29) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (words.into_iter().fold(1, mix) >> 32) as u32
}

/// Has `pack` fill a part for each process and `unpack` take what arrives, until no process has more.
fn route(
    group: &(dyn Group + 'static),
    mut pack: impl FnMut(usize, &mut [Vec<u32>]) -> bool,
    mut unpack: impl FnMut(&[u32]) -> Result<()>,
) -> Result<()> {
    let mut parts = vec![Vec::new(); group.size()];
    loop {
        parts.iter_mut().for_each(Vec::clear);
        let has_more = pack((ROUND_ENTRIES / group.size()).max(1 << 14), &mut parts);
        unpack(&group.exchange(&parts).0)?;
        if !group.any(has_more) {
            return Ok(());
        }
    }
}

/// Brings the copies of each tuple to one process.
pub(super) fn gather_repeats(
    order: usize,
    collected: Vec<Batches>,
    group: &(dyn Group + 'static),
) -> Result<Batches> {
    let (mut batches, mut done) = (collected.into_iter().flat_map(|own| own.batches).collect::<Vec<_>>(), 0);
    let pack = |most: usize, parts: &mut [Vec<u32>]| {
        let Some(batch) = batches.last() else { return false };
        let entries = batch.indices.chunks_exact(order).zip(&batch.values[..batch.len]).skip(done).take(most);
        for (index, &value) in entries {
            let part =
                &mut parts[((u64::from(scatter(index.iter().copied())) * parts.len() as u64) >> 32) as usize];
            part.extend(index.iter().chain(&bytemuck::cast::<f64, [u32; 2]>(value)));
        }
        done += most;
        if done >= batch.len {
            (_, done) = (batches.pop(), 0);
        }
        true
    };
    let mut own = Batches::new(order, Space::Memory);
    let mut push =
        |entry: &[u32]| own.push(&entry[..order], bytemuck::cast([entry[order], entry[order + 1]]));
    route(group, pack, |words| words.chunks_exact(order + 2).try_for_each(&mut push))?;
    Ok(own)
}

impl Tensor {
    pub(crate) fn group(&self) -> Option<&Arc<dyn Group>> {
        self.group.as_ref()
    }

    pub(crate) fn owners(&self) -> Option<&Owners> {
        self.owners.as_deref()
    }

    /// These entries as one share of a tensor, whose totals all processes now work out together.
    pub(crate) fn among(mut self, group: Option<&Arc<dyn Group>>) -> Self {
        if let Some(group) = group {
            (self.summary, self.group) =
                (Arc::new(self.summary().clone().among(&**group).into()), Some(group.clone()));
        }
        self
    }

    /// A number summed over the shares.
    pub(crate) fn in_all(&self, own: f64) -> f64 {
        let mut sum = [own];
        self.group.iter().for_each(|group| group.sum(&mut sum));
        sum[0]
    }

    /// The entries of all shares.
    pub(crate) fn all_nonzeros(&self) -> u64 {
        self.summary().marginals[0].entries.iter().sum()
    }

    /// This process's part of a tensor that all of them have mapped.
    pub(crate) fn part_for(&self, group: &Arc<dyn Group>) -> Self {
        let [start, end] = [0, 1].map(|next| {
            (self.nonzeros() as u128 * (group.rank() + next) as u128 / group.size() as u128) as usize
        });
        let indices = self.indices.iter().map(|rows| rows.slice(start..end)).collect();
        Self {
            summary: self.summary.clone(),
            group: Some(group.clone()),
            ..Self::sorted(self.modes.clone(), indices, self.values.slice(start..end))
        }
    }

    /// Deals out the rows of a model of this rank, and sends each entry to its rows' owners.
    pub(crate) fn laid_out(mut self, rank: usize, keeps_entries: bool) -> Result<Self> {
        let Some(group) = self.group.clone() else { return Ok(self) };
        let problem = Problem::new(&self, &[]);
        let bounds: Vec<Vec<usize>> =
            (0..self.order()).map(|mode| deal(&problem, mode, group.size())).collect();
        let mut drafts = (0..self.order())
            .map(|mode| lay_out(&problem, mode, &bounds[mode], &*group))
            .collect::<Result<Vec<_>>>()?;
        let mut vectors: Vec<_> = drafts.iter_mut().map(|draft| &mut *draft.vectors).collect();
        // No backend pads a row to more than a multiple of 16 cells.
        let row_bytes = 4 * rank.next_multiple_of(16);
        let settle = |(mode, bounds)| HeldRows::settle(&*group, mode, bounds, &mut vectors, row_bytes);
        let modes = bounds.into_iter().enumerate().map(settle).collect();
        let freeze = |draft: Draft| {
            Ok(Layout {
                order: self.order(),
                starts: draft.starts.freeze()?,
                vectors: draft.vectors.freeze()?,
            })
        };
        let layouts = drafts.into_iter().map(freeze).collect::<Result<_>>()?;
        let hash = |(entry, &value): (usize, &f64)| {
            u64::from(scatter(self.indices.iter().map(|rows| rows[entry]).chain([(value as f32).to_bits()])))
        };
        let mut sum =
            [self.values.iter().enumerate().map(hash).fold(0, u64::wrapping_add) & u64::from(u32::MAX)];
        group.sum(&mut sum);
        let without_entries = Self::sorted(
            self.modes.clone(),
            self.indices.iter().map(|_| Pages::zeroed(0)?.freeze()).collect::<Result<_>>()?,
            Pages::zeroed(0)?.freeze()?,
        );
        let checksum = without_entries.checksum() ^ sum[0] as u32;
        if !keeps_entries {
            (self.indices, self.values) = (without_entries.indices, without_entries.values);
        }
        Ok(Self { layouts, owners: Some(Arc::new(Owners { modes, checksum })), ..self })
    }
}

fn quads(problem: &Problem, mode: usize) -> impl Iterator<Item = u64> {
    let entries = &problem.tensor.summary().marginals[mode].entries;
    problem.modes[mode].indices.iter().map(|&index| entries[index as usize].div_ceil(QUAD as u64))
}

/// Ranges of rows that are about the same work.
fn deal(problem: &Problem, mode: usize, shares: usize) -> Vec<usize> {
    /// What a row's own update costs, in quads.
    const ROW_COST: u64 = 3;
    let ends: Vec<u64> = quads(problem, mode)
        .scan(0, |end, quads| Some(std::mem::replace(end, *end + quads + ROW_COST) + (quads + ROW_COST) / 2))
        .collect();
    let total = quads(problem, mode).sum::<u64>() + ROW_COST * ends.len() as u64;
    let first_row =
        |share: usize| ends.partition_point(|&middle| middle < total / shares as u64 * share as u64);
    (0..shares).map(first_row).chain([ends.len()]).collect()
}

/// A layout whose indices still count the rows of whole modes.
struct Draft {
    starts: Pages<u64>,
    vectors: Pages<[u32; QUAD]>,
}

/// The entries of this process's own rows.
fn lay_out(problem: &Problem, mode: usize, bounds: &[usize], group: &(dyn Group + 'static)) -> Result<Draft> {
    let (tensor, order, own) =
        (problem.tensor, problem.order(), bounds[group.rank()]..bounds[group.rank() + 1]);
    let mut starts = Pages::<u64>::zeroed(own.len() + 1)?;
    for (row, quads) in quads(problem, mode).skip(own.start).take(own.len()).enumerate() {
        starts[row + 1] = starts[row] + quads;
    }
    let mut vectors = Pages::<[u32; QUAD]>::zeroed(starts[starts.len() - 1] as usize * order)?;
    let mut next: Vec<usize> = starts[..own.len()].iter().map(|&start| start as usize * QUAD).collect();

    // An entry travels as its row, then as a lane of a quad.
    let modes: Vec<_> = [mode]
        .into_iter()
        .chain((0..order).filter(|&other| other != mode))
        .map(|mode| (tensor.indices(mode), &problem.modes[mode]))
        .collect();
    let (mut entries, values): (Range<usize>, _) = (0..tensor.nonzeros(), tensor.values());
    let pack = |most: usize, parts: &mut [Vec<u32>]| {
        for entry in entries.by_ref().take(most) {
            let row = modes[0].1.row(modes[0].0[entry]) as usize;
            let words = modes.iter().map(|(indices, rows)| rows.row(indices[entry]));
            parts[bounds.partition_point(|&bound| bound <= row) - 1]
                .extend(words.chain([((values[entry] * problem.scale) as f32).to_bits()]));
        }
        !entries.is_empty()
    };
    route(group, pack, |words| {
        let vectors = &mut *vectors;
        for entry in words.chunks_exact(order + 1) {
            let position = &mut next[entry[0] as usize - own.start];
            vectors[*position / QUAD * order..]
                .iter_mut()
                .zip(&entry[1..])
                .for_each(|(vector, &word)| vector[*position % QUAD] = word);
            *position += 1;
        }
        Ok(())
    })?;
    Layout::close_rows(&mut vectors, order, next);
    Ok(Draft { starts, vectors })
}
