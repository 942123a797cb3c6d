//! The entries that one process holds of a tensor, and the reductions over all processes' entries.
//!
//! Solvers, cuts and weighting see a tensor only as a [`Partition`], also in a single process. It
//! does not hand its entries out, so each total that it gives is the whole tensor's, and no caller
//! can forget the other processes. Every process must make the same calls in the same order.

use std::sync::Arc;

use rayon::prelude::*;

use super::route::gather_repeats;
use super::{Batches, Mode, Summary, Tensor};
use crate::group::Processes;
use crate::{Error, Note, Place, Result};

/// Entries that one task sums. Fixed, so that a sum does not depend on the thread count.
const TASK_ENTRIES: usize = 4096;

/// One process's part of a tensor, for [`Fit::run_partition`](crate::Fit::run_partition). It has all
/// labels and totals, but only some entries.
#[derive(Clone, Debug)]
pub struct Partition {
    own: Tensor,
    processes: Processes,
    /// Of all processes' entries. One process alone has its tensor's.
    summary: Option<Arc<Summary>>,
    has_entries: bool,
}

/// One entry, as a reduction sees it.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    indices: &'a [&'a [u32]],
    at: usize,
    pub value: f64,
}

impl Entry<'_> {
    #[inline]
    pub fn row(self, mode: usize) -> usize {
        self.indices[mode][self.at] as usize
    }
}

/// The partition of a process that is alone.
impl From<&Tensor> for Partition {
    fn from(tensor: &Tensor) -> Self {
        Self::new(tensor.clone(), Processes::alone())
    }
}

impl Partition {
    /// No two processes may hold an entry for the same cell.
    pub(crate) fn new(own: Tensor, processes: Processes) -> Self {
        let summary = processes.group().map(|group| Arc::new(Summary::of(&own).all_reduced(group)));
        Self { own, processes, summary, has_entries: true }
    }

    /// Sorts and sums the entries that the processes have collected, whose indices lie within `modes`.
    pub(crate) fn assemble(
        modes: Vec<Mode>,
        mut batches: Vec<Batches>,
        processes: &Processes,
    ) -> Result<Self> {
        if let Some(group) = processes.group() {
            batches = vec![gather_repeats(modes.len(), batches, group)?];
        }
        let shape: Vec<usize> = modes.iter().map(Mode::len).collect();
        let (indices, values) = super::sort::sort_and_sum(&shape, batches)?;
        if !processes.any(!values.is_empty()) {
            return Err(Error::data("there are no entries, or only zeros"));
        }
        Ok(Self::new(Tensor::sorted(modes, indices, values), processes.clone()))
    }

    /// This process's part of a tensor that all of them have.
    pub(crate) fn cut_from(whole: Tensor, processes: &Processes) -> Self {
        let Some(group) = processes.group() else { return Self::from(&whole) };
        let bound = |rank: usize| (whole.nonzeros() as u128 * rank as u128 / group.size() as u128) as usize;
        let entries = bound(group.rank())..bound(group.rank() + 1);
        let indices = whole.indices.iter().map(|rows| rows.slice(entries.clone())).collect();
        let own = Tensor::sorted(whole.modes.clone(), indices, whole.values.slice(entries));
        let summary = Some(Arc::new(whole.summary().clone()));
        Self { own, processes: processes.clone(), summary, has_entries: true }
    }

    /// The whole tensor, for code that visits the entries itself and so runs in one process only.
    pub(crate) fn whole(&self) -> Result<&Tensor> {
        match self.processes.group() {
            None => Ok(&self.own),
            Some(_) => Err(Error::options("this runs in one process only")),
        }
    }

    /// As [`Partition::whole`].
    pub(crate) fn into_whole(self) -> Result<Tensor> {
        self.whole().cloned()
    }

    /// For the code beside this file, which moves entries between processes.
    pub(super) fn own(&self) -> &Tensor {
        assert!(self.has_entries, "the entries were dropped once they had been laid out");
        &self.own
    }

    /// As [`Partition::own`].
    pub(super) fn into_parts(self) -> (Tensor, Processes) {
        (self.own, self.processes)
    }

    /// Frees the entries. Only the modes and the summary remain.
    pub(super) fn drop_entries(&mut self) -> Result<()> {
        (self.own, self.has_entries) = (Tensor::empty(self.own.modes.clone())?, false);
        Ok(())
    }

    pub(crate) fn with_first_negative(mut self, first: Option<(f64, Place)>) -> Self {
        self.own.first_negative = first;
        self
    }

