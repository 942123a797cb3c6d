//! Deals a problem's rows out to the processes of a group.
//!
//! Each gets a range of every mode's rows, with a layout of just their entries. `ghosts.rs` has the
//! rows that it trades with the others.

use std::ops::Range;

use super::route::{route, scatter};
use super::{HeldRows, Layout, Problem, QUAD, Tensor};
use crate::pages::Pages;
use crate::{Group, Result};

/// Who has which rows.
#[derive(Debug)]
pub(crate) struct Owners {
    pub modes: Vec<HeldRows>,
    /// By mode, the entries of this process's own rows.
    pub(super) layouts: Vec<Layout>,
    /// Of all processes' entries, however they are spread.
    pub(super) checksum: u32,
}

impl Owners {
    /// Deals out the rows of a model of this rank, and sends each entry to its rows' owners.
    pub(super) fn new(problem: &Problem, rank: usize, group: &(dyn Group + 'static)) -> Result<Self> {
        let order = problem.order();
        let bounds: Vec<Vec<usize>> = (0..order).map(|mode| deal(problem, mode, group.size())).collect();
        let mut drafts = (0..order)
            .map(|mode| lay_out(problem, mode, &bounds[mode], group))
            .collect::<Result<Vec<_>>>()?;
        let mut vectors: Vec<_> = drafts.iter_mut().map(|draft| &mut *draft.vectors).collect();
        // No backend pads a row to more than a multiple of 16 cells.
        let row_bytes = 4 * rank.next_multiple_of(16);
        let settle = |(mode, bounds)| HeldRows::settle(group, mode, bounds, &mut vectors, row_bytes);
        let modes = bounds.into_iter().enumerate().map(settle).collect();
        let freeze = |draft: Draft| {
            Ok(Layout { order, starts: draft.starts.freeze()?, vectors: draft.vectors.freeze()? })
        };
        let layouts = drafts.into_iter().map(freeze).collect::<Result<_>>()?;
        Ok(Self { modes, layouts, checksum: checksum(problem.data.own(), group)? })
    }
}

/// A sum of the entries' hashes does not depend on which process holds which.
fn checksum(own: &Tensor, group: &(dyn Group + 'static)) -> Result<u32> {
    let hash = |(entry, &value): (usize, &f64)| {
        scatter(own.indices.iter().map(|rows| rows[entry]).chain([(value as f32).to_bits()]))
    };
    let mut sum = [u64::from(own.values.iter().enumerate().map(hash).fold(0, u32::wrapping_add))];
    group.all_reduce(&mut sum);
    Ok(Tensor::empty(own.modes.clone())?.checksum() ^ sum[0] as u32)
}

fn quads(problem: &Problem, mode: usize) -> impl Iterator<Item = u64> {
    let entries = &problem.data.summary().marginals[mode].entries;
    problem.modes[mode].indices.iter().map(|&index| entries[index as usize].div_ceil(QUAD as u64))
}

/// Ranges of rows that are about the same work.
fn deal(problem: &Problem, mode: usize, processes: usize) -> Vec<usize> {
    /// What a row's own update costs, in quads.
    const ROW_COST: u64 = 3;
    let (mut middles, mut total) = (Vec::new(), 0);
    for quads in quads(problem, mode) {
        middles.push(total + (quads + ROW_COST) / 2);
        total += quads + ROW_COST;
    }
    let first_row = |process: usize| {
        middles.partition_point(|&middle| middle < total / processes as u64 * process as u64)
    };
    (0..processes).map(first_row).chain([middles.len()]).collect()
}

/// A layout whose indices still count the rows of whole modes.
struct Draft {
    starts: Pages<u64>,
    vectors: Pages<[u32; QUAD]>,
}

/// The entries of this process's own rows.
fn lay_out(problem: &Problem, mode: usize, bounds: &[usize], group: &(dyn Group + 'static)) -> Result<Draft> {
    let (tensor, order, own) =
        (problem.data.own(), problem.order(), bounds[group.rank()]..bounds[group.rank() + 1]);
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
            for (vector, &word) in vectors[*position / QUAD * order..].iter_mut().zip(&entry[1..]) {
                vector[*position % QUAD] = word;
            }
            *position += 1;
        }
        Ok(())
    })?;
    Layout::close_rows(&mut vectors, order, next);
    Ok(Draft { starts, vectors })
}
