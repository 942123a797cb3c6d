//! The model's buffers on the device, and their way there and back.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis, s};

use super::kernels::Kernels;
use super::memory::{Memory, Region};
use super::recorder::{Recorder, TRANSFER_BYTES};
use crate::Result;
use crate::backend::Precision;
use crate::backend::rows::{read_rows, write_rows};

/// This many rows of any width, also of the mirror, end where a binding may begin.
pub const ROW_ALIGNMENT: usize = 32;

/// A matrix of padded rows, cut into blocks that each fit one binding.
#[derive(Clone)]
pub struct Tall {
    pub blocks: Vec<Region>,
    block_rows: usize,
    row_bytes: u64,
}

impl Tall {
    fn new(memory: &mut Memory, rows: usize, block_rows: usize, row_bytes: u64) -> Result<Self> {
        let block = |first| memory.allocate(block_rows.min(rows - first) as u64 * row_bytes);
        Ok(Self {
            blocks: (0..rows).step_by(block_rows).map(block).collect::<Result<_>>()?,
            block_rows,
            row_bytes,
        })
    }

    /// A small matrix, in one block.
    pub fn whole(memory: &mut Memory, rows: usize, row_bytes: u64) -> Result<Self> {
        Self::new(memory, rows, usize::MAX / 2, row_bytes)
    }

    /// One matrix per mode. They share a buffer if they fit, so that any order needs one binding.
    fn per_mode(
        memory: &mut Memory,
        shape: &[usize],
        block_rows: usize,
        row_bytes: u64,
    ) -> Result<Vec<Self>> {
        let padded = |rows: &usize| rows.next_multiple_of(ROW_ALIGNMENT);
        let all_rows: usize = shape.iter().map(padded).sum();
        if all_rows > block_rows {
            return shape.iter().map(|&rows| Self::new(memory, rows, block_rows, row_bytes)).collect();
        }
        let (shared, mut end) = (memory.allocate(all_rows as u64 * row_bytes)?, 0);
        let part = |rows: &usize| {
            let start = end;
            end += padded(rows) as u64 * row_bytes;
            Self { blocks: vec![shared.part(start..end)], block_rows, row_bytes }
        };
        Ok(shape.iter().map(part).collect())
    }

    /// Rows of one block.
    pub fn rows(&self, rows: &Range<usize>) -> Region {
        let first = (rows.start % self.block_rows) as u64;
        self.blocks[rows.start / self.block_rows]
            .part(first * self.row_bytes..(first + rows.len() as u64) * self.row_bytes)
    }

    /// A block's whole buffer, and the block's first row in it.
    pub fn in_buffer(&self, block: usize) -> (Region, u32) {
        let Region { buffer, bytes } = &self.blocks[block];
        (Region { buffer: buffer.clone(), bytes: 0..buffer.size() }, (bytes.start / self.row_bytes) as u32)
    }

    /// Cuts the first `rows` rows into pieces of at most `most`, each within a block.
    pub fn pieces(&self, rows: usize, most: usize) -> Vec<Range<usize>> {
        let blocks = (0..rows).step_by(self.block_rows).map(|first| first..rows.min(first + self.block_rows));
        blocks
            .flat_map(|block| {
                block.clone().step_by(most).map(move |first| first..block.end.min(first + most))
            })
            .collect()
    }

    fn transfers(&self, rows: usize) -> Vec<Range<usize>> {
        self.pieces(rows, (TRANSFER_BYTES / self.row_bytes) as usize)
    }

    pub fn upload(&self, recorder: &mut Recorder, matrix: ArrayView2<f32>) -> Result<()> {
        let (width, mut padded) = (self.row_bytes as usize / 4, Vec::new());
        for rows in self.transfers(matrix.nrows()) {
            padded.resize(rows.len() * width, 0.0);
            write_rows(matrix.slice(s![rows.clone(), ..]), &mut padded, width);
            recorder.upload(&self.rows(&rows), &[bytemuck::cast_slice(&padded)])?;
        }
        Ok(())
    }

