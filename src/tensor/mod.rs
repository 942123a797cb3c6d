//! Sparse tensors with labels, and the forms in which backends read them.

mod builder;
mod columns;
mod cut;
mod ghosts;
mod interner;
mod labels;
mod layout;
mod names;
mod owners;
mod partition;
mod problem;
mod reduce;
mod reshape;
mod route;
mod schedule;
mod sort;
mod suggest;
mod summary;
mod weight;
mod workload;

use std::sync::{Arc, OnceLock};

pub(crate) use builder::{Batches, Builder};
pub use columns::Column;
pub use cut::Cuts;
pub(crate) use cut::most_frequent;
pub(crate) use ghosts::{HeldRows, Piece, ROW_ALIGNMENT};
pub(crate) use interner::Interner;
pub use labels::Labels;
pub(crate) use labels::{Strings, composed};
pub(crate) use layout::{Layout, QUAD};
pub(crate) use names::{matching_order, places_among, position_of, position_of_name, slot_name};
pub(crate) use partition::Entry;
pub use partition::Partition;
pub(crate) use problem::{Problem, Rows};
pub(crate) use reduce::Sample;
pub(crate) use reshape::push_part;
pub(crate) use route::scatter;
pub(crate) use schedule::{Schedule, Segment};
pub(crate) use suggest::unknown_label;
pub(crate) use summary::x_ln_x;
pub use summary::{Marginal, Summary};
pub(crate) use weight::Weigher;
pub use weight::Weighting;
pub use workload::Workload;

use crate::group::Processes;
use crate::limits::{MAX_MODE_LEN, MAX_ORDER, ensure_order};
use crate::pages::{Frozen, Pages, Space};
use crate::{Error, Hint, Note, Place, Result, Setting, Value};

/// One axis of a tensor, such as its verbs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mode {
    name: String,
    len: usize,
    labels: Option<Labels>,
}

impl Mode {
    pub(crate) fn labelled(name: String, labels: Labels) -> Self {
        Self { name, len: labels.len(), labels: Some(labels) }
    }

    pub(crate) fn indexed(name: String, len: usize) -> Self {
        Self { name, len, labels: None }
    }

    /// The name of a mode that the input left unnamed.
    pub(crate) fn default_name(mode: usize) -> String {
        format!("mode{}", mode + 1)
    }

    /// The column's header, or `mode1`, `mode2` and so on.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of rows, empty ones included.
    #[expect(clippy::len_without_is_empty, reason = "a mode always has a row")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The label of each row. A tensor that was given as indices has none.
    pub fn labels(&self) -> Option<&Labels> {
        self.labels.as_ref()
    }

    /// A row's label, or else its index counted from 1.
    pub fn label(&self, row: usize) -> std::borrow::Cow<'_, str> {
        match self.labels.as_ref().and_then(|labels| labels.get(row)) {
            Some(label) => label.into(),
            None => (row + 1).to_string().into(),
        }
    }

    /// The row that [`Mode::label`] gives this name.
    pub fn find(&self, label: &str) -> Option<usize> {
        match &self.labels {
            Some(labels) => labels.find(label),
            None => label.parse::<usize>().ok()?.checked_sub(1).filter(|&row| row < self.len),
        }
    }

    /// As [`Mode::find`], for a word from a list whose letter case need not be the corpus's.
    pub(crate) fn find_in_any_case(&self, word: &str) -> Option<usize> {
        let lower = word.to_lowercase();
        let capitalized = || {
            lower
                .chars()
                .take(1)
                .flat_map(char::to_uppercase)
                .chain(lower.chars().skip(1))
                .collect::<String>()
        };
        self.find(word).or_else(|| self.find(&lower)).or_else(|| self.find(&capitalized()))
    }
}

/// A sparse tensor of order 2 to 8. An absent entry is a zero.
///
/// Entries are distinct, nonzero and sorted by their indices, and labels are sorted too. So the
/// order of the input's rows never changes a result. Clones share the entries.
#[derive(Clone, Debug)]
pub struct Tensor {
    modes: Vec<Mode>,
    /// One array per mode.
    indices: Vec<Frozen<u32>>,
    values: Frozen<f64>,
    summary: Arc<OnceLock<Summary>>,
    /// One per mode, if the tensor came from a prepared file.
    layouts: Vec<Layout>,
    /// The first negative value of the input, for the error of a non-negative model.
    first_negative: Option<(f64, Place)>,
    /// How its files were read.
    pub(crate) notes: Vec<Note>,
}

