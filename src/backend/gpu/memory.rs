//! Buffers on the device, counted against a budget.

use std::ops::Range;

use bytesize::ByteSize;
use wgpu::BufferUsages;

use super::context::Context;
use crate::{Error, Hint, Result, Setting};

/// The most bytes in one transfer.
pub const MOST_TRANSFER_BYTES: u64 = 16 << 20;

/// A range of a buffer's bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Region {
    pub buffer: wgpu::Buffer,
    pub bytes: Range<u64>,
}

impl Region {
    pub fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// A range within this one.
    pub fn part(&self, bytes: Range<u64>) -> Self {
        Self {
            buffer: self.buffer.clone(),
            bytes: self.bytes.start + bytes.start..self.bytes.start + bytes.end,
        }
    }
}

pub struct Memory<'a> {
    pub context: &'a Context,
    pub budget: u64,
    pub used: u64,
    /// The most bytes in one buffer.
    pub binding: u64,
    /// The size of a buffer that the device refused, although the budget allowed it.
    pub refused: Option<u64>,
    /// Where a test's device runs out.
    #[cfg(test)]
    pub capacity: u64,
}

impl<'a> Memory<'a> {
    pub fn new(context: &'a Context, budget: u64, binding: Option<u64>) -> Self {
        Self {
            context,
            budget,
            used: 0,
            binding: context.binding_limit().min(binding.unwrap_or(u64::MAX)),
            refused: None,
            #[cfg(test)]
            capacity: u64::MAX,
        }
    }

    pub fn left(&self) -> u64 {
        self.budget.saturating_sub(self.used)
    }

    /// The most bytes in one transfer. Staging buffers may lie on the card too, so they must fit the
    /// reserve that the budget leaves.
    pub fn transfer_bytes(&self) -> u64 {
        1 << (self.budget / 32).clamp(256 << 10, MOST_TRANSFER_BYTES).ilog2()
    }

    /// The size of a working buffer through which a large matrix goes in pieces. It depends on the
    /// budget, so where the pieces end must change no bit of a result.
    pub fn scratch_bytes(&self) -> u64 {
        (self.left() / 4).min(self.binding).min(256 << 20)
    }

    /// A zeroed storage buffer. An empty one still fills a binding that a kernel does not use.
    ///
    /// Past the budget it is only counted, so that [`Memory::ensure_left`] can name all that a job
    /// needs. That must be called before any buffer is used.
    pub fn allocate(&mut self, bytes: u64) -> Result<Region> {
        let bytes = bytes.max(1).next_multiple_of(16);
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let is_allowed = bytes <= self.left();
        let buffer = self.context.buffer(if is_allowed { bytes } else { 16 }, usage);
        #[cfg(test)]
        let buffer = buffer.filter(|_| self.used + bytes <= self.capacity);
        self.context.check()?;
        self.refused = (buffer.is_none() && is_allowed).then_some(bytes);
        let buffer = buffer.ok_or_else(|| {
            let cause = format!(
                "{} is out of memory at {}, before it holds the factors",
                self.context.info.name,
                ByteSize(self.used + bytes)
            );
            Error::out_of_memory(cause).with_hint(Hint::Lower(Setting::Rank)).with_hint(Hint::use_the_cpu())
        })?;
        self.used += bytes;
        Ok(Region { buffer, bytes: 0..bytes })
    }

    /// Refuses a run that needs `bytes` more than it has taken, if they are past the budget.
    pub fn ensure_left(&self, bytes: u64) -> Result<()> {
        if self.used + bytes > self.budget {
            // Rounded up to the digits that are shown, so that a budget of this size is enough.
            let tenth = 1024_u64.pow((self.used + bytes).ilog(1024)).div_ceil(10);
            let (needed, budget) =
                (ByteSize((self.used + bytes).next_multiple_of(tenth)), ByteSize(self.budget));
            let cause = format!(
                "the factors and working buffers need at least {needed} of memory on {}, but may use {budget}",
                self.context.info.name
            );
            return Err(Error::out_of_memory(cause)
                .with_hint(Hint::Lower(Setting::Rank))
                .with_hint(Hint::use_the_cpu())
                .with_hint("free some of the card")
                .with_hint(Hint::Raise(Setting::GpuMemory)));
        }
        Ok(())
    }
}
