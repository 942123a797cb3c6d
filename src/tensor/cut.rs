//! Leaves out rare entries and rare labels.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Entry, Labels, Mode, Partition, Tensor};
use crate::pages::{Pages, parts_mut};
use crate::{Error, Hint, Result, Setting};

/// What to leave out of a tensor. Both cuts go by the tensor as it was before either.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cuts {
    /// Drops the entries that are smaller than this, once repeated tuples are summed.
    pub min_count: f64,
    /// Keeps only the most frequent labels: one number for all modes, or one for each. 0 leaves a
    /// mode whole.
    pub keep: Vec<usize>,
}

impl Cuts {
    /// The most labels of each mode.
    pub(crate) fn most_labels(&self, order: usize) -> Result<Vec<usize>> {
        if !(self.min_count >= 0.0 && self.min_count.is_finite()) {
            return Err(Error::out_of_range(
                Setting::MinCount,
                self.min_count,
                "a finite number of 0 or more",
            ));
        }
        let most = |&most: &usize| if most == 0 { usize::MAX } else { most };
        match self.keep.len() {
            0 | 1 => Ok(vec![self.keep.first().map_or(usize::MAX, most); order]),
            len if len == order => Ok(self.keep.iter().map(most).collect()),
            len => Err(Error::wrong_length(Setting::Keep, len, order)
                .with_hint("give one for each mode, with 0 for a mode to leave whole")),
        }
    }

    pub(crate) fn nothing_left() -> Error {
        Error::data("the cuts leave no entries")
            .with_hint(Hint::Lower(Setting::MinCount))
            .with_hint(Hint::Raise(Setting::Keep))
    }
}

/// Marks the `most` rows with the largest totals. Of equals, the first rows win.
pub(crate) fn most_frequent(totals: &[f64], most: usize) -> Vec<bool> {
    let mut is_kept = vec![true; totals.len()];
    if most < totals.len() {
        let mut rows: Vec<usize> = (0..totals.len()).collect();
        rows.select_nth_unstable_by(most, |&a, &b| totals[b].total_cmp(&totals[a]).then(a.cmp(&b)));
        for &row in &rows[most..] {
            is_kept[row] = false;
        }
    }
    is_kept
}

impl Mode {
    /// The mode with only the marked labels, and each old row's new one. Indices keep their meaning.
    pub(crate) fn retaining(&self, is_kept: &[bool]) -> (Self, Vec<u32>) {
        let Some(labels) = &self.labels else { return (self.clone(), (0..self.len as u32).collect()) };
        let kept = labels.iter().zip(is_kept).filter_map(|(label, &is_kept)| is_kept.then_some(label));
        let (mut rows, mut next) = (Vec::with_capacity(is_kept.len()), 0);
        for &is_kept in is_kept {
            rows.push(next);
            next += u32::from(is_kept);
        }
        (Labels::from_sorted(kept).map_or(self.clone(), |kept| Self::labelled(self.name.clone(), kept)), rows)
    }
}

