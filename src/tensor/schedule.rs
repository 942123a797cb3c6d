//! Cuts rows into segments of bounded length.
//!
//! That spreads a long row over many threads without atomics, and keeps each `f32` sum short.
//! A long row's segments write to spare slots, which are then added in a fixed order.

use std::ops::Range;

/// A run of one row's quads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub first: usize,
    pub quads: u32,
    pub row: u32,
    /// The number of spare slots before this segment, which is its own slot if it needs one.
    pub slot: u32,
    /// Whether the row has other segments too.
    pub is_part: bool,
}

impl Segment {
    pub fn end(&self) -> usize {
        self.first + self.quads as usize
    }
}

pub(crate) struct Schedule {
    pub segments: Vec<Segment>,
    /// Each row of several segments, with their slots.
    pub long_rows: Vec<(u32, Range<u32>)>,
    pub slots: u32,
}

impl Schedule {
    pub fn new(rows: impl Iterator<Item = (u32, Range<usize>)>, segment_quads: usize) -> Self {
        let mut schedule = Self { segments: Vec::new(), long_rows: Vec::new(), slots: 0 };
        for (row, quads) in rows {
            let (is_part, first_slot) = (quads.len() > segment_quads, schedule.slots);
            // Equal parts, so that no team is left with a stub.
            let step = quads.len().div_ceil(quads.len().div_ceil(segment_quads).max(1)).max(1);
            for first in quads.clone().step_by(step) {
                let quads = step.min(quads.end - first) as u32;
                schedule.segments.push(Segment { first, quads, row, slot: schedule.slots, is_part });
                schedule.slots += u32::from(is_part);
            }
            if is_part {
                schedule.long_rows.push((row, first_slot..schedule.slots));
            }
        }
        schedule
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn entry_counts_past_2_to_the_32_are_representable() {
        let rows = [(0, 0..3 << 31), (1, 3 << 31..(3 << 31) + 1)];
        let schedule = super::Schedule::new(rows.into_iter(), 1 << 20);
        assert_eq!(
            schedule.segments.iter().map(|segment| segment.quads as usize).sum::<usize>(),
            (3 << 31) + 1
        );
        assert!(schedule.segments.windows(2).all(|pair| pair[0].end() == pair[1].first));
        assert_eq!(schedule.long_rows, [(0, 0..3 << 11)]);
    }
}