    /// The device copies the next piece while the host unpacks this one.
    pub fn download(
        &self,
        recorder: &mut Recorder,
        (rows, rank): (usize, usize),
        times: f32,
    ) -> Result<Array2<f32>> {
        let (mut matrix, pieces) = (Array2::zeros((rows, rank)), self.transfers(rows));
        let (mut in_flight, mut reused) = (None, None);
        for next in pieces.iter().map(Some).chain([None]) {
            let next = next.map(|rows| {
                recorder.start_download(&self.rows(rows), reused.take()).map(|pending| (rows, pending))
            });
            if let Some((rows, pending)) = std::mem::replace(&mut in_flight, next.transpose()?) {
                let target = matrix.slice_axis_mut(Axis(0), rows.clone().into());
                let unpack = |padded: &[f32]| read_rows(padded, target, self.row_bytes as usize / 4, times);
                reused = Some(recorder.finish_download(pending, unpack)?);
            }
        }
        Ok(matrix)
    }
}

/// The rows of `Columns` in `shaders/common.wgsl` that the host reads and writes.
pub struct Columns;

impl Columns {
    pub const WEIGHTS: usize = 0;
    pub const NORMALIZER: usize = 1;
    pub const SHRINK: usize = 2;
    pub const SCALES: usize = 3;

    fn rows(order: usize) -> usize {
        Self::SCALES + order + 3
    }
}

pub struct ModelBuffers {
    pub block_rows: usize,
    pub factors: Vec<Tall>,
    /// Empty in full precision.
    pub mirrors: Vec<Tall>,
    /// Only for the free modes of a run with momentum.
    pub previous: Vec<Option<Tall>>,
    pub sums: Tall,
    /// New rows, before they are normalized.
    pub fresh: Tall,
    pub columns: Tall,
    pub grams: Tall,
    pub system: Tall,
    /// Fills a binding that a kernel declares but does not use in this run.
    pub unused: Region,
}

impl ModelBuffers {
    pub fn new(memory: &mut Memory, kernels: &Kernels, shape: &[usize]) -> Result<Self> {
        let (setup, row_bytes) = (&kernels.setup, kernels.row_bytes());
        let block_rows = ((memory.binding / row_bytes) as usize / ROW_ALIGNMENT).max(1) * ROW_ALIGNMENT;
        let longest = shape.iter().copied().max().unwrap_or(0);
        let (mixed, square) = (
            setup.precision == Precision::Mixed,
            if setup.rule == crate::backend::Rule::Kl { 1 } else { kernels.width() },
        );
        let with_previous = |mode| setup.extrapolates && setup.free.contains(&mode);

        let all: usize = shape.iter().sum();
        let previous: usize =
            (0..shape.len()).filter(|&mode| with_previous(mode)).map(|mode| shape[mode]).sum();
        memory.ensure_left(
            (all + previous + 2 * longest + if mixed { all / 2 } else { 0 }) as u64 * row_bytes,
        )?;

        let previous = |(mode, &rows)| {
            with_previous(mode).then(|| Tall::new(memory, rows, block_rows, row_bytes)).transpose()
        };
        Ok(Self {
            block_rows,
            previous: shape.iter().enumerate().map(previous).collect::<Result<_>>()?,
            factors: Tall::per_mode(memory, shape, block_rows, row_bytes)?,
            mirrors: if mixed {
                Tall::per_mode(memory, shape, block_rows, row_bytes / 2)?
            } else {
                Vec::new()
            },
            sums: Tall::new(memory, longest, block_rows, row_bytes)?,
            fresh: Tall::new(memory, longest, block_rows, row_bytes)?,
            columns: Tall::whole(memory, Columns::rows(shape.len()), row_bytes)?,
            grams: Tall::whole(memory, shape.len() * square, row_bytes)?,
            system: Tall::whole(memory, square, row_bytes)?,
            unused: memory.allocate(0)?,
        })
    }
}
