//! A tensor as solvers see it: empty rows left out, and values scaled into the range of `f32`.

use rayon::prelude::*;

use super::owners::Owners;
use super::{Layout, Partition};
use crate::Result;
use crate::pages::Space;

/// The largest scaled value has this exponent. It leaves room below for the tiny cells of a
/// very sparse model, and room above for squares.
const LARGEST_EXPONENT: i32 = 15;

pub(crate) struct Problem {
    pub data: Partition,
    /// A power of two, so scaling loses nothing.
    pub scale: f64,
    pub modes: Vec<Rows>,
    /// Set once the rows have been dealt out to several processes.
    owners: Option<Owners>,
}

/// The rows of one mode that take part. The others get a factor row of zeros, with no work.
pub(crate) struct Rows {
    /// The tensor's index of each row.
    pub indices: Vec<u32>,
    /// The inverse, unless every row takes part.
    row_of: Option<Vec<u32>>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    #[inline]
    pub fn row(&self, index: u32) -> u32 {
        self.row_of.as_ref().map_or(index, |rows| rows[index as usize])
    }
}

impl Problem {
    /// Modes in `whole` keep their empty rows: a fixed factor counts even where there is no data.
    pub fn new(data: impl Into<Partition>, whole: &[usize]) -> Self {
        let data: Partition = data.into();
        let summary = data.summary();
        let largest = summary.largest.max(-summary.smallest);
        let exponent = (largest.to_bits() >> 52) as i32 - 1023;
        let rows = |(mode, marginal): (usize, &super::Marginal)| {
            let takes_part = |&index: &u32| marginal.entries[index as usize] > 0 || whole.contains(&mode);
            let indices: Vec<u32> = (0..marginal.entries.len() as u32).filter(takes_part).collect();
            let row_of = (indices.len() < marginal.entries.len()).then(|| {
                let mut row_of = vec![0; marginal.entries.len()];
                for (&index, row) in indices.iter().zip(0..) {
                    row_of[index as usize] = row;
                }
                row_of
            });
            Rows { indices, row_of }
        };
        let modes = summary.marginals.par_iter().enumerate().map(rows).collect();
        Self { data, scale: 2f64.powi(LARGEST_EXPONENT - exponent), modes, owners: None }
    }

    /// If there are several processes, deals out the rows of a model of this rank. The entries then
    /// live on in the layouts only.
    pub fn distributed(mut self, rank: usize) -> Result<Self> {
        if let Some(group) = self.data.processes().group() {
            self.owners = Some(Owners::new(&self, rank, group)?);
            self.data.drop_entries()?;
        }
        Ok(self)
    }

    pub fn owners(&self) -> Option<&Owners> {
        self.owners.as_ref()
    }

    /// A checksum of the modes and entries.
    pub fn checksum(&self) -> u32 {
        self.owners().map_or_else(|| self.data.own().checksum(), |owners| owners.checksum)
    }

    /// The memory that the entries will take with this many layouts, unless those exist already.
    pub fn bytes_in_memory(&self, layouts: usize) -> u64 {
        if self.owners.is_some() { 0 } else { self.data.own().bytes_in_memory(layouts) }
    }

    pub fn order(&self) -> usize {
        self.modes.len()
    }

    pub fn shape(&self) -> Vec<usize> {
        self.modes.iter().map(Rows::len).collect()
    }

    /// By mode, the rows that this process's backend holds: all, if it is alone.
    pub fn held_rows(&self) -> Vec<usize> {
        match self.owners() {
            Some(owners) => owners.modes.iter().map(|held| held.rows.len()).collect(),
            None => self.shape(),
        }
    }

    /// By mode, how many of the first of those it refits.
    pub fn own_rows(&self) -> Vec<usize> {
        match self.owners() {
            Some(owners) => owners.modes.iter().map(|held| held.own).collect(),
            None => self.shape(),
        }
    }

    /// Whether this process does what only one of them must.
    pub fn is_first(&self) -> bool {
        self.data.processes().is_first()
    }

    /// The sum of the scaled values.
    pub fn total(&self) -> f64 {
        self.data.summary().total * self.scale
    }

    /// The entries grouped by the rows of `mode`.
    pub fn layout(&self, mode: usize) -> Result<Layout> {
        if let Some(owners) = &self.owners {
            return Ok(owners.layouts[mode].clone());
        }
        // A prepared file's layouts leave out the empty rows of every mode.
        let marginals = &self.data.summary().marginals;
        let no_empty_rows = |(rows, marginal): (&Rows, &super::Marginal)| {
            rows.indices.iter().all(|&index| marginal.entries[index as usize] > 0)
        };
        match self.data.own().layouts.get(mode) {
            Some(layout) if self.modes.iter().zip(marginals).all(no_empty_rows) => Ok(layout.clone()),
            _ => Layout::build(self, mode, &Space::Memory),
        }
    }
}
