//! The factors on the device, and how a sparse pass reaches those that it gathers from.
//!
//! | The factors | The pass binds |
//! |---|---|
//! | fit one binding together | that one buffer |
//! | do not, and the adapter has a binding for each other mode | one block of each |
//! | do not, and it has too few | a few *windows*, into which those blocks are copied |

use super::kernels::{Kernels, OWN_BINDINGS};
use super::matrix::{BlockedMatrix, aligned_rows, padded_rows};
use super::memory::{Memory, Region};
use super::recorder::Recorder;
use crate::Result;
use crate::backend::Precision;

/// How factors of some shape are stored.
#[derive(Clone, Copy)]
pub struct Storage {
    pub block_rows: usize,
    /// The buffers that a pass gathers from.
    pub sources: usize,
    is_one_buffer: bool,
    /// The blocks in a window, or 0 if there are no windows.
    per_window: usize,
}

impl Storage {
    pub fn choose(memory: &Memory, kernels: &Kernels, shape: &[usize]) -> Self {
        let block_rows = aligned_rows(memory.binding, kernels.row_bytes());
        let gathers = shape.len() - 1;
        let free_bindings = memory.context.most_bindings().saturating_sub(OWN_BINDINGS).max(1);
        if padded_rows(shape) <= block_rows {
            Self { block_rows, sources: 1, is_one_buffer: true, per_window: 0 }
        } else if gathers <= free_bindings {
            Self { block_rows, sources: gathers, is_one_buffer: false, per_window: 0 }
        } else {
            let per_window = gathers.div_ceil(free_bindings);
            let block_rows = aligned_rows(memory.binding / per_window as u64, kernels.row_bytes());
            Self { block_rows, sources: free_bindings, is_one_buffer: false, per_window }
        }
    }

    fn allocate(self, memory: &mut Memory, shape: &[usize], row_bytes: u64) -> Result<Vec<BlockedMatrix>> {
        if self.is_one_buffer {
            return BlockedMatrix::side_by_side(memory, shape, row_bytes);
        }
        shape.iter().map(|&rows| BlockedMatrix::new(memory, rows, self.block_rows, row_bytes)).collect()
    }
}

pub struct Factors {
    pub storage: Storage,
    pub full: Vec<BlockedMatrix>,
    /// Empty in full precision.
    pub mirrors: Vec<BlockedMatrix>,
    windows: Vec<Region>,
    /// The rows that a window has for each of its blocks.
    window_rows: usize,
    row_bytes: u64,
}

/// What a pass over one tile binds.
pub struct Gathers {
    pub sources: Vec<Region>,
    /// Each gathered block's first row in its source.
    pub offsets: [u32; 8],
}

impl Factors {
    pub fn new(memory: &mut Memory, kernels: &Kernels, storage: Storage, shape: &[usize]) -> Result<Self> {
        let row_bytes = kernels.row_bytes();
        let full = storage.allocate(memory, shape, row_bytes)?;
        let mirrors = match kernels.setup.precision {
            Precision::F32 => Vec::new(),
            Precision::Mixed => storage.allocate(memory, shape, row_bytes / 2)?,
        };
        // A mirror's last block may be padded by one row, to fill a `vec4`.
        let longest = shape.iter().map(|&rows| padded_rows(&[rows])).max().unwrap_or(0);
        let window_rows = storage.block_rows.min(longest);
        let window_bytes = (storage.per_window * window_rows) as u64 * row_bytes;
        let windows = if storage.per_window > 0 { storage.sources } else { 0 };
        let windows = (0..windows).map(|_| memory.allocate(window_bytes)).collect::<Result<_>>()?;
        Ok(Self { storage, full, mirrors, windows, window_rows, row_bytes })
    }

    /// Makes one block of each mode but `mode` readable. `earlier` are the blocks of the pass's
    /// previous tile, which the windows still hold.
    pub fn gathers(
        &self,
        recorder: &mut Recorder,
        mode: usize,
        from_mirror: bool,
        blocks: &[usize],
        earlier: Option<&[usize]>,
    ) -> Gathers {
        let (matrices, row_bytes) =
            if from_mirror { (&self.mirrors, self.row_bytes / 2) } else { (&self.full, self.row_bytes) };
        let mut gathers = Gathers { sources: self.windows.clone(), offsets: [0; 8] };
        for (gather, other) in (0..matrices.len()).filter(|&other| other != mode).enumerate() {
            if self.windows.is_empty() {
                let (buffer, first_row) = matrices[other].in_buffer(blocks[gather]);
                gathers.offsets[gather] = first_row;
                gathers.sources.push(buffer);
                continue;
            }
            let first_row = gather / self.windows.len() * self.window_rows;
            gathers.offsets[gather] = first_row as u32;
            if earlier.is_none_or(|earlier| earlier[gather] != blocks[gather]) {
                let (block, first) = (&matrices[other].blocks[blocks[gather]], first_row as u64 * row_bytes);
                let window = &self.windows[gather % self.windows.len()];
                recorder.copy(block, &window.part(first..first + block.len()));
            }
        }
        gathers.sources.truncate(self.storage.sources);
        gathers
    }
}
