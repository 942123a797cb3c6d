//! Gathers the entries of one or more files into one tensor.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;

use super::columns::Columns;
use super::sample::Row;
use super::source::Text;
use super::{ReadOptions, ReadProgress, ValueColumn};
use crate::group::Processes;
use crate::limits::{MAX_EMPTY_ROWS, MAX_ORDER, MAX_ROWS_PER_ENTRY, ensure_order};
use crate::pages::Space;
use crate::tensor::{
    Batches, Builder, Mode, Partition, Tensor, indexed_modes, indices_as_labels, matching_order, scatter,
};
use crate::{Error, Group, Hint, Operation, Place, Result, Setting, Term, Value, message};

/// A negative value, with its line if the format has lines.
type Negative = Option<(f64, Option<u64>)>;

/// Which of how many processes this is. One that reads a whole file keeps only its part of the entries.
#[derive(Clone, Copy)]
struct Sieve(u32, u32);

impl Sieve {
    #[inline]
    fn drops(self, words: impl IntoIterator<Item = u32>) -> bool {
        self.1 > 1 && scatter(words) % self.1 != self.0
    }
}

/// Counts one thread's entries, and reports them to whoever listens.
pub(super) struct Counter {
    listener: Option<Sender<ReadProgress>>,
    order: usize,
    pub entries: u64,
}

impl Counter {
    const ENTRIES_PER_REPORT: u64 = 1 << 14;

    fn new(options: &ReadOptions, order: usize) -> Self {
        let counter = Self { listener: options.progress.clone(), order, entries: 0 };
        counter.report(0);
        counter
    }

    #[inline]
    fn count(&mut self) {
        self.entries += 1;
        if self.entries.is_multiple_of(Self::ENTRIES_PER_REPORT) {
            self.report(Self::ENTRIES_PER_REPORT);
        }
    }

    #[cold]
    fn report(&self, new_entries: u64) {
        if let Some(listener) = &self.listener {
            // The listener may have heard enough.
            let _ = listener.send(ReadProgress { order: self.order, new_entries });
        }
    }
}

/// What one thread has read of labelled tables.
pub(super) struct LabelWorker {
    builder: Builder,
    counter: Counter,
    sieve: Sieve,
    negative: Negative,
}

impl LabelWorker {
    #[inline]
    pub fn push(&mut self, columns: &Columns, row: Row, line: impl Fn() -> u64) -> Result<()> {
        if self.sieve.drops(row.iter().flat_map(|cell| cell.bytes().map(u32::from))) {
            return Ok(());
        }
        self.counter.count();
        let value = columns.push(row, &mut self.builder).map_err(|error| error.on_line(line()))?;
        if value < 0.0 && self.negative.is_none() {
            self.negative = Some((value, Some(line())));
        }
        Ok(())
    }
}

/// What one thread has read of one file of indices, still in that file's base.
pub(super) struct IndexWorker {
    batches: Batches,
    sieve: Sieve,
    /// Zeros included.
    pub counter: Counter,
    /// The line of the first index 0.
    zero: Option<u64>,
    /// Each mode's largest index, with its line.
    largest: [(u32, u64); MAX_ORDER],
    negative: Negative,
}

impl IndexWorker {
    /// `line` is 0 for a format that has no lines.
    #[inline]
    pub fn push(&mut self, index: &[u32], value: f64, line: u64) -> Result<()> {
        for (&at, largest) in index.iter().zip(&mut self.largest) {
            if at > largest.0 {
                *largest = (at, line);
            } else if at == 0 {
                self.zero.get_or_insert(line);
            }
        }
        if value < 0.0 {
            self.negative.get_or_insert((value, Some(line).filter(|&line| line > 0)));
        }
        self.counter.count();
        if self.sieve.drops(index.iter().copied()) { Ok(()) } else { self.batches.push(index, value) }
    }