    pub(crate) fn with_notes(mut self, notes: Vec<Note>) -> Self {
        self.own.notes = notes;
        self
    }

    /// As [`Tensor::mapped_file`].
    pub fn mapped_file(&self) -> Option<&crate::MappedFile> {
        self.own.mapped_file()
    }

    /// How its files were read.
    pub fn notes(&self) -> &[Note] {
        self.own.notes()
    }

    pub(crate) fn processes(&self) -> &Processes {
        &self.processes
    }

    pub(crate) fn modes(&self) -> &[Mode] {
        self.own.modes()
    }

    pub(crate) fn order(&self) -> usize {
        self.own.order()
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        self.own.shape()
    }

    pub(crate) fn summary(&self) -> &Summary {
        self.summary.as_deref().unwrap_or_else(|| self.own.summary())
    }

    pub(crate) fn nonzeros(&self) -> u64 {
        match &self.summary {
            Some(summary) => summary.marginals[0].entries.iter().sum(),
            None => self.own.nonzeros() as u64,
        }
    }

    /// A negative value of the input if there was one, and where it stood if that is known.
    pub(crate) fn negative_value(&self) -> Option<(f64, Option<Place>)> {
        match &self.own.first_negative {
            Some((value, place)) => Some((*value, Some(place.clone()))),
            None => Some((self.summary().smallest, None)).filter(|(value, _)| *value < 0.0),
        }
    }

    fn indices(&self) -> Vec<&[u32]> {
        (0..self.order()).map(|mode| self.own().indices(mode)).collect()
    }

    /// Σ term(entry).
    pub(crate) fn sum(&self, term: impl Fn(Entry) -> f64 + Sync) -> f64 {
        let indices = &self.indices()[..];
        let task = |(task, values): (usize, &[f64])| {
            let entries =
                (task * TASK_ENTRIES..).zip(values).map(|(at, &value)| Entry { indices, at, value });
            entries.map(&term).sum::<f64>()
        };
        let parts: Vec<f64> = self.own().values().par_chunks(TASK_ENTRIES).enumerate().map(task).collect();
        let mut sum = [parts.iter().sum()];
        self.processes.all_reduce(&mut sum);
        sum[0]
    }

    pub(crate) fn count(&self, is_counted: impl Fn(Entry) -> bool + Sync) -> u64 {
        self.sum(|entry| is_counted(entry).into()) as u64
    }

    /// Whether all values are whole and positive.
    pub(crate) fn holds_counts(&self) -> bool {
        self.count(|Entry { value, .. }| value < 0.0 || value != value as u64 as f64) == 0
    }

    /// For a message: the first of this process's entries for which `describe` has an answer.
    pub(crate) fn example<T>(&self, describe: impl Fn(Entry) -> Option<T>) -> Option<T> {
        let indices = &self.indices()[..];
        self.own().values().iter().enumerate().find_map(|(at, &value)| describe(Entry { indices, at, value }))
    }

    /// Σ term(value) over each row's entries.
    pub(crate) fn row_sums(&self, mode: usize, term: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut sums = self.own().row_sums(mode, term);
        self.processes.all_reduce(&mut sums);
        sums
    }

    /// Some work for each of the first modes: side by side, unless other processes must keep in step.
    pub(super) fn by_mode<T: Send>(&self, modes: usize, work: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
        match self.processes.group() {
            Some(_) => (0..modes).map(work).collect(),
            None => (0..modes).into_par_iter().map(work).collect(),
        }
    }

    /// The same modes with other values, or `None` if all are zero.
    pub(crate) fn mapped(&self, new_value: impl Fn(Entry) -> f64 + Sync) -> Result<Option<Self>> {
        let indices = &self.indices()[..];
        let own = self.own().with_values(|at, value| new_value(Entry { indices, at, value }))?;
        Ok(self.processes.any(own.nonzeros() > 0).then(|| Self::new(own, self.processes.clone())))
    }

    /// The entries again, at `row(entry, new mode)` in new modes. An entry with no row is left out.
    pub(crate) fn rebuilt(
        &self,
        modes: Vec<Mode>,
        row: impl Fn(Entry, usize) -> Option<u32> + Sync,
    ) -> Result<Self> {
        let (own, indices) = (self.own(), &self.indices()[..]);
        let entry = |at: usize| Entry { indices, at, value: own.values[at] };
        let batches = own.moved_entries(modes.len(), |at, mode| row(entry(at), mode))?;
        Ok(Self::assemble(modes, batches, &self.processes)?.with_first_negative(own.first_negative.clone()))
    }
}
