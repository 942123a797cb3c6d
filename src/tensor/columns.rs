//! A tensor from arrays that another library holds, one per mode.

use rayon::prelude::*;

use super::{Batches, Labels, Mode, Tensor, composed, indexed_modes};
use crate::limits::MAX_ORDER;
use crate::pages::Space;
use crate::{Error, Result};

/// One mode of [`Tensor::from_columns`].
#[derive(Clone, Copy, Debug)]
pub struct Column<'a> {
    /// The mode's name, if it has one.
    pub name: Option<&'a str>,
    /// Each entry's row, counted from 0.
    pub rows: &'a [u32],
    /// The number of rows.
    pub len: usize,
    /// Each row's label, if they have any. They may be in any order, and equal ones merge.
    pub labels: Option<&'a [String]>,
}

impl Tensor {
    /// Builds a tensor on all threads, summing repeated tuples.
    pub fn from_columns(columns: &[Column], values: &[f64]) -> Result<Self> {
        let mut modes = indexed_modes(&columns.iter().map(|column| column.len).collect::<Vec<_>>())?;
        let mut new_rows = Vec::new();
        for (Column { name, rows, len, labels }, mode) in columns.iter().zip(&mut modes) {
            if let Some(name) = *name {
                mode.name = name.into();
            }
            if rows.len() != values.len() || labels.is_some_and(|labels| labels.len() != *len) {
                return Err(Error::data(format!(
                    "{} needs an index for each value, and any labels for each row",
                    mode.name
                )));
            } else if let Some(row) = rows.iter().copied().max().filter(|&row| row as usize >= *len) {
                return Err(Error::data(format!(
                    "the index {row} lies outside {}, which has {len} rows",
                    mode.name
                )));
            }
            if let Some(labels) = labels {
                let (sorted, rows) =
                    Labels::sorting(&labels.iter().map(|label| composed(label)).collect::<Vec<_>>());
                *mode = Mode::labelled(mode.name.clone(), sorted);
                new_rows.push(Some(rows));
            } else {
                new_rows.push(None);
            }
        }
        let len = values.len().div_ceil(rayon::current_num_threads()).max(1);
        let of_chunk = |(at, values): (usize, &[f64])| {
            let (mut batches, mut index) = (Batches::new(columns.len(), Space::Memory), [0; MAX_ORDER]);
            for (entry, &value) in (at * len..).zip(values) {
                for ((to, column), new_rows) in index.iter_mut().zip(columns).zip(&new_rows) {
                    *to = new_rows
                        .as_ref()
                        .map_or(column.rows[entry], |rows: &Vec<u32>| rows[column.rows[entry] as usize]);
                }
                batches.push(&index[..columns.len()], value)?;
            }
            Ok(batches)
        };
        Self::assemble(modes, values.par_chunks(len).enumerate().map(of_chunk).collect::<Result<_>>()?)
    }
}
