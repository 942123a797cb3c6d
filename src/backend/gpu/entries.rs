//! The tensor on the device, in shards.
//!
//! Shards that do not fit the budget stay on the host and are streamed. They are cut between
//! segments, each of which has its own place to write, so the cuts change no bit of a result.

use std::ops::Range;

use bytemuck::cast_slice;

use super::kernels::{Kernels, NONE};
use super::memory::{MOST_TRANSFER_BYTES, Memory, Region};
use super::recorder::Recorder;
use super::tiles::{Tile, fold_levels, tiles};
use crate::Result;
use crate::backend::Pass;
use crate::limits::MAX_ORDER;
use crate::pages::Frozen;
use crate::tensor::{Problem, QUAD, Segment};

const MOST_SPARE_BYTES: u64 = 256 << 20;
/// Smaller shards would leave the device idle.
const LEAST_SHARD_BYTES: u64 = 64 << 10;

/// What a pass reads of the other factors.
#[derive(Clone, Copy)]
pub enum Gather {
    Rows(Pass),
    /// One column of each but the last.
    Slab([u32; 8]),
}

/// Some of a tile's segments, with their quads.
pub struct Shard {
    /// Within the tile.
    pub segments: Range<usize>,
    /// The number of vectors before the segments.
    pub vectors: usize,
    home: Home,
}

enum Home {
    Device(Region),
    /// `number` tells the shard from all others.
    Host {
        number: usize,
        vectors: Frozen<[u32; QUAD]>,
        first: usize,
        segments: Vec<[u32; 4]>,
    },
}

/// One level of the tree that adds up the slots of long rows.
pub struct FoldLevel {
    /// Where it begins in the tile's `folds`.
    pub first: usize,
    /// The row of each fold.
    pub rows: Vec<u32>,
}

pub struct ShardedTile {
    pub blocks: [usize; MAX_ORDER],
    pub segments: Vec<Segment>,
    pub shards: Vec<Shard>,
    pub folds: Region,
    pub levels: Vec<FoldLevel>,
}

/// The buffers that streamed shards take turns in, the one that was used longest ago first. Each
/// has the number of the shard that it holds.
#[derive(Default)]
pub struct Landing(Vec<(Region, Option<usize>)>);

impl Landing {
    /// Where a shard is, once it is on the device.
    pub fn bring(&mut self, recorder: &mut Recorder, shard: &Shard) -> Result<Region> {
        let (number, vectors, segments) = match &shard.home {
            Home::Device(region) => return Ok(region.clone()),
            Home::Host { number, vectors, first, segments } => {
                (*number, &vectors[*first..][..shard.vectors], segments)
            }
        };
        let held = self.0.iter().position(|(_, held)| *held == Some(number));
        let (region, _) = self.0.remove(held.unwrap_or(0));
        self.0.push((region.clone(), Some(number)));
        if held.is_none() {
            recorder.upload(&region, &[cast_slice(vectors), cast_slice(segments)])?;
        }
        Ok(region)
    }
}

pub struct Entries {
    /// Empty for a fixed mode.
    pub modes: Vec<Vec<ShardedTile>>,
    is_tiled: bool,
    pub spare: Region,
    /// One per segment of a tile.
    pub losses: Region,
    pub landing: Landing,
}

