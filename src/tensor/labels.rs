//! The labels of a mode.

use std::borrow::Cow;
use std::sync::Arc;

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// Distinct labels in Unicode order, one per row. Clones share them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labels(Arc<Strings>);

impl Labels {
    /// `None` unless the labels are distinct and sorted.
    pub(crate) fn from_sorted<S: AsRef<str>>(labels: impl IntoIterator<Item = S>) -> Option<Self> {
        let strings: Strings = labels.into_iter().collect();
        strings.iter().is_sorted_by(|a, b| a < b).then(|| Self(Arc::new(strings)))
    }

    /// Sorts labels and merges equal ones. Also gives the row that each label went to.
    pub(crate) fn sorting<S: AsRef<str> + Sync>(labels: &[S]) -> (Self, Vec<u32>) {
        use rayon::slice::ParallelSliceMut;
        let mut sorted: Vec<(&str, usize)> = labels.iter().map(AsRef::as_ref).zip(0..).collect();
        sorted.par_sort_unstable();
        let (mut strings, mut rows) = (Strings::default(), vec![0; labels.len()]);
        for equal in sorted.chunk_by(|a, b| a.0 == b.0) {
            for &(_, at) in equal {
                rows[at] = strings.len() as u32;
            }
            strings.push(equal[0].0);
        }
        (Self(Arc::new(strings)), rows)
    }

    /// All processes' labels, and the row that each of these went to.
    pub(super) fn united(&self, group: &(dyn crate::Group + 'static)) -> (Self, Vec<u32>) {
        let (texts, bounds) = (group.gather(self.0.text.as_bytes()), group.gather(&self.0.bounds));
        let labels = texts
            .iter()
            .zip(&bounds)
            .flat_map(|(text, bounds)| bounds.windows(2).map(|label| &text[label[0]..label[1]]));
        let (united, rows) = Self::sorting(&labels.map(String::from_utf8_lossy).collect::<Vec<_>>());
        let before: usize = bounds[..group.rank()].iter().map(|bounds| bounds.len() - 1).sum();
        (united, rows[before..][..self.len()].to_vec())
    }

    /// The number of labels.
    #[expect(clippy::len_without_is_empty, reason = "a mode always has a row")]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The label of a row.
    pub fn get(&self, row: usize) -> Option<&str> {
        (row < self.len()).then(|| self.0.get(row))
    }

    /// The row of a label, whether its accents are composed or not.
    pub fn find(&self, label: &str) -> Option<usize> {
        let label = composed(label);
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.0.get(middle).cmp(&label) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
                std::cmp::Ordering::Equal => return Some(middle),
            }
        }
        None
    }

    /// The labels in row order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.iter()
    }
}

/// The one spelling (NFC) under which a label is kept.
pub(crate) fn composed(label: &str) -> Cow<'_, str> {
    if label.is_ascii() || is_nfc(label) { label.into() } else { Cow::Owned(label.nfc().collect()) }
}

/// Many short strings in one allocation.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Strings {
    text: String,
    bounds: Vec<usize>,
}

impl Default for Strings {
    fn default() -> Self {
        Self { text: String::new(), bounds: vec![0] }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Strings {
    fn from_iter<I: IntoIterator<Item = S>>(all: I) -> Self {
        let mut strings = Self::default();
        for string in all {
            strings.push(string.as_ref());
        }
        strings
    }
}

impl Strings {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn push(&mut self, string: &str) {
        self.text.push_str(string);
        self.bounds.push(self.text.len());
    }

    #[inline]
    pub fn get(&self, at: usize) -> &str {
        &self.text[self.bounds[at]..self.bounds[at + 1]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len()).map(|at| self.get(at))
    }
}
