//! Groups a mode's entries by the factor blocks that they touch, and schedules each group.

use std::collections::BTreeMap;
use std::ops::Range;

use super::kernels::NONE;
use crate::Result;
use crate::limits::MAX_ORDER;
use crate::pages::{Frozen, Pages};
use crate::tensor::{Layout, QUAD, Schedule};

/// The slots that one step of the tree adds.
const FAN_IN: u32 = 32;

/// Entries that read one block of each factor. Unless a factor is larger than a binding, a mode
/// has one tile. Rows are counted within their blocks.
pub struct Tile {
    /// The block of the mode itself, then those of the other modes.
    pub blocks: [usize; MAX_ORDER],
    pub vectors: Frozen<[u32; QUAD]>,
    pub schedule: Schedule,
}

/// `most_slots` bounds the spare slots of a tile, at the price of longer segments.
pub fn tiles(
    layout: &Layout,
    block_rows: Option<usize>,
    segment_entries: Option<usize>,
    most_slots: usize,
) -> Result<Vec<Tile>> {
    // A small tensor needs short segments to fill the device.
    let usual = if layout.vectors.len() / layout.order < 1 << 19 { 64 } else { 256 };
    let shortest = segment_entries.unwrap_or(usual).div_ceil(QUAD).clamp(1, 1 << 12);
    let schedule = |rows: &[(u32, Range<usize>)]| {
        let slots = |quads: usize| {
            rows.iter()
                .filter(|row| row.1.len() > quads)
                .map(|row| row.1.len().div_ceil(quads))
                .sum::<usize>()
        };
        let quads = (0..).map(|doublings| shortest << doublings).find(|&quads| slots(quads) <= most_slots);
        Schedule::new(rows.iter().cloned(), quads.unwrap_or(usize::MAX))
    };
    let Some(block_rows) = block_rows else {
        let schedule = schedule(&layout.rows().collect::<Vec<_>>());
        return Ok(vec![Tile { blocks: [0; MAX_ORDER], vectors: layout.vectors.clone(), schedule }]);
    };
    let tile = |(blocks, group): (_, Group)| {
        let mut vectors = Pages::zeroed(group.vectors.len())?;
        vectors.copy_from_slice(&group.vectors);
        Ok(Tile { blocks, vectors: vectors.freeze()?, schedule: schedule(&group.rows) })
    };
    group_by_blocks(layout, block_rows as u32).into_iter().map(tile).collect()
}

#[derive(Default)]
struct Group {
    vectors: Vec<[u32; QUAD]>,
    rows: Vec<(u32, Range<usize>)>,
    /// The real entries in the last quad.
    filled: usize,
}

impl Group {
    /// `words` are the entry's other rows and its value.
    fn push(&mut self, row: u32, words: &[u32]) {
        let (order, quads) = (words.len(), self.vectors.len() / words.len());
        if self.rows.last().is_none_or(|last| last.0 != row) {
            self.rows.push((row, quads..quads));
            self.filled = QUAD;
        }
        if self.filled == QUAD {
            self.vectors.resize((quads + 1) * order, [0; QUAD]);
            if let Some((_, quads)) = self.rows.last_mut() {
                quads.end += 1;
            }
            self.filled = 0;
        }
        let first = self.vectors.len() - order;
        for (vector, &word) in self.vectors[first..].iter_mut().zip(words) {
            vector[self.filled] = word;
        }
        self.filled += 1;
        Layout::pad(&mut self.vectors[first..], self.filled);
    }
}

fn group_by_blocks(layout: &Layout, block_rows: u32) -> BTreeMap<[usize; MAX_ORDER], Group> {
    let (order, mut groups) = (layout.order, BTreeMap::<_, Group>::new());
    for (row, quads) in layout.rows() {
        for quad in layout.vectors[quads.start * order..quads.end * order].chunks_exact(order) {
            for lane in (0..QUAD).filter(|&lane| quad[order - 1][lane] != 0) {
                let (mut blocks, mut words) = ([0; MAX_ORDER], [quad[order - 1][lane]; MAX_ORDER]);
                blocks[0] = (row / block_rows) as usize;
                for (other, rows) in quad[..order - 1].iter().enumerate() {
                    (blocks[other + 1], words[other]) =
                        ((rows[lane] / block_rows) as usize, rows[lane] % block_rows);
                }
                groups.entry(blocks).or_default().push(row % block_rows, &words[..order]);
            }
        }
    }
    groups
}

/// One step of adding up a long row's slots.
pub struct Fold {
    pub row: u32,
    /// As `shaders/fold.wgsl` reads it.
    pub for_shader: [u32; 4],
}

/// The steps for all long rows, level by level.
pub fn fold_levels(schedule: &Schedule) -> Vec<Vec<Fold>> {
    let mut levels: Vec<Vec<Fold>> = Vec::new();
    for (row, slots) in &schedule.long_rows {
        let (mut count, mut stride) = (slots.len() as u32, 1);
        for level in 0.. {
            levels.resize_with(levels.len().max(level + 1), Vec::new);
            let target = if count <= FAN_IN { *row } else { NONE };
            let fold = |first: u32| Fold {
                row: *row,
                for_shader: [slots.start + first * stride, FAN_IN.min(count - first), stride, target],
            };
            levels[level].extend((0..count).step_by(FAN_IN as usize).map(fold));
            if count <= FAN_IN {
                break;
            }
            (count, stride) = (count.div_ceil(FAN_IN), stride * FAN_IN);
        }
    }
    levels
}
