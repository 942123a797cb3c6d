//! Bytes to the device and back, through buffers that the host maps and that are used again.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::Duration;

use wgpu::BufferUsages;

use super::context::Context;
use super::memory::Region;
use super::recorder::{Recorder, buffer};
use crate::Result;

/// The host fills one staging buffer while the device copies from another.
const STAGING_BUFFERS: usize = 3;
/// An upload of this size is submitted at once, so that the device copies while the host goes on.
const EAGER_BYTES: u64 = 64 << 10;
/// A download ends with the device's count of marks.
const MARK_BYTES: u64 = 4;

/// A host-visible buffer that is mapped once its submission has run.
struct Mapping {
    buffer: wgpu::Buffer,
    submission: Option<wgpu::SubmissionIndex>,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Mapping {
    fn after(submission: Option<wgpu::SubmissionIndex>, buffer: wgpu::Buffer, mode: wgpu::MapMode) -> Self {
        let (sender, mapped) = mpsc::channel();
        buffer.map_async(mode, .., move |result| drop(sender.send(result)));
        Self { buffer, submission, mapped }
    }

    fn wait(self, context: &Context) -> Result<wgpu::Buffer> {
        loop {
            context.wait(self.submission.clone())?;
            // Another thread's poll may be the one that runs the callback.
            match self.mapped.recv_timeout(Duration::from_millis(1)) {
                Ok(result) => return result.map(|()| self.buffer).map_err(|error| context.failed(error)),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(error) => return Err(context.failed(error)),
            }
        }
    }
}

/// Bytes that are on their way back.
pub struct Download {
    mapping: Mapping,
    len: u64,
    /// How many marks must have run by then.
    marks: u32,
}

pub struct Transfers {
    /// The most bytes in one.
    pub most_bytes: u64,
    /// Staging buffers whose copies are recorded, but not yet submitted.
    unsent: Vec<wgpu::Buffer>,
    /// The others, oldest first.
    staging: VecDeque<Mapping>,
    /// The buffers of finished downloads.
    idle: Vec<wgpu::Buffer>,
}

impl Transfers {
    pub fn new(most_bytes: u64) -> Self {
        Self { most_bytes, unsent: Vec::new(), staging: VecDeque::new(), idle: Vec::new() }
    }

    pub fn were_sent(&mut self, submission: &wgpu::SubmissionIndex) {
        for buffer in self.unsent.drain(..) {
            self.staging.push_back(Mapping::after(Some(submission.clone()), buffer, wgpu::MapMode::Write));
        }
    }
}

impl Recorder {
    /// Writes `parts` one after another, once what is recorded so far has run. The host copies
    /// into a staging buffer while the device is still at work.
    pub fn upload(&mut self, to: &Region, parts: &[&[u8]]) -> Result<()> {
        let total: u64 = parts.iter().map(|part| part.len() as u64).sum();
        let mut parts: VecDeque<&[u8]> = parts.iter().copied().collect();
        for offset in (0..total).step_by(self.transfers.most_bytes as usize) {
            let len = self.transfers.most_bytes.min(total - offset);
            let staging = self.staging_buffer(len)?;
            let mut view = staging.get_mapped_range_mut(..len).map_err(|error| self.context.failed(error))?;
            let mut filled = 0;
            while let Some(part) = parts.pop_front() {
                let (now, later) = part.split_at(part.len().min(len as usize - filled));
                view.slice(filled..filled + now.len()).copy_from_slice(now);
                filled += now.len();
                if !later.is_empty() {
                    parts.push_front(later);
                    break;
                }
            }
            drop(view);
            staging.unmap();
            self.copy(&Region { buffer: staging.clone(), bytes: 0..len }, &to.part(offset..offset + len));
            self.transfers.unsent.push(staging);
            if len >= EAGER_BYTES || self.transfers.unsent.len() == STAGING_BUFFERS {
                self.submit()?;
            }
        }
        Ok(())
    }

    /// A mapped buffer of at least `len` bytes: the oldest of the ring, if it is large enough.
    fn staging_buffer(&mut self, len: u64) -> Result<wgpu::Buffer> {
        let Transfers { unsent, staging, .. } = &mut self.transfers;
        let mut finished = None;
        if unsent.len() + staging.len() == STAGING_BUFFERS
            && let Some(oldest) = staging.pop_front()
        {
            finished = oldest.submission.clone();
            let oldest = oldest.wait(&self.context)?;
            if oldest.size() >= len {
                return Ok(oldest);
            }
        }
        let usage = BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC;
        let new = buffer(&self.context, len.next_power_of_two().max(EAGER_BYTES), usage)?;
        // Any poll maps a new buffer. One for an old submission does not wait for the later ones.
        let old = finished.or_else(|| staging.front().and_then(|oldest| oldest.submission.clone()));
        Mapping::after(old, new, wgpu::MapMode::Write).wait(&self.context)
    }

    /// Submits what is recorded, and starts to read `from` back.
    pub fn start_download(&mut self, from: &Region) -> Result<Download> {
        // Sizes that are powers of two recur, so few buffers are ever made.
        let (len, size) = (from.len(), from.len().next_power_of_two().max(16) + 4 * MARK_BYTES);
        let idle = &mut self.transfers.idle;
        let buffer = match idle.iter().position(|buffer| buffer.size() == size) {
            Some(at) => idle.swap_remove(at),
            None => buffer(&self.context, size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?,
        };
        let to = Region { buffer: buffer.clone(), bytes: 0..size };
        self.mark()?;
        self.copy(from, &to);
        self.copy(&self.finished.clone(), &to.part(len..len + MARK_BYTES));
        let submission = self.send()?;
        let mapping = Mapping::after(Some(submission), buffer, wgpu::MapMode::Read);
        Ok(Download { mapping, len, marks: self.marks })
    }

    /// Waits for a download, and checks that every submission before it really ran.
    pub fn finish_download(&mut self, download: Download, read: impl FnOnce(&[f32])) -> Result<()> {
        let context = &self.context;
        let buffer = download.mapping.wait(context)?;
        let view = buffer.get_mapped_range(..).map_err(|error| context.failed(error))?;
        let words: &[f32] = bytemuck::try_cast_slice(&view).map_err(|error| context.failed(error))?;
        let (data, rest) = words.split_at(download.len as usize / 4);
        if rest[0].to_bits() != download.marks {
            return Err(context.failed("it dropped some of its work, perhaps at a watchdog's time limit"));
        }
        read(data);
        drop(view);
        buffer.unmap();
        self.transfers.idle.push(buffer);
        Ok(())
    }

    /// Reads a small region back, and waits for it.
    pub fn download(&mut self, from: &Region) -> Result<Vec<f32>> {
        let (download, mut cells) = (self.start_download(from)?, Vec::new());
        self.finish_download(download, |found| cells.extend(found))?;
        Ok(cells)
    }

    /// Waits for everything recorded so far.
    pub fn finish(&mut self) -> Result<()> {
        self.download(&self.finished.clone()).map(drop)
    }
}
