//! The tensor on the device, in shards, and the sparse pass over it.
//!
//! Shards that do not fit the budget stay on the host and are streamed. They are cut between
//! segments, each of which has its own place to write, so the cuts change no bit of a result.

use std::ops::Range;

use bytemuck::cast_slice;

use super::kernels::{Kernel, Kernels, NONE, Params, Term};
use super::log_book::LogBook;
use super::memory::{Memory, Region};
use super::model::ModelBuffers;
use super::recorder::Access::{Read, Write};
use super::recorder::{Recorder, TRANSFER_BYTES};
use super::tiles::{Tile, fold_levels, tiles};
use crate::Result;
use crate::backend::{Pass, Precision, Rule};
use crate::limits::MAX_ORDER;
use crate::pages::Frozen;
use crate::tensor::{Problem, QUAD, Segment};

const MOST_SPARE_BYTES: u64 = 256 << 20;
/// What a gather costs however short its row is.
const LEAST_GATHER_BYTES: u64 = 64;
/// Smaller shards would leave the device idle.
const LEAST_SHARD_BYTES: u64 = 64 << 10;

/// The bytes that one quad's gathers cost, by which shards and submissions are bounded.
fn quad_work(kernels: &Kernels) -> u64 {
    (QUAD * (kernels.order - 1)) as u64 * kernels.row_bytes().max(LEAST_GATHER_BYTES)
}

/// What a pass reads of the other factors.
pub enum Gather {
    Rows(Pass),
    /// One column of each but the last.
    Slab([u32; 8]),
}

/// Some of a tile's segments, with their quads.
struct Shard {
    /// Within the tile.
    segments: Range<usize>,
    /// The number of vectors before the segments.
    vectors: usize,
    home: Home,
}

enum Home {
    Device(Region),
    Host { vectors: Frozen<[u32; QUAD]>, first: usize, segments: Vec<[u32; 4]> },
}

struct ShardedTile {
    blocks: [usize; MAX_ORDER],
    shards: Vec<Shard>,
    folds: Region,
    /// Ranges of `folds`.
    levels: Vec<Range<usize>>,
}

pub struct Entries {
    /// Empty for a fixed mode.
    modes: Vec<Vec<ShardedTile>>,
    /// Whether a row's entries can lie in several tiles.
    is_tiled: bool,
    spare: Region,
    /// One per segment of a tile.
    losses: Region,
    /// Streamed shards take turns in these.
    landing: Vec<Region>,
}

impl Entries {
    pub fn new(
        memory: &mut Memory,
        recorder: &mut Recorder,
        problem: &Problem,
        block_rows: usize,
    ) -> Result<Self> {
        let (order, row_bytes) = (problem.order() as u64, recorder.kernels.row_bytes());
        let is_tiled = problem.shape().iter().any(|&rows| rows > block_rows);
        let most_slots = (memory.binding.min(MOST_SPARE_BYTES) / row_bytes) as usize;
        let tiles_of = |mode| match recorder.kernels.setup.free.contains(&mode) {
            true => tiles(&problem.layout(mode)?, is_tiled.then_some(block_rows), most_slots),
            false => Ok(Vec::new()),
        };
        let tiles = (0..problem.order()).map(tiles_of).collect::<Result<Vec<_>>>()?;
        let most = |count: fn(&Tile) -> usize| tiles.iter().flatten().map(count).max().unwrap_or(0) as u64;
        let spare = memory.allocate(most(|tile| tile.schedule.slots as usize) * row_bytes)?;
        let losses = memory.allocate(most(|tile| tile.schedule.segments.len()) * 4)?;
        let mut modes = Vec::new();
        for tiles in &tiles {
            modes.push(
                tiles
                    .iter()
                    .map(|tile| ShardedTile::without_shards(memory, recorder, tile))
                    .collect::<Result<Vec<_>>>()?,
            );
        }

        let gathered_per_byte = quad_work(&recorder.kernels).div_ceil(16 * order);
        let mut shard_bytes = memory.binding.min(recorder.context.work_limit / gathered_per_byte);
        let longest_segment = 16
            * (1 + order
                * most(|tile| {
                    tile.schedule.segments.iter().map(|segment| segment.quads as usize).max().unwrap_or(0)
                }));
        let all_bytes: u64 = tiles
            .iter()
            .flatten()
            .map(|tile| 16 * (tile.vectors.len() + tile.schedule.segments.len()) as u64)
            .sum();
        let mut landing = Vec::new();
        if all_bytes > memory.left() {
            let least = LEAST_SHARD_BYTES.max(longest_segment);
            memory.ensure_left(all_bytes.min(2 * least))?;
            shard_bytes = shard_bytes.min((memory.left() / 4).clamp(least, least.max(TRANSFER_BYTES)));
            let bytes = shard_bytes.max(longest_segment);
            landing = vec![memory.allocate(bytes)?, memory.allocate(bytes)?];
        }
        for (tile, sharded) in tiles.iter().flatten().zip(modes.iter_mut().flatten()) {
            sharded.shards = shards(memory, recorder, tile, shard_bytes)?;
        }
        Ok(Self { modes, is_tiled, spare, losses, landing })
    }

    /// How many of the shards are streamed, and how many there are.
    #[cfg(test)]
    pub fn streamed(&self) -> (usize, usize) {
        let shards = || self.modes.iter().flatten().flat_map(|tile| &tile.shards);
        (shards().filter(|shard| matches!(shard.home, Home::Host { .. })).count(), shards().count())
    }

