//! A matrix on the device, and its way there and back.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis, s};

use super::kernels::Window;
use super::memory::{Memory, Region};
use super::recorder::Recorder;
use crate::Result;
use crate::backend::rows::{read_rows, write_rows};
use crate::tensor::ROW_ALIGNMENT;

/// A matrix of padded rows, cut into blocks that each fit one binding.
#[derive(Clone)]
pub struct BlockedMatrix {
    pub blocks: Vec<Region>,
    pub block_rows: usize,
    row_bytes: u64,
}

/// Some rows and columns of one block, as a kernel finds them.
#[derive(Clone)]
pub struct View {
    pub region: Region,
    pub window: Window,
}

/// The most rows of this length that fit `bytes`, and end where a binding may begin.
pub fn aligned_rows(bytes: u64, row_bytes: u64) -> usize {
    ((bytes / row_bytes.max(1)) as usize / ROW_ALIGNMENT).max(1) * ROW_ALIGNMENT
}

/// Cuts a range at every multiple of each of `steps`.
pub fn cut(rows: Range<usize>, steps: &[usize]) -> Vec<Range<usize>> {
    let (mut pieces, mut first) = (Vec::new(), rows.start);
    while first < rows.end {
        let end = steps.iter().map(|&step| (first / step + 1) * step).fold(rows.end, usize::min);
        pieces.push(first..end);
        first = end;
    }
    pieces
}

impl BlockedMatrix {
    pub fn new(memory: &mut Memory, rows: usize, block_rows: usize, row_bytes: u64) -> Result<Self> {
        let block = |rows: Range<usize>| memory.allocate(rows.len() as u64 * row_bytes);
        let blocks = cut(0..rows.max(1), &[block_rows]).into_iter().map(block).collect::<Result<_>>()?;
        Ok(Self { blocks, block_rows, row_bytes })
    }

    /// A small matrix, in one block.
    pub fn whole(memory: &mut Memory, rows: usize, row_bytes: u64) -> Result<Self> {
        Ok(Self::within(memory.allocate(rows as u64 * row_bytes)?, row_bytes))
    }

    /// A matrix in one block, of as many rows as the region holds.
    pub fn within(region: Region, row_bytes: u64) -> Self {
        Self { block_rows: ((region.len() / row_bytes) as usize).max(1), blocks: vec![region], row_bytes }
    }

    /// Several matrices, one after another in one buffer.
    pub fn side_by_side(memory: &mut Memory, shape: &[usize], row_bytes: u64) -> Result<Vec<Self>> {
        let (shared, mut end) = (memory.allocate(padded_rows(shape) as u64 * row_bytes)?, 0);
        let part = |&rows: &usize| {
            let start = end;
            end += padded_rows(&[rows]) as u64 * row_bytes;
            Self::within(shared.part(start..end), row_bytes)
        };
        Ok(shape.iter().map(part).collect())
    }

    /// The `vec4`s in a row.
    pub fn vecs(&self) -> usize {
        self.row_bytes as usize / 16
    }

    /// Rows of one block.
    pub fn rows(&self, rows: &Range<usize>) -> Region {
        let first = (rows.start % self.block_rows) as u64;
        self.blocks[rows.start / self.block_rows]
            .part(first * self.row_bytes..(first + rows.len() as u64) * self.row_bytes)
    }

    /// Some `vec4`s of each row from this one on, to the end of its block.
    pub fn view(&self, first_row: usize, vecs: Range<usize>) -> View {
        let first = first_row % self.block_rows * self.vecs() + vecs.start;
        View {
            region: self.blocks[first_row / self.block_rows].clone(),
            window: Window::new(first, self.vecs(), vecs.len()),
        }
    }

    /// A block's whole buffer, and the block's first row in it.
    pub fn in_buffer(&self, block: usize) -> (Region, u32) {
        let Region { buffer, bytes } = &self.blocks[block];
        (Region { buffer: buffer.clone(), bytes: 0..buffer.size() }, (bytes.start / self.row_bytes) as u32)
    }

    /// Cuts rows into pieces that each lie in a block, and fit one transfer.
    pub fn transfers(&self, recorder: &Recorder, rows: Range<usize>) -> Vec<Range<usize>> {
        let most = (recorder.transfers.most_bytes / self.row_bytes).max(1);
        cut(rows, &[self.block_rows, most as usize])
    }

    pub fn upload(&self, recorder: &mut Recorder, matrix: ArrayView2<f32>) -> Result<()> {
        let (width, mut padded) = (self.row_bytes as usize / 4, Vec::new());
        for rows in self.transfers(recorder, 0..matrix.nrows()) {
            padded.resize(rows.len() * width, 0.0);
            write_rows(matrix.slice(s![rows.clone(), ..]), &mut padded, width);
            recorder.upload(&self.rows(&rows), &[bytemuck::cast_slice(&padded)])?;
        }
        Ok(())
    }

    /// The first rows and columns. The device copies the next piece while the host unpacks this one.
    pub fn download(
        &self,
        recorder: &mut Recorder,
        (rows, columns): (usize, usize),
        times: f32,
    ) -> Result<Array2<f32>> {
        let (mut matrix, pieces) = (Array2::zeros((rows, columns)), self.transfers(recorder, 0..rows));
        let mut in_flight = None;
        for at in 0..=pieces.len() {
            let next = pieces.get(at).map(|rows| recorder.start_download(&self.rows(rows))).transpose()?;
            if let Some(download) = std::mem::replace(&mut in_flight, next) {
                let target = matrix.slice_axis_mut(Axis(0), pieces[at - 1].clone().into());
                let unpack = |padded: &[f32]| read_rows(padded, target, self.row_bytes as usize / 4, times);
                recorder.finish_download(download, unpack)?;
            }
        }
        Ok(matrix)
    }
}

/// The rows of a buffer that holds matrices of these heights, each where a binding may begin.
pub fn padded_rows(shape: &[usize]) -> usize {
    shape.iter().map(|&rows| rows.max(1).next_multiple_of(ROW_ALIGNMENT)).sum()
}