    /// Takes in what all processes have found out about the file. They keep their own entries.
    fn learn(workers: &mut [Self], group: &(dyn Group + 'static)) {
        let facts = |worker: &Self| {
            let largest = worker.largest.into_iter().flat_map(|(at, line)| [at.into(), line]);
            [worker.counter.entries, worker.zero.unwrap_or(u64::MAX)]
                .into_iter()
                .chain(largest)
                .collect::<Vec<u64>>()
        };
        let all = group.gather(&workers.iter().flat_map(facts).collect::<Vec<_>>());
        let theirs = all.iter().enumerate().filter(|(rank, _)| *rank != group.rank());
        for facts in theirs.flat_map(|(_, facts)| facts.chunks_exact(2 + 2 * MAX_ORDER)) {
            let own = &mut workers[0];
            own.counter.entries += facts[0];
            own.zero = own.zero.into_iter().chain([facts[1]]).filter(|&line| line != u64::MAX).min();
            for (largest, theirs) in own.largest.iter_mut().zip(facts[2..].chunks_exact(2)) {
                *largest = (*largest).max((theirs[0] as u32, theirs[1]));
            }
        }
    }
}

/// One file of indices.
struct Indexed {
    path: PathBuf,
    file: usize,
    order: usize,
    shape: Option<Vec<usize>>,
    /// `None` where the content must tell.
    base: Option<u32>,
    workers: Vec<IndexWorker>,
}

pub(super) struct Collector<'a> {
    options: &'a ReadOptions,
    processes: Processes,
    /// For the current file.
    sieve: Sieve,
    space: Space,
    path: PathBuf,
    files: usize,
    /// Of the first file, and its modes' names once a header has given them.
    order: Option<usize>,
    names: Option<Vec<String>>,
    labelled: Vec<LabelWorker>,
    indexed: Vec<Indexed>,
    prepared: Option<Tensor>,
    negative: Option<(f64, Place)>,
}

impl<'a> Collector<'a> {
    pub fn new(options: &'a ReadOptions, processes: Processes) -> Self {
        let space = options.scratch.as_deref().map_or(Space::Memory, Space::spilling_to);
        let (labelled, indexed) = (Vec::new(), Vec::new());
        Self {
            options,
            processes,
            sieve: Sieve(0, 1),
            space,
            path: PathBuf::new(),
            files: 0,
            order: None,
            names: None,
            labelled,
            indexed,
            prepared: None,
            negative: None,
        }
    }

    pub fn begin(&mut self, path: &Path) {
        (self.path, self.files) = (path.to_owned(), self.files + 1);
        if let Some(group) = self.processes.group() {
            self.sieve = Sieve(group.rank() as u32, group.size() as u32);
        }
    }

    /// Has the processes take turns with the chunks of a text whose lines are independent.
    pub fn take_turns(&mut self, text: &mut Text) {
        let Sieve(own, all) = std::mem::replace(&mut self.sieve, Sieve(0, 1));
        text.turn = ((own as usize + self.files) % all as usize, all as usize);
    }

    /// Refuses a file that cannot be part of the same tensor as those before it.
    fn admit(&mut self, order: usize, is_labelled: bool) -> Result<()> {
        ensure_order(order)?;
        let earlier = *self.order.get_or_insert(order);
        let is_mixed = if is_labelled { !self.indexed.is_empty() } else { !self.labelled.is_empty() };
        if self.prepared.is_some() {
            Err(Error::data("a prepared file cannot be joined with others"))
        } else if earlier != order {
            Err(Error::data(format!("it has {order} modes, but the files before it have {earlier}")))
        } else if is_mixed {
            Err(Error::data("files of labels and files of indices cannot be joined")
                .with_hint(Hint::pass(Setting::Labels.to(Value::On)).when("to read indices as labels")))
        } else {
            Ok(())
        }
    }

    fn note_negative(&mut self, negatives: impl Iterator<Item = Negative>) {
        if let Some((value, line)) = negatives.flatten().min_by_key(|negative| negative.1) {
            self.negative.get_or_insert((value, Place { path: self.path.clone(), line }));
        }
    }

