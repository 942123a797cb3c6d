//! Files in and out, one module per format. `docs/formats.md` is their manual.

mod arrays;
mod collect;
mod columns;
pub(crate) mod container;
mod coordinates;
mod dialect;
pub(crate) mod draft;
mod header;
mod matrix_market;
mod names;
mod number;
mod numpy;
mod options;
pub(crate) mod output;
#[cfg(feature = "parquet")]
mod parquet;
mod prepared;
pub(crate) mod results;
pub(crate) mod rows;
mod sample;
pub(crate) mod source;
mod table;
pub(crate) mod text;
mod toolbox;
mod value_column;
mod write;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use strum::{EnumMessage, IntoStaticStr, VariantArray};

use self::collect::Collector;
pub use self::options::{Separator, TableColumn, ValueColumn};
pub use self::output::{check_writable, is_plain_file, is_standard_output};
use self::source::{Source, Text};
pub use self::write::TensorFormat;
use crate::group::Processes;
use crate::tensor::{Partition, Tensor};
use crate::{Choice, Error, Group, Message, Note, Operation, Result, Setting, message};

/// Overrides for what a reader would otherwise work out from a file's content.
///
/// ```
/// use polyad::{ReadOptions, TableColumn, ValueColumn};
///
/// let mut options = ReadOptions::default();
/// options.modes = vec![TableColumn::Name("object".into()), TableColumn::Position(0)];
/// options.value = ValueColumn::None;
/// let pairs = options.read(&["datasets/english-svo.tsv.gz"])?;
/// assert!(pairs.notes()[0].to_string().ends_with("object, verb; each row counts 1"));
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The columns that are modes, in order. With none, all are that hold no values.
    pub modes: Vec<TableColumn>,
    /// The column of values.
    pub value: ValueColumn,
    /// Whether the table's first row names its columns.
    pub header: Option<bool>,
    /// What separates cells.
    pub separator: Option<Separator>,
    /// The decimal mark of the values.
    pub decimal: Option<Decimal>,
    /// The encoding of text that is not UTF-8 and has no byte order mark, such as windows-1252.
    pub encoding: Option<String>,
    /// Where the indices of a .tns file start: at 0 or at 1.
    pub index_base: Option<u32>,
    /// Whether the indices of a .tns file are read as labels, so that gaps between them cost nothing.
    pub labels: bool,
    /// A folder that the entries may spill to, for a tensor that is larger than memory.
    pub scratch: Option<PathBuf>,
    /// Leaves a prepared tensor in its file, however small that is, which is quicker than a copy in memory.
    /// If another program then cuts the file, the process gets a bus error: see [`MappedFile`](crate::MappedFile).
    pub maps_files: bool,
    /// Set by [`ReadOptions::with_progress`].
    pub(crate) progress: Option<Sender<ReadProgress>>,
}

/// What a reader reports as soon as it knows a file's columns, and then now and again.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ReadProgress {
    /// The number of modes.
    pub order: usize,
    /// The entries since the last report. Repeated tuples count each time.
    pub new_entries: u64,
}

/// A decimal mark. The other of the two may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Decimal {
    /// As in 1,234.5.
    #[strum(to_string = "point", serialize = ".")]
    Point,
    /// As in 1.234,5.
    #[strum(to_string = "comma", serialize = ",")]
    Comma,
}

impl Choice for Decimal {}

/// The part that each column of a table in memory plays. Positions count from 0.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChosenColumns {
    /// The columns that are modes, in order.
    pub modes: Vec<usize>,
    /// The column of values. With none, each row counts 1.
    pub value: Option<usize>,
    /// The same in words, so that a wrong choice shows.
    pub note: Note,
}

impl Tensor {
    /// Reads a file in any format, going by its content. `-` is standard input.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        ReadOptions::default().read(&[path])
    }

    /// How the files of this tensor were read, so that a wrong choice shows. Neighbouring files that
    /// were read alike have one note. Ask before cutting, weighting or regrouping, which make a new tensor.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}

impl ReadOptions {
    /// The first rows of a table, by which its layout is judged.
    pub const SAMPLE_ROWS: usize = 5000;

    /// Reads files as one tensor, summing repeated tuples. [`Tensor::notes`] says how each was read.
    pub fn read(&self, paths: &[impl AsRef<Path>]) -> Result<Tensor> {
        self.read_among(paths, Processes::alone())?.into_whole()
    }

