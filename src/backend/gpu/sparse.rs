//! The sparse pass, over any range of a mode's rows.

use std::ops::Range;

use super::Gpu;
use super::entries::{Gather, ShardedTile};
use super::kernels::{Kernel, Params, Term};
use super::matrix::{BlockedMatrix, View, cut};
use super::memory::Region;
use super::recorder::Recorder;
use crate::Result;
use crate::backend::Pass;
use crate::tensor::{QUAD, Segment};

/// What a gather costs however short its row is.
const LEAST_GATHER_BYTES: u64 = 64;

/// The places of the items whose rows lie in a range. The items must be sorted by row.
fn places_of<T>(items: &[T], rows: &Range<u32>, row_of: impl Fn(&T) -> u32) -> Range<usize> {
    items.partition_point(|item| row_of(item) < rows.start)
        ..items.partition_point(|item| row_of(item) < rows.end)
}

/// How many of the first segments have no more than `most` quads in all, but at least one.
fn segments_within(segments: &[Segment], most: u64) -> usize {
    segments.partition_point(|segment| (segment.end() - segments[0].first) as u64 <= most).max(1)
}

impl Gpu {
    /// Leaves the sums of some rows in the same rows of `sums`.
    pub(super) fn pass_rows(
        &mut self,
        mode: usize,
        rows: Range<usize>,
        gather: Gather,
        sums: &BlockedMatrix,
    ) -> Result<()> {
        for rows in cut(rows, &[self.model.factors.storage.block_rows]) {
            if self.entries.adds_to_sums() {
                self.recorder.clear(&sums.rows(&rows));
            }
            self.pass_into(mode, &rows, gather, &sums.view(rows.start, 0..sums.vecs()))?;
        }
        Ok(())
    }

    /// Writes the sums of some rows of one block to the first rows of `target`, or adds them there if
    /// the entries are tiled.
    pub(super) fn pass_into(
        &mut self,
        mode: usize,
        rows: &Range<usize>,
        gather: Gather,
        target: &View,
    ) -> Result<()> {
        let Self { recorder, kernels, model, entries, losses, .. } = self;
        let (pass, columns) = match gather {
            Gather::Rows(pass) => (pass, [0; 8]),
            Gather::Slab(columns) => (Pass::Sums, columns),
        };
        let storage = model.factors.storage;
        let (block, first_row) = (rows.start / storage.block_rows, (rows.start % storage.block_rows) as u32);
        let rows = first_row..first_row + rows.len() as u32;
        // The kernels count rows from the start of the block. The subtraction may wrap, as their sums do.
        let mut result = target.window;
        result.first = result.first.wrapping_sub(first_row.wrapping_mul(result.stride));
        let shared = Params { add: entries.adds_to_sums().into(), columns, result, ..Params::default() };

        let kernel = kernels.pass(pass, storage.sources);
        let quad_work = (QUAD * (kernels.order - 1)) as u64 * kernels.row_bytes().max(LEAST_GATHER_BYTES);
        let (factor, weights) = (&model.factors.full[mode].blocks[block], &model.columns.blocks[0]);
        let mut earlier = None;
        for tile in entries.modes[mode].iter().filter(|tile| tile.blocks[0] == block) {
            let wanted = places_of(&tile.segments, &rows, |segment| segment.row);
            if wanted.is_empty() {
                continue;
            }
            let blocks = &tile.blocks[1..];
            let gathers = model.factors.gathers(recorder, mode, kernels.reads_mirror(pass), blocks, earlier);
            earlier = Some(blocks);

            for shard in &tile.shards {
                let mut next = wanted.start.max(shard.segments.start);
                let end = wanted.end.min(shard.segments.end);
                if next >= end {
                    continue;
                }
                let quads = entries.landing.bring(recorder, shard)?;
                let own = [&quads, factor, weights, &target.region, &entries.spare, &entries.losses];
                let bindings: Vec<&Region> = own.into_iter().chain(&gathers.sources).collect();
                while next < end {
                    let count = segments_within(&tile.segments[next..end], recorder.work_limit() / quad_work);
                    let quads = tile.segments[next + count - 1].end() - tile.segments[next].first;
                    let params = Params {
                        count: count as u32,
                        first: (next - wanted.start) as u32,
                        segments: (shard.vectors + next - shard.segments.start) as u32,
                        offsets: gathers.offsets,
                        ..shared
                    };
                    recorder.expect_work(quads as u64 * quad_work)?;
                    recorder.dispatch(
                        kernel,
                        &bindings,
                        params,
                        count.div_ceil(kernels.pass_team().per_workgroup),
                    )?;
                    next += count;
                }
            }
            fold(recorder, tile, &rows, kernels.vecs(), [&entries.spare, &target.region], shared)?;
            if kernels.finds_loss(pass) {
                let span = wanted.len() as u32;
                let params = Params { count: span.div_ceil(4), span, ..Params::default() };
                losses.add(
                    recorder,
                    Term::Divergence,
                    [weights, &entries.losses, &entries.losses],
                    params,
                )?;
            }
        }
        Ok(())
    }
}

/// Adds up the spare slots of the long rows among `rows`.
fn fold(
    recorder: &mut Recorder,
    tile: &ShardedTile,
    rows: &Range<u32>,
    vecs: usize,
    [spare, sums]: [&Region; 2],
    shared: Params,
) -> Result<()> {
    for level in &tile.levels {
        let folds = places_of(&level.rows, rows, |&row| row);
        if !folds.is_empty() {
            let params =
                Params { count: folds.len() as u32, first: (level.first + folds.start) as u32, ..shared };
            recorder.dispatch(
                Kernel::Fold,
                &[&tile.folds, spare, sums],
                params,
                (folds.len() * vecs).div_ceil(256),
            )?;
        }
    }
    Ok(())
}