    pub fn pass(
        &mut self,
        recorder: &mut Recorder,
        model: &ModelBuffers,
        log: &mut LogBook,
        mode: usize,
        gather: Gather,
    ) -> Result<()> {
        let (pass, slab) = match gather {
            Gather::Rows(pass) => (pass, None),
            Gather::Slab(columns) => (Pass::Sums, Some(columns)),
        };
        let kernels = &recorder.kernels;
        let (order, vecs, work, is_kl) =
            (kernels.order, kernels.vecs(), quad_work(kernels), kernels.setup.rule == Rule::Kl);
        let (teams, with_loss) = (kernels.team(is_kl).per_workgroup, is_kl && pass != Pass::Sums);
        let from_mirror = kernels.setup.precision == Precision::Mixed && pass != Pass::Exact;
        let gathered = if from_mirror { &model.mirrors } else { &model.factors };
        let (columns, add) = (&model.columns.blocks[0], self.is_tiled.into());
        if self.is_tiled {
            model.sums.blocks.iter().for_each(|block| recorder.clear(block));
        }
        if with_loss {
            log.restart(recorder);
        }

        for tile in &self.modes[mode] {
            let (mut offsets, mut sources) = ([0; 8], Vec::new());
            for (gather, other) in (0..order).filter(|&other| other != mode).enumerate() {
                let (buffer, first_row) = gathered[other].in_buffer(tile.blocks[gather + 1]);
                offsets[gather] = first_row;
                sources.push(buffer);
            }
            sources.dedup();
            let kernel = Kernel::SparsePass {
                with_loss,
                from_mirror,
                is_slab: slab.is_some(),
                sources: sources.len(),
            };
            let (factor, sums) =
                (&model.factors[mode].blocks[tile.blocks[0]], &model.sums.blocks[tile.blocks[0]]);

            for shard in &tile.shards {
                let entries = match &shard.home {
                    Home::Device(region) => region,
                    Home::Host { vectors, first, segments } => {
                        self.landing.rotate_left(1);
                        recorder.upload(
                            &self.landing[0],
                            &[cast_slice(&vectors[*first..][..shard.vectors]), cast_slice(segments)],
                        )?;
                        &self.landing[0]
                    }
                };
                let own = [
                    Read(entries),
                    Read(factor),
                    Read(columns),
                    Write(sums),
                    Write(&self.spare),
                    Write(&self.losses),
                ];
                let bindings: Vec<_> = own.into_iter().chain(sources.iter().map(Read)).collect();
                let (count, first, segments) =
                    (shard.segments.len() as u32, shard.segments.start as u32, shard.vectors as u32);
                let params = Params {
                    count,
                    first,
                    segments,
                    add,
                    offsets,
                    columns: slab.unwrap_or_default(),
                    ..Params::default()
                };
                recorder.expect_work((shard.vectors / order) as u64 * work)?;
                recorder.dispatch(kernel, &bindings, params, shard.segments.len().div_ceil(teams))?;
            }
            for level in &tile.levels {
                let params =
                    Params { count: level.len() as u32, first: level.start as u32, add, ..Params::default() };
                let bindings = [Read(&tile.folds), Write(&self.spare), Write(sums)];
                recorder.dispatch(Kernel::Fold, &bindings, params, (level.len() * vecs).div_ceil(256))?;
            }
            if with_loss {
                let segments = tile.shards.last().map_or(0, |shard| shard.segments.end) as u32;
                let params = Params { count: segments.div_ceil(4), span: segments, ..Params::default() };
                log.add(recorder, Term::Divergence, [columns, &self.losses, &self.losses], params)?;
            }
        }
        Ok(())
    }
}

impl ShardedTile {
    fn without_shards(memory: &mut Memory, recorder: &mut Recorder, tile: &Tile) -> Result<Self> {
        let (mut all, mut levels) = (Vec::new(), Vec::new());
        for level in fold_levels(&tile.schedule) {
            levels.push(all.len()..all.len() + level.len());
            all.extend(level);
        }
        let folds = memory.allocate(size_of_val(&*all) as u64)?;
        recorder.upload(&folds, &[cast_slice(&all)])?;
        Ok(Self { blocks: tile.blocks, shards: Vec::new(), folds, levels })
    }
}

/// Cuts a tile into shards of at most `most_bytes`, and uploads those that fit the budget.
fn shards(memory: &mut Memory, recorder: &mut Recorder, tile: &Tile, most_bytes: u64) -> Result<Vec<Shard>> {
    let (order, all) = (recorder.kernels.order, &tile.schedule.segments);
    let (mut shards, mut start) = (Vec::new(), 0);
    while let Some(&Segment { first, .. }) = all.get(start) {
        let bytes_to = |end: usize| 16 * ((all[end - 1].end() - first) * order + end - start) as u64;
        let end = (start + 2..=all.len())
            .take_while(|&end| bytes_to(end) <= most_bytes)
            .last()
            .unwrap_or(start + 1);
        let for_shader = |segment: &Segment| {
            let slot = if segment.is_part { segment.slot } else { NONE };
            [(segment.first - first) as u32, (segment.end() - first) as u32, segment.row, slot]
        };
        let segments: Vec<[u32; 4]> = all[start..end].iter().map(for_shader).collect();
        let vectors = &tile.vectors[first * order..all[end - 1].end() * order];
        let home = if bytes_to(end) <= memory.left() {
            let region = memory.allocate(bytes_to(end))?;
            recorder.upload(&region, &[cast_slice(vectors), cast_slice(&segments)])?;
            Home::Device(region)
        } else {
            Home::Host { vectors: tile.vectors.clone(), first: first * order, segments }
        };
        shards.push(Shard { segments: start..end, vectors: vectors.len(), home });
        start = end;
    }
    Ok(shards)
}