    /// As [`ReadOptions::read`], for each process of a group. All name the same files, and each parses
    /// and keeps a part of them.
    pub fn read_partition(&self, paths: &[impl AsRef<Path>], group: Arc<dyn Group>) -> Result<Partition> {
        if paths.iter().any(|path| {
            path.as_ref() == Path::new("-")
                || path.as_ref().metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())
        }) {
            return Err(Error::options("several processes cannot read one pipe")
                .with_hint("name files that all of them can read"));
        }
        self.read_among(paths, Processes::of(group))
    }

    /// Has `read` read with these options, while `listen` hears of its progress on another thread, as
    /// [`Fit::warm_up`](crate::Fit::warm_up) does. The reports end when `read` does.
    pub fn with_progress<T, U: Send>(
        &self,
        read: impl FnOnce(&Self) -> T,
        listen: impl FnOnce(Receiver<ReadProgress>) -> U + Send,
    ) -> (T, U) {
        let (sender, reports) = mpsc::channel();
        std::thread::scope(|scope| {
            let listening = scope.spawn(|| listen(reports));
            let found = read(&Self { progress: Some(sender), ..self.clone() });
            (found, listening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    /// Which columns of a table in memory are modes, and which holds the values, as for a file with
    /// this header and these first rows, of which [`ReadOptions::SAMPLE_ROWS`] are enough.
    pub fn choose_columns(&self, header: &[String], rows: &[Vec<String>]) -> Result<ChosenColumns> {
        fn cells(row: &[String]) -> Vec<Cow<'_, str>> {
            row.iter().map(Cow::from).collect()
        }
        let rows: Vec<_> =
            rows.iter().filter(|row| row.len() == header.len()).map(|row| cells(row)).collect();
        let rows: Vec<_> = rows.iter().map(Vec::as_slice).collect();
        let style = number::Numbers { decimal: Some(Decimal::Point), points_may_group: false };
        let columns = columns::Columns::choose(Some(&cells(header)), &rows, header.len(), self, style, None)?;
        let note = Note::Read { files: Vec::new(), how: columns.describe() };
        Ok(ChosenColumns { modes: columns.modes, value: columns.value, note })
    }

    fn read_among(&self, paths: &[impl AsRef<Path>], processes: Processes) -> Result<Partition> {
        if let Some(base @ 2..) = self.index_base {
            return Err(Error::out_of_range(Setting::IndexBase, base, "0 or 1"));
        }
        let (mut collector, mut readings) = (Collector::new(self, processes), Vec::new());
        let mut name = Path::new("");
        for path in paths.iter().map(AsRef::as_ref) {
            name = source::display_name(path);
            collector.begin(name);
            let how = self.read_file(path, &mut collector).map_err(|error| error.in_file(name))?;
            readings.push((name.display().to_string(), how));
        }
        let (data, endings) =
            collector.finish().map_err(|error| if paths.len() == 1 { error.in_file(name) } else { error })?;
        let mut notes = Vec::new();
        for ((file, how), ending) in readings.into_iter().zip(endings) {
            let how = how.then(ending);
            match notes.last_mut() {
                Some(Note::Read { files, how: earlier }) if earlier.in_rust() == how.in_rust() => {
                    files.push(file)
                }
                _ => notes.push(Note::Read { files: vec![file], how }),
            }
        }
        Ok(data.with_notes(notes))
    }

    /// Adds a file's entries, and describes how it was read.
    fn read_file(&self, path: &Path, collector: &mut Collector) -> Result<Message> {
        let source = Source::open(path)?;
        let compression = source.compression();
        let how = match source.head() {
            #[cfg(feature = "parquet")]
            [b'P', b'A', b'R', b'1', 0x15 | 0x19, ..] => parquet::read(source, self, collector)?,
            #[cfg(not(feature = "parquet"))]
            [b'P', b'A', b'R', b'1', 0x15 | 0x19, ..] => {
                return Err(Error::data(
                    "this is a Parquet file, and this build of polyad cannot read those",
                )
                .with_hint("build it with the Cargo feature `parquet`")
                .with_hint("save the table as CSV"));
            }
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => numpy::read_dense(source, collector)?,
            [b'P', b'K', 3, 4, ..] => numpy::read_archive(source, collector)?,
            _ if container::Container::is_at_start_of(&source) => {
                prepared::read(source.into_lasting_bytes(path, self.maps_files)?, collector)?
            }
            _ => {
                let text = Text::new(source, self.encoding.as_deref())?;
                message![text.encoding_note(), self.read_text(text, path, collector)?]
            }
        };
        Ok(message![compression, how])
    }

    fn read_text(&self, text: Text, path: &Path, collector: &mut Collector) -> Result<Message> {
        let Some(first_word) = text.head()?.split_whitespace().next().map(str::to_lowercase) else {
            return Err(Error::data("there are no entries: the file is empty"));
        };
        if write::without_compression(path).extension().is_some_and(|name| name == "conllu") {
            return Err(Error::data("this is a parsed corpus, not a table of counts")
                .with_hint(message![Operation::Count, " makes one of it"]));
        }
        match first_word.as_str() {
            "%%matrixmarket" => matrix_market::read(text, self, collector),
            "ktensor" | "tensor" if toolbox::is_dense(text.head()?) => toolbox::read(text, collector),
            _ if coordinates::is_coordinates(text.head()?, path, self) => {
                coordinates::read(text, path, self, collector)
            }
            _ => table::read(text, self, collector),
        }
    }
}
