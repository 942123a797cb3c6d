//! Collects entries as they come. Each thread fills its own collector.

use std::borrow::Cow;

use rayon::prelude::*;

use super::interner::Interner;
use super::labels::composed;
use super::{Labels, Mode, Partition, Tensor};
use crate::group::Processes;
use crate::limits::{MAX_MODE_LEN, MAX_ORDER};
use crate::pages::{Pages, Space};
use crate::{Error, Result};

const FIRST_BATCH: usize = 1 << 12;
const LARGEST_BATCH: usize = 1 << 20;

/// Entries in any order, perhaps repeated.
pub(super) struct Batch {
    /// Each entry's indices, side by side.
    pub indices: Pages<u32>,
    pub values: Pages<f64>,
    pub len: usize,
}

/// Entries given as indices. It grows by whole batches, so nothing is ever copied.
pub(crate) struct Batches {
    order: usize,
    pub(super) space: Space,
    pub(super) batches: Vec<Batch>,
}

impl Batches {
    pub fn new(order: usize, space: Space) -> Self {
        Self { order, space, batches: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, index: &[u32], value: f64) -> Result<()> {
        if !value.is_finite() {
            return Err(Error::data(format!("the value {value} is not a finite number")));
        }
        if value == 0.0 {
            return Ok(());
        }
        if self.batches.last().is_none_or(|batch| batch.len == batch.values.len()) {
            self.grow()?;
        }
        if let Some(batch) = self.batches.last_mut() {
            // A loop, since calling `memcpy` costs more than these few stores.
            for (to, &at) in batch.indices[batch.len * self.order..].iter_mut().zip(index) {
                *to = at;
            }
            batch.values[batch.len] = value;
            batch.len += 1;
        }
        Ok(())
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let capacity = self.batches.last().map_or(FIRST_BATCH, |last| (last.len * 16).min(LARGEST_BATCH));
        let (indices, values) = (self.space.zeroed(capacity * self.order)?, self.space.zeroed(capacity)?);
        self.batches.push(Batch { indices, values, len: 0 });
        Ok(())
    }

    /// Changes every entry's indices in place.
    pub fn renumber(&mut self, change: impl Fn(&mut [u32]) + Sync) {
        self.batches.par_iter_mut().for_each(|batch| {
            for index in batch.indices.chunks_exact_mut(self.order).take(batch.len) {
                change(index);
            }
        });
    }
}

/// Entries given as labels.
pub(crate) struct Builder {
    interners: Vec<Interner>,
    batches: Batches,
}

impl Builder {
    pub fn new(order: usize, space: Space) -> Self {
        Self {
            interners: (0..order).map(|_| Interner::default()).collect(),
            batches: Batches::new(order, space),
        }
    }

    /// A zero adds nothing, not even its labels, so that it cannot change a model.
    #[inline]
    pub fn push<'a>(&mut self, labels: impl Iterator<Item = &'a str>, value: f64) -> Result<()> {
        if value == 0.0 {
            return Ok(());
        }
        let mut index = [0; MAX_ORDER];
        for ((at, interner), label) in index.iter_mut().zip(&mut self.interners).zip(labels) {
            *at = interner.id(label);
            if *at as usize >= MAX_MODE_LEN {
                return Err(Error::too_large(format!("a mode has more than {MAX_MODE_LEN} labels")));
            }
        }
        self.batches.push(&index[..self.interners.len()], value)
    }

    /// Joins what the threads collected into one tensor.
    pub fn finish(builders: Vec<Self>, names: Vec<String>) -> Result<Tensor> {
        Self::finish_partition(builders, names, &Processes::alone())?.into_whole()
    }

    /// The same, where each process has collected some of the entries.
    pub fn finish_partition(
        builders: Vec<Self>,
        names: Vec<String>,
        processes: &Processes,
    ) -> Result<Partition> {
        let (mut labels, mut rows): (Vec<Labels>, Vec<Vec<u32>>) = (0..names.len())
            .into_par_iter()
            .map(|mode| {
                let seen = builders.iter().flat_map(|builder| builder.interners[mode].labels.iter());
                Labels::sorting(&seen.map(composed).collect::<Vec<Cow<str>>>())
            })
            .unzip();
        if let Some(group) = processes.group() {
            for (labels, rows) in labels.iter_mut().zip(&mut rows) {
                let (united, new_rows) = labels.united(group);
                for row in rows {
                    *row = new_rows[*row as usize];
                }
                *labels = united;
            }
        }
        let mut rows: Vec<&[u32]> = rows.iter().map(Vec::as_slice).collect();
        let mut collected = Vec::new();
        for Self { interners, mut batches } in builders {
            let own = rows.iter_mut().zip(&interners);
            let own: Vec<&[u32]> =
                own.filter_map(|(rows, interner)| rows.split_off(..interner.labels.len())).collect();
            batches.renumber(|index| {
                for (at, rows) in index.iter_mut().zip(&own) {
                    *at = rows[*at as usize];
                }
            });
            collected.push(batches);
        }
        let modes = names.into_iter().zip(labels).map(|(name, labels)| Mode::labelled(name, labels));
        Partition::assemble(modes.collect(), collected, processes)
    }
}