impl Tensor {
    /// The tensor without its rare entries and labels. A label's frequency is the sum of its values'
    /// sizes, and ties go by Unicode order. Labels that are left with no entry go too.
    ///
    /// ```
    /// let rows = [(["dog", "bone"], 5.0), (["dog", "ball"], 1.0), (["cat", "fish"], 2.0)];
    /// let counts = polyad::Tensor::from_labels(&["subject", "object"], rows)?;
    /// assert_eq!(counts.cut(&polyad::Cuts { min_count: 2.0, keep: vec![1, 0] })?.values(), [5.0]);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn cut(&self, cuts: &Cuts) -> Result<Self> {
        Partition::from(self).cut(cuts)?.into_whole()
    }

    /// The same modes with `value(entry, old value)` as values, or `None` if all are zero.
    pub(crate) fn mapped(&self, value: impl Fn(usize, f64) -> f64 + Sync) -> Result<Option<Self>> {
        Ok(Some(self.with_values(value)?).filter(|tensor| tensor.nonzeros() > 0))
    }

    /// As [`Tensor::mapped`], but it may have no entries.
    pub(super) fn with_values(&self, value: impl Fn(usize, f64) -> f64 + Sync) -> Result<Self> {
        let mut values = Pages::zeroed(self.nonzeros())?;
        let cells = values.par_iter_mut().zip(self.values()).enumerate().with_min_len(CHUNK);
        cells.for_each(|(entry, (new, &old))| *new = value(entry, old));
        let counts: Vec<usize> = values
            .par_chunks(CHUNK)
            .map(|chunk| chunk.iter().filter(|&&value| value != 0.0).count())
            .collect();
        let has_negative = self.first_negative.is_some() && values.iter().any(|&value| value < 0.0);
        let first_negative = if has_negative { self.first_negative.clone() } else { None };
        let (indices, values) = if counts.iter().sum::<usize>() == values.len() {
            (self.indices.clone(), values.freeze()?)
        } else {
            let indices = self.indices.iter().map(|rows| where_nonzero(rows, &values, &counts)?.freeze());
            (indices.collect::<Result<_>>()?, where_nonzero(&values, &values, &counts)?.freeze()?)
        };
        Ok(Self { first_negative, ..Self::sorted(self.modes.clone(), indices, values) })
    }
}

impl Partition {
    pub(crate) fn cut(self, cuts: &Cuts) -> Result<Self> {
        let most = cuts.most_labels(self.order())?;
        if cuts.min_count == 0.0 && self.modes().iter().zip(&most).all(|(mode, &most)| mode.len <= most) {
            return Ok(self);
        }
        let is_kept =
            self.by_mode(self.order(), |mode| most_frequent(&self.row_sums(mode, f64::abs), most[mode]));
        self.retaining(&is_kept, cuts.min_count)
    }

    /// Only the entries of at least this size whose rows are all marked.
    pub(crate) fn retaining(&self, is_kept: &[Vec<bool>], least: f64) -> Result<Self> {
        let stays = |entry: Entry| {
            entry.value.abs() >= least
                && is_kept.iter().enumerate().all(|(mode, is_kept)| is_kept[entry.row(mode)])
        };
        let cut = self.mapped(|entry| if stays(entry) { entry.value } else { 0.0 })?;
        cut.ok_or_else(Cuts::nothing_left)?.without_empty_labels()
    }

    fn without_empty_labels(self) -> Result<Self> {
        let is_used =
            |mode| self.row_sums(mode, |_| 1.0).iter().map(|&entries| entries > 0.0).collect::<Vec<_>>();
        let is_used: Vec<Vec<bool>> = (0..self.order()).map(is_used).collect();
        let (Tensor { mut modes, mut indices, values, first_negative, .. }, processes) = self.into_parts();
        for ((mode, indices), is_used) in modes.iter_mut().zip(&mut indices).zip(is_used) {
            let (shorter, rows) = mode.retaining(&is_used);
            let mut renumbered = Pages::zeroed(values.len())?;
            let cells = renumbered.par_iter_mut().zip(&**indices).with_min_len(CHUNK);
            cells.for_each(|(new, &old)| *new = rows[old as usize]);
            (*mode, *indices) = (shorter, renumbered.freeze()?);
        }
        Ok(Self::new(Tensor { first_negative, ..Tensor::sorted(modes, indices, values) }, processes))
    }
}

const CHUNK: usize = 1 << 16;

/// The items beside nonzero values, of which each chunk has `counts`.
fn where_nonzero<T: bytemuck::Pod + Send + Sync>(
    items: &[T],
    values: &[f64],
    counts: &[usize],
) -> Result<Pages<T>> {
    let mut kept = Pages::zeroed(counts.iter().sum())?;
    let chunks = items.par_chunks(CHUNK).zip(values.par_chunks(CHUNK));
    chunks.zip(parts_mut(&mut kept, counts.iter().copied())).for_each(|((items, values), kept)| {
        let nonzero = items.iter().zip(values).filter(|(_, value)| **value != 0.0);
        for (to, (&item, _)) in kept.iter_mut().zip(nonzero) {
            *to = item;
        }
    });
    Ok(kept)
}