impl Tensor {
    /// Builds a tensor from indices counted from 0, summing repeated tuples.
    ///
    /// ```
    /// let identity = polyad::Tensor::from_entries(&[2, 2], [([0, 0], 1.0), ([1, 1], 1.0)])?;
    /// assert_eq!(identity.nonzeros(), 2);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn from_entries<I: AsRef<[u32]>>(
        shape: &[usize],
        entries: impl IntoIterator<Item = (I, f64)>,
    ) -> Result<Self> {
        let modes = indexed_modes(shape)?;
        let mut batches = Batches::new(shape.len(), Space::Memory);
        for (index, value) in entries {
            let index = index.as_ref();
            if index.len() != shape.len() || index.iter().zip(shape).any(|(&at, &len)| at as usize >= len) {
                return Err(Error::data(format!("the index {index:?} lies outside the shape {shape:?}")));
            }
            batches.push(index, value)?;
        }
        Self::assemble(modes, vec![batches])
    }

    /// Builds a tensor from tuples of labels, one per named mode, summing repeated tuples.
    ///
    /// ```
    /// let rows = [(["eat", "dog", "bone"], 2.0), (["eat", "dog", "bone"], 1.0)];
    /// let counts = polyad::Tensor::from_labels(&["verb", "subject", "object"], rows)?;
    /// assert_eq!(counts.values(), [3.0]);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn from_labels<L: AsRef<str>, T: AsRef<[L]>>(
        names: &[&str],
        entries: impl IntoIterator<Item = (T, f64)>,
    ) -> Result<Self> {
        ensure_order(names.len())?;
        let mut builder = Builder::new(names.len(), Space::Memory);
        for (labels, value) in entries {
            let (labels, order) = (labels.as_ref(), names.len());
            if labels.len() != order {
                return Err(Error::data(format!("a tuple has {} labels for {order} modes", labels.len())));
            }
            builder.push(labels.iter().map(AsRef::as_ref), value)?;
        }
        Builder::finish(vec![builder], names.iter().map(|&name| name.to_owned()).collect())
    }

    /// An entry's index in each mode, and then zeros.
    pub(crate) fn index_of(&self, entry: usize) -> [u32; MAX_ORDER] {
        std::array::from_fn(|mode| self.indices.get(mode).map_or(0, |indices| indices[entry]))
    }

    /// The file that it reads its entries from, if they are not in memory.
    pub fn mapped_file(&self) -> Option<&crate::MappedFile> {
        self.values.file().or(self.indices[0].file())
    }

    /// Sorts and sums entries whose indices lie within `modes`.
    pub(crate) fn assemble(modes: Vec<Mode>, batches: Vec<Batches>) -> Result<Self> {
        Partition::assemble(modes, batches, &Processes::alone())?.into_whole()
    }

    /// Only a process's part of a tensor can be without entries.
    fn empty(modes: Vec<Mode>) -> Result<Self> {
        let indices = modes.iter().map(|_| Pages::zeroed(0)?.freeze()).collect::<Result<_>>()?;
        Ok(Self::sorted(modes, indices, Pages::zeroed(0)?.freeze()?))
    }

    /// Takes entries that are distinct, nonzero and in order.
    pub(crate) fn sorted(modes: Vec<Mode>, indices: Vec<Frozen<u32>>, values: Frozen<f64>) -> Self {
        Self {
            modes,
            indices,
            values,
            summary: Arc::default(),
            layouts: Vec::new(),
            first_negative: None,
            notes: Vec::new(),
        }
    }

    /// Takes arrays that an earlier run sorted, summed and laid out.
    pub(crate) fn prepared(
        modes: Vec<Mode>,
        indices: Vec<Frozen<u32>>,
        values: Frozen<f64>,
        summary: Summary,
        layouts: Vec<Layout>,
    ) -> Self {
        Self { summary: Arc::new(summary.into()), layouts, ..Self::sorted(modes, indices, values) }
    }

    /// The modes, in order.
    pub fn modes(&self) -> &[Mode] {
        &self.modes
    }

    /// The number of modes.
    pub fn order(&self) -> usize {
        self.modes.len()
    }

    /// The length of each mode.
    pub fn shape(&self) -> Vec<usize> {
        self.modes.iter().map(Mode::len).collect()
    }

    /// The number of stored entries.
    pub fn nonzeros(&self) -> usize {
        self.values.len()
    }

    /// Each entry's row in one mode, counted from 0.
    ///
    /// # Panics
    /// If the tensor has no such mode.
    pub fn indices(&self, mode: usize) -> &[u32] {
        &self.indices[mode]
    }

    /// Each entry's value.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The value at one cell, which is 0 where there is no entry.
    pub fn get(&self, index: &[usize]) -> f64 {
        let narrow = |entries: std::ops::Range<usize>, (rows, &wanted): (&Frozen<u32>, &usize)| {
            let (start, rows) = (entries.start, &rows[entries]);
            start + rows.partition_point(|&row| (row as usize) < wanted)
                ..start + rows.partition_point(|&row| row as usize <= wanted)
        };
        let entries = self.indices.iter().zip(index).fold(0..self.nonzeros(), narrow);
        if index.len() == self.order() { self.values[entries].iter().sum::<f64>() + 0.0 } else { 0.0 }
    }

    /// Totals over the entries, worked out on first use.
    pub fn summary(&self) -> &Summary {
        // Not `get_or_init`: a thread that waits for parallel work may steal a job that calls this.
        if self.summary.get().is_none() {
            let _ = self.summary.set(Summary::of(self));
        }
        self.summary.wait()
    }

    /// The memory that the entries take with this many layouts. A prepared file stays on disk.
    pub(crate) fn bytes_in_memory(&self, layouts: usize) -> u64 {
        let per_entry = 8 + 4 * self.order() * (1 + layouts);
        if self.layouts.is_empty() { (self.nonzeros() * per_entry) as u64 } else { 0 }
    }

    /// A checksum of the modes and entries.
    pub(crate) fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for mode in &self.modes {
            hasher.update(&(mode.len as u64).to_le_bytes());
            let labels = mode.labels.iter().flat_map(Labels::iter);
            for text in labels.chain([mode.name()]) {
                hasher.update(text.as_bytes());
                hasher.update(b"\0");
            }
        }
        for indices in &self.indices {
            hasher.update(bytemuck::cast_slice(indices));
        }
        hasher.update(bytemuck::cast_slice(&self.values));
        hasher.finalize()
    }

    /// Σ term(value) over each row's entries.
    pub(crate) fn row_sums(&self, mode: usize, term: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.modes[mode].len];
        for (&row, &value) in self.indices(mode).iter().zip(self.values()) {
            sums[row as usize] += term(value);
        }
        sums
    }
}

/// What to do about indices that are too sparse to be rows.
pub(crate) fn indices_as_labels() -> Hint {
    Hint::pass(Setting::Labels.to(Value::On)).when("if the indices are ids with gaps between them")
}

/// Unnamed modes of this shape, if it is within the limits.
pub(crate) fn indexed_modes(shape: &[usize]) -> Result<Vec<Mode>> {
    ensure_order(shape.len())?;
    // Two totals per row, before any factor.
    let bytes = shape.iter().fold(0u64, |sum, &len| sum.saturating_add((len as u64).saturating_mul(16)));
    let longest = shape.iter().copied().max().unwrap_or(0);
    let job = || format!("a mode of {longest} rows");
    if longest > MAX_MODE_LEN {
        let needed = bytesize::ByteSize(bytes);
        let cause = format!(
            "{} needs {needed} of memory before any factor, and the limit is {MAX_MODE_LEN} rows",
            job()
        );
        return Err(Error::out_of_memory(cause).with_hint(indices_as_labels()));
    }
    crate::limits::ensure_memory(bytes, job).map_err(|error| error.with_hint(indices_as_labels()))?;
    Ok(shape.iter().enumerate().map(|(mode, &len)| Mode::indexed(Mode::default_name(mode), len)).collect())
}
