//! Leaves out rare entries and rare labels.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Labels, Mode, Tensor};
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
        rows[most..].iter().for_each(|&row| is_kept[row] = false);
    }
    is_kept
}

impl Mode {
    /// The mode with only the marked labels, and each old row's new one. Indices keep their meaning.
    pub(crate) fn retaining(&self, is_kept: &[bool]) -> (Self, Vec<u32>) {
        let Some(labels) = &self.labels else { return (self.clone(), (0..self.len as u32).collect()) };
        let kept = labels.iter().zip(is_kept).filter_map(|(label, &is_kept)| is_kept.then_some(label));
        let rows = is_kept
            .iter()
            .scan(0, |next, &is_kept| Some(std::mem::replace(next, *next + u32::from(is_kept))));
        (
            Labels::from_sorted(kept).map_or(self.clone(), |kept| Self::labelled(self.name.clone(), kept)),
            rows.collect(),
        )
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
        let most = cuts.most_labels(self.order())?;
        if cuts.min_count == 0.0 && self.modes.iter().zip(&most).all(|(mode, &most)| mode.len <= most) {
            return Ok(self.clone());
        }
        let is_kept =
            self.by_mode(self.order(), |mode| most_frequent(&self.row_sums(mode, f64::abs), most[mode]));
        self.retaining(&is_kept, cuts.min_count)
    }

    /// Only the entries of at least this size whose rows are all marked.
    pub(crate) fn retaining(&self, is_kept: &[Vec<bool>], least: f64) -> Result<Self> {
        let indices: Vec<&[u32]> = self.indices.iter().map(|rows| &**rows).collect();
        let stays = |entry: usize, value: f64| {
            value.abs() >= least
                && indices.iter().zip(is_kept).all(|(rows, is_kept)| is_kept[rows[entry] as usize])
        };
        let cut = self.mapped(|entry, value| if stays(entry, value) { value } else { 0.0 })?;
        cut.ok_or_else(Cuts::nothing_left)?.without_empty_labels()
    }

    /// Some work for each of the first modes: side by side, unless other processes must keep in step.
    pub(super) fn by_mode<T: Send>(&self, modes: usize, work: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
        if self.group.is_some() {
            (0..modes).map(work).collect()
        } else {
            (0..modes).into_par_iter().map(work).collect()
        }
    }

    /// Σ term(value) over each row's entries.
    pub(crate) fn row_sums(&self, mode: usize, term: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.modes[mode].len];
        self.indices(mode)
            .iter()
            .zip(self.values())
            .for_each(|(&row, &value)| sums[row as usize] += term(value));
        self.group.iter().for_each(|group| group.sum(&mut sums));
        sums
    }

    /// The same modes with `value(entry, old value)` as values, or `None` if all are zero.
    pub(crate) fn mapped(&self, value: impl Fn(usize, f64) -> f64 + Sync) -> Result<Option<Self>> {
        let mut values = Pages::zeroed(self.nonzeros())?;
        let cells = values.par_iter_mut().zip(self.values()).enumerate().with_min_len(CHUNK);
        cells.for_each(|(entry, (new, &old))| *new = value(entry, old));
        let counts: Vec<usize> = values
            .par_chunks(CHUNK)
            .map(|chunk| chunk.iter().filter(|&&value| value != 0.0).count())
            .collect();
        let has_negative = self.first_negative.is_some() && values.iter().any(|&value| value < 0.0);
        let (indices, values) = match counts.iter().sum::<usize>() {
            len if self.in_all(len as f64) == 0.0 => return Ok(None),
            len if len == values.len() => (self.indices.clone(), values.freeze()?),
            _ => {
                let indices = self.indices.iter().map(|rows| where_nonzero(rows, &values, &counts)?.freeze());
                (indices.collect::<Result<_>>()?, where_nonzero(&values, &values, &counts)?.freeze()?)
            }
        };
        let first_negative = self.first_negative.clone().filter(|_| has_negative);
        Ok(Some(
            Self::sorted(self.modes.clone(), indices, values)
                .among(self.group())
                .with_first_negative(first_negative),
        ))
    }

    fn without_empty_labels(mut self) -> Result<Self> {
        for mode in 0..self.order() {
            let is_used: Vec<bool> =
                self.row_sums(mode, |_| 1.0).iter().map(|&entries| entries > 0.0).collect();
            let (shorter, rows) = self.modes[mode].retaining(&is_used);
            let mut indices = Pages::zeroed(self.nonzeros())?;
            let cells = indices.par_iter_mut().zip(self.indices(mode)).with_min_len(CHUNK);
            cells.for_each(|(new, &old)| *new = rows[old as usize]);
            (self.modes[mode], self.indices[mode]) = (shorter, indices.freeze()?);
        }
        Ok(Self::sorted(self.modes, self.indices, self.values)
            .among(self.group.as_ref())
            .with_first_negative(self.first_negative))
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
        kept.iter_mut().zip(nonzero).for_each(|(to, (&item, _))| *to = item);
    });
    Ok(kept)
}
