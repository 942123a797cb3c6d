//! Collects the objective on the device, and reads it back without stalling the queue.

use std::collections::VecDeque;

use super::kernels::{Kernel, Params, Term};
use super::memory::{Memory, Region};
use super::recorder::Recorder;
use super::transfer::Download;
use crate::Result;
use crate::backend::Measure;

/// The partial sums of a loss, and as many of a penalty, make one record.
const PARTIALS: usize = 1024;
const RECORD_BYTES: u64 = 2 * PARTIALS as u64 * 4;
const MOST_RECORDS: usize = 8;

pub struct LossReadback {
    records: Region,
    /// The records that are complete, but not yet on their way back.
    complete: usize,
    /// Whether terms were added to the record after those.
    is_begun: bool,
    /// Whether the records still hold sums that have been sent or dropped.
    is_stale: bool,
    in_flight: VecDeque<Download>,
    measures: Vec<Measure>,
}

impl LossReadback {
    pub fn new(memory: &mut Memory) -> Result<Self> {
        Ok(Self {
            records: memory.allocate(MOST_RECORDS as u64 * RECORD_BYTES)?,
            complete: 0,
            is_begun: false,
            is_stale: false,
            in_flight: VecDeque::new(),
            measures: Vec::new(),
        })
    }

    pub fn forget(&mut self) {
        (self.complete, self.is_begun, self.is_stale) = (0, false, true);
        self.in_flight.clear();
        self.measures.clear();
    }

    /// Drops the terms of a measured pass that no measure followed.
    pub fn restart(&mut self, recorder: &mut Recorder) {
        if std::mem::take(&mut self.is_begun) {
            let first = self.complete as u64 * RECORD_BYTES;
            recorder.clear(&self.records.part(first..first + RECORD_BYTES));
        }
    }

    fn refresh(&mut self, recorder: &mut Recorder) {
        if std::mem::take(&mut self.is_stale) {
            recorder.clear(&self.records);
        }
    }

    /// `inputs` are the three that `shaders/measure.wgsl` reads.
    pub fn add(
        &mut self,
        recorder: &mut Recorder,
        term: Term,
        inputs: [&Region; 3],
        params: Params,
    ) -> Result<()> {
        self.refresh(recorder);
        self.is_begun = true;
        let first = ((2 * self.complete + usize::from(term == Term::Penalty)) * PARTIALS) as u32;
        let bindings = [inputs[0], inputs[1], inputs[2], &self.records];
        let workgroups = (params.count as usize).div_ceil(4 * 256).min(PARTIALS);
        recorder.dispatch(Kernel::Measure(term), &bindings, Params { first, ..params }, workgroups)
    }

    pub fn end_record(&mut self, recorder: &mut Recorder) -> Result<()> {
        // A process with no rows of its own may have added nothing.
        self.refresh(recorder);
        (self.complete, self.is_begun) = (self.complete + 1, false);
        if self.complete == MOST_RECORDS { self.send(recorder) } else { Ok(()) }
    }

    fn send(&mut self, recorder: &mut Recorder) -> Result<()> {
        if self.complete > 0 {
            let complete = self.records.part(0..self.complete as u64 * RECORD_BYTES);
            self.in_flight.push_back(recorder.start_download(&complete)?);
            (self.complete, self.is_begun, self.is_stale) = (0, false, true);
        }
        Ok(())
    }

    pub fn measures(&mut self, recorder: &mut Recorder, count: usize) -> Result<&[Measure]> {
        self.send(recorder)?;
        while self.measures.len() < count
            && let Some(download) = self.in_flight.pop_front()
        {
            let sum = |partials: &[f32]| partials.iter().copied().map(f64::from).sum();
            let measure = |record: &[f32]| Measure {
                loss: sum(&record[..PARTIALS]),
                penalty: sum(&record[PARTIALS..]),
            };
            let read =
                |records: &[f32]| self.measures.extend(records.chunks_exact(2 * PARTIALS).map(measure));
            recorder.finish_download(download, read)?;
        }
        Ok(&self.measures[..count])
    }
}