impl Entries {
    /// `segment_entries` is as [`PassShape::segment`](super::PassShape::segment).
    pub fn new(
        memory: &mut Memory,
        recorder: &mut Recorder,
        kernels: &Kernels,
        problem: &Problem,
        block_rows: usize,
        segment_entries: Option<usize>,
    ) -> Result<Self> {
        let is_tiled = problem.held_rows().iter().any(|&rows| rows > block_rows);
        let most_slots = (memory.binding.min(MOST_SPARE_BYTES) / kernels.row_bytes()) as usize;
        let mut by_mode: Vec<Vec<Tile>> = (0..problem.order()).map(|_| Vec::new()).collect();
        for &mode in &kernels.setup.free {
            let layout = problem.layout(mode)?;
            by_mode[mode] = tiles(&layout, is_tiled.then_some(block_rows), segment_entries, most_slots)?;
        }
        let all = || by_mode.iter().flatten();
        let most = |count: fn(&Tile) -> usize| all().map(count).max().unwrap_or(0) as u64;
        let spare = memory.allocate(most(|tile| tile.schedule.slots as usize) * kernels.row_bytes())?;
        let losses = memory.allocate(most(|tile| tile.schedule.segments.len()) * 4)?;
        let folds = all().map(|tile| upload_folds(memory, recorder, tile)).collect::<Result<Vec<_>>>()?;

        let segments = all().flat_map(|tile| &tile.schedule.segments);
        let longest_quads = segments.map(|segment| u64::from(segment.quads)).max().unwrap_or(0);
        let longest_segment = 16 * (1 + problem.order() as u64 * longest_quads);
        let all_bytes: u64 =
            all().map(|tile| 16 * (tile.vectors.len() + tile.schedule.segments.len()) as u64).sum();
        let mut sharder = Sharder { order: problem.order(), most_bytes: memory.binding, streamed: 0 };
        let mut landing = Landing::default();
        if all_bytes > memory.left() {
            let least = LEAST_SHARD_BYTES.max(longest_segment);
            memory.ensure_left(all_bytes.min(2 * least))?;
            let streamed_bytes = (memory.left() / 8).clamp(least, least.max(MOST_TRANSFER_BYTES));
            sharder.most_bytes = streamed_bytes.min(memory.binding);
            let bytes = sharder.most_bytes.max(longest_segment);
            landing = Landing(vec![(memory.allocate(bytes)?, None), (memory.allocate(bytes)?, None)]);
        }

        let (mut modes, mut folds) = (Vec::new(), folds.into_iter());
        for tiles in by_mode {
            let mut sharded = Vec::new();
            for (tile, (folds, levels)) in tiles.into_iter().zip(&mut folds) {
                let shards = sharder.cut(memory, recorder, &tile)?;
                let (blocks, segments) = (tile.blocks, tile.schedule.segments);
                sharded.push(ShardedTile { blocks, segments, shards, folds, levels });
            }
            modes.push(sharded);
        }
        Ok(Self { modes, is_tiled, spare, losses, landing })
    }

    /// Whether a row's entries can lie in several tiles, so that its sums must begin as zeros.
    pub fn adds_to_sums(&self) -> bool {
        self.is_tiled
    }

    /// How many of the shards are streamed, and how many there are.
    #[cfg(test)]
    pub fn streamed(&self) -> (usize, usize) {
        let shards = || self.modes.iter().flatten().flat_map(|tile| &tile.shards);
        (shards().filter(|shard| matches!(shard.home, Home::Host { .. })).count(), shards().count())
    }
}

fn upload_folds(
    memory: &mut Memory,
    recorder: &mut Recorder,
    tile: &Tile,
) -> Result<(Region, Vec<FoldLevel>)> {
    let (mut all, mut levels) = (Vec::new(), Vec::new());
    for level in fold_levels(&tile.schedule) {
        levels.push(FoldLevel { first: all.len(), rows: level.iter().map(|fold| fold.row).collect() });
        all.extend(level.iter().map(|fold| fold.for_shader));
    }
    let folds = memory.allocate(size_of_val(&*all) as u64)?;
    recorder.upload(&folds, &[cast_slice(&all)])?;
    Ok((folds, levels))
}

struct Sharder {
    order: usize,
    most_bytes: u64,
    /// The shards so far that stay on the host.
    streamed: usize,
}

impl Sharder {
    /// Cuts a tile into shards, and uploads those that fit the budget.
    fn cut(&mut self, memory: &mut Memory, recorder: &mut Recorder, tile: &Tile) -> Result<Vec<Shard>> {
        let (order, all) = (self.order, &tile.schedule.segments);
        let (mut shards, mut start) = (Vec::new(), 0);
        while let Some(&Segment { first, .. }) = all.get(start) {
            let bytes_to = |end: usize| 16 * ((all[end - 1].end() - first) * order + end - start) as u64;
            let ends = (start + 2..=all.len()).take_while(|&end| bytes_to(end) <= self.most_bytes);
            let end = ends.last().unwrap_or(start + 1);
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
                self.streamed += 1;
                let (number, vectors) = (self.streamed, tile.vectors.clone());
                Home::Host { number, vectors, first: first * order, segments }
            };
            shards.push(Shard { segments: start..end, vectors: vectors.len(), home });
            start = end;
        }
        Ok(shards)
    }
}
