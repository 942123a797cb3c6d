//! The tensor on the device, in shards.
//!
//! Shards that do not fit the budget stay on the host and are streamed. They are cut between
//! segments, each of which has its own place to write, so the cuts change no bit of a result.

use std::ops::Range;

use bytemuck::cast_slice;

use super::kernels::{Kernels, NONE};
use super::memory::{MOST_TRANSFER_BYTES, Memory, Region};
use super::recorder::Recorder;
use super::tiles::{Fold, Tile, fold_levels, tiles};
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

/// The entries on the host, with the buffers that a pass needs wherever its shards are.
pub struct TiledEntries {
    by_mode: Vec<Vec<Tile>>,
    is_tiled: bool,
    spare: Region,
    losses: Region,
    /// One for each tile.
    folds: Vec<(Region, Vec<Vec<Fold>>)>,
    /// The size of all shards, and of the smallest that could be streamed.
    all_bytes: u64,
    least_shard_bytes: u64,
    longest_segment_bytes: u64,
}

impl TiledEntries {
    /// `segment_entries` is as [`PassShape::segment`](super::PassShape::segment).
    pub fn new(
        memory: &mut Memory,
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
        let mut folds = Vec::new();
        for levels in all().map(|tile| fold_levels(&tile.schedule)) {
            folds.push((memory.allocate(16 * levels.iter().flatten().count() as u64)?, levels));
        }

        let segments = all().flat_map(|tile| &tile.schedule.segments);
        let longest_quads = segments.map(|segment| u64::from(segment.quads)).max().unwrap_or(0);
        let longest_segment_bytes = 16 * (1 + problem.order() as u64 * longest_quads);
        let all_bytes =
            all().map(|tile| 16 * (tile.vectors.len() + tile.schedule.segments.len()) as u64).sum();
        let least_shard_bytes = LEAST_SHARD_BYTES.max(longest_segment_bytes);
        Ok(Self {
            by_mode,
            is_tiled,
            spare,
            losses,
            folds,
            all_bytes,
            least_shard_bytes,
            longest_segment_bytes,
        })
    }

    /// The room that the shards need at the least.
    pub fn least_bytes(&self) -> u64 {
        self.all_bytes.min(2 * self.least_shard_bytes)
    }

    /// Fills what is left of the budget with shards.
    pub fn upload(self, memory: &mut Memory, recorder: &mut Recorder) -> Result<Entries> {
        memory.ensure_left(self.least_bytes())?;
        let mut sharder = Sharder { order: self.by_mode.len(), most_bytes: memory.binding, streamed: 0 };
        let mut landing = Landing::default();
        if self.all_bytes > memory.left() {
            let streamed_bytes = (memory.left() / 8).min(MOST_TRANSFER_BYTES).max(self.least_shard_bytes);
            sharder.most_bytes = streamed_bytes.min(memory.binding);
            let bytes = sharder.most_bytes.max(self.longest_segment_bytes) / 16 * 16;
            landing = Landing(vec![(memory.allocate(bytes)?, None), (memory.allocate(bytes)?, None)]);
        }

        let (mut modes, mut folds) = (Vec::new(), self.folds.into_iter());
        for tiles in self.by_mode {
            let mut sharded = Vec::new();
            for (tile, (folds, levels)) in tiles.into_iter().zip(&mut folds) {
                let levels = upload_folds(recorder, &folds, levels)?;
                let shards = sharder.cut(memory, recorder, &tile)?;
                let (blocks, segments) = (tile.blocks, tile.schedule.segments);
                sharded.push(ShardedTile { blocks, segments, shards, folds, levels });
            }
            modes.push(sharded);
        }
        Ok(Entries { modes, is_tiled: self.is_tiled, spare: self.spare, losses: self.losses, landing })
    }
}

impl Entries {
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

fn upload_folds(recorder: &mut Recorder, to: &Region, levels: Vec<Vec<Fold>>) -> Result<Vec<FoldLevel>> {
    let (mut all, mut placed) = (Vec::new(), Vec::new());
    for level in levels {
        placed.push(FoldLevel { first: all.len(), rows: level.iter().map(|fold| fold.row).collect() });
        all.extend(level.iter().map(|fold| fold.for_shader));
    }
    recorder.upload(to, &[cast_slice(&all)])?;
    Ok(placed)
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