    /// Has `read` fill the workers, with the columns in the order of the earlier files' headers.
    pub fn collect_labels(
        &mut self,
        mut columns: Columns,
        read: impl FnOnce(&Columns, &mut [LabelWorker]) -> Result<()>,
    ) -> Result<()> {
        let order = columns.modes.len();
        self.admit(order, true)?;
        match (&self.names, columns.mode_names()) {
            (Some(earlier), Some(names)) if self.options.modes.is_empty() => {
                let positions = matching_order(earlier, &names).ok_or_else(|| {
                    Error::ambiguous(format!(
                        "its modes are {}, but those of the files before it are {}",
                        names.join(", "),
                        earlier.join(", ")
                    ))
                    .with_hint(message![
                        "to join the columns by position, give their numbers to ",
                        Setting::Modes
                    ])
                })?;
                columns.modes = positions.into_iter().map(|position| columns.modes[position]).collect();
            }
            (None, names) => self.names = names,
            _ => {}
        }
        let worker = || LabelWorker {
            builder: Builder::new(order, self.space.clone()),
            counter: Counter::new(self.options, order),
            sieve: self.sieve,
            negative: None,
        };
        self.labelled.resize_with(rayon::current_num_threads(), worker);
        for worker in &mut self.labelled {
            worker.sieve = self.sieve;
        }
        read(&columns, &mut self.labelled)?;
        let negatives: Vec<Negative> =
            self.labelled.iter_mut().map(|worker| worker.negative.take()).collect();
        self.note_negative(negatives.into_iter());
        Ok(())
    }

    /// Has `read` fill the workers, and gives the number of entries that they took.
    pub fn collect_indices(
        &mut self,
        order: usize,
        shape: Option<Vec<usize>>,
        base: Option<u32>,
        read: impl FnOnce(&mut [IndexWorker]) -> Result<()>,
    ) -> Result<u64> {
        self.admit(order, false)?;
        if let Some(shape) = &shape {
            indexed_modes(shape)?;
        }
        let worker = |_| IndexWorker {
            batches: Batches::new(order, self.space.clone()),
            sieve: self.sieve,
            counter: Counter::new(self.options, order),
            zero: None,
            largest: Default::default(),
            negative: None,
        };
        let mut workers: Vec<IndexWorker> = (0..rayon::current_num_threads()).map(worker).collect();
        read(&mut workers)?;
        if let Some(group) = self.processes.group() {
            IndexWorker::learn(&mut workers, group);
        }
        self.note_negative(workers.iter().map(|worker| worker.negative));
        let entries = workers.iter().map(|worker| worker.counter.entries).sum();
        self.indexed.push(Indexed {
            path: self.path.clone(),
            file: self.files - 1,
            order,
            shape,
            base,
            workers,
        });
        Ok(entries)
    }

    /// For a format whose modes are not columns, and which one thread reads, counting from 0.
    pub fn collect_array(
        &mut self,
        shape: Vec<usize>,
        read: impl FnOnce(&mut IndexWorker) -> Result<()>,
    ) -> Result<()> {
        self.refuse_columns()?;
        self.collect_indices(shape.len(), Some(shape), Some(0), |workers| read(&mut workers[0])).map(drop)
    }

    pub fn refuse_columns(&self) -> Result<()> {
        let setting = if !self.options.modes.is_empty() {
            Setting::Modes
        } else if self.options.value != ValueColumn::Auto {
            Setting::Value
        } else if self.options.labels {
            Setting::Labels
        } else {
            return Ok(());
        };
        let hint = message![Operation::Select, " picks or reorders the modes of any tensor"];
        Err(Error::inapplicable(setting, "this format, only to tables and .tns files").with_hint(hint))
    }

    pub fn take_prepared(&mut self, tensor: Tensor) -> Result<()> {
        self.refuse_columns()?;
        if self.files > 1 {
            return Err(Error::data("a prepared file cannot be joined with others"));
        }
        self.prepared = Some(tensor);
        Ok(())
    }

    /// The tensor, and for each file what only the whole input could settle.
    pub fn finish(self) -> Result<(Partition, Vec<String>)> {
        let mut notes = vec![String::new(); self.files];
        let tensor = match (self.prepared, self.order) {
            (Some(tensor), _) => return Ok((Partition::cut_from(tensor, &self.processes), notes)),
            (None, None) => return Err(Error::options("no file was named")),
            (None, Some(order)) if self.indexed.is_empty() => {
                let names = self.names.unwrap_or_else(|| (0..order).map(Mode::default_name).collect());
                Builder::finish_partition(
                    self.labelled.into_iter().map(|worker| worker.builder).collect(),
                    names,
                    &self.processes,
                )?
            }
            (None, Some(order)) => join_indexed(self.indexed, order, &mut notes, &self.processes)?,
        };
        Ok((tensor.with_first_negative(self.negative), notes))
    }
}

fn join_indexed(
    files: Vec<Indexed>,
    order: usize,
    notes: &mut [String],
    processes: &Processes,
) -> Result<Partition> {
    let first_zero = |file: &Indexed| file.workers.iter().filter_map(|worker| worker.zero).min();
    // One part of a 0-based tensor may well lack an index 0.
    let common_base = u32::from(!files.iter().any(|file| file.base.is_none() && first_zero(file).is_some()));
    let entries: usize =
        files.iter().flat_map(|file| &file.workers).map(|worker| worker.counter.entries as usize).sum();
    let (mut shape, mut collected) = (vec![1; order], Vec::new());
    for file in files {
        let base = file.base.unwrap_or(common_base);
        let place =
            |line: u64| Some(Place { path: file.path.clone(), line: Some(line).filter(|&line| line > 0) });
        if base == 1
            && let Some(line) = first_zero(&file)
        {
            return Err(Error::data("there is an index 0, but indices start at 1")
                .at(place(line))
                .with_hint(Hint::pass(Setting::IndexBase.to(0.0)).when("if they start at 0")));
        }
        for mode in 0..file.order {
            let (largest, line) = file
                .workers
                .iter()
                .map(|worker| worker.largest[mode])
                .max_by_key(|&(at, line)| (at, !line))
                .unwrap_or_default();
            let needed = (largest as usize + 1).saturating_sub(base as usize);
            let len = file.shape.as_ref().map_or(needed, |shape| shape[mode]);
            if needed > len.max(1) || len == 0 && file.workers.iter().any(|worker| worker.counter.entries > 0)
            {
                let cause = message![
                    format!("the index {largest} lies outside mode "),
                    Term::Position(mode),
                    format!(", which has {len} rows counted from {base}")
                ];
                return Err(Error::data(cause).at(place(line)));
            }
            shape[mode] = shape[mode].max(len);
            indexed_modes(&shape).map_err(|error| error.at(place(line)))?;
            if shape[mode] > MAX_EMPTY_ROWS.max(entries.saturating_mul(MAX_ROWS_PER_ENTRY)) {
                let (rows, bytes) = (shape[mode], bytesize::ByteSize(16 * shape[mode] as u64));
                let cause = format!(
                    "a mode of {rows} rows, nearly all empty, needs {bytes} of memory before any factor"
                );
                return Err(Error::out_of_memory(cause).at(place(line)).with_hint(indices_as_labels()));
            }
        }
        if file.base.is_none() {
            notes[file.file] = format!("; indices from {base}");
        }
        for mut worker in file.workers {
            if base == 1 {
                worker.batches.renumber(|index| {
                    for at in index {
                        *at -= 1;
                    }
                });
            }
            collected.push(worker.batches);
        }
    }
    Partition::assemble(indexed_modes(&shape)?, collected, processes)
}
