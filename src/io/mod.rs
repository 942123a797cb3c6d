//! Files in and out, one module per format. `docs/formats.md` is their manual.

mod arrays;
mod collect;
mod columns;
pub(crate) mod container;
mod coordinates;
mod dialect;
mod header;
mod matrix_market;
mod names;
mod number;
mod numpy;
pub(crate) mod output;
mod parquet;
mod prepared;
pub(crate) mod results;
pub(crate) mod rows;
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

use serde::Serialize;

pub use self::output::check_writable;
pub use self::write::TensorFormat;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use self::collect::Collector;
use self::source::{Source, Text};
use crate::group::Processes;
use crate::tensor::{Partition, Tensor};
use crate::{Choice, Error, Group, Result};

/// Overrides for what a reader would otherwise work out from a file's content.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The columns that are modes, in order, by name or by number from 1
    pub modes: Vec<String>,
    /// The column of values, by name or number, or `none` to count each row as 1
    pub value: Option<String>,
    /// Whether the table's first row names its columns
    pub header: Option<bool>,
    /// What separates cells: a character, `tab` or `space`
    pub separator: Option<String>,
    /// The decimal mark of the values
    pub decimal: Option<Decimal>,
    /// The encoding of text that is not UTF-8 and has no byte order mark, such as windows-1252
    pub encoding: Option<String>,
    /// Where the indices of a .tns file start
    pub index_base: Option<u32>,
    /// Read the indices of a .tns file as labels, so that gaps between them cost nothing
    pub labels: bool,
    /// A folder that the entries may spill to, for a tensor that is larger than memory.
    pub scratch: Option<PathBuf>,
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
    /// 1,234.5
    #[strum(to_string = "point", serialize = ".")]
    Point,
    /// 1.234,5
    #[strum(to_string = "comma", serialize = ",")]
    Comma,
}

impl Choice for Decimal {}

/// How one file was read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Reading {
    /// The file, as it was named.
    pub file: String,
    /// Its format, and each choice that the reader made, in words.
    pub how: String,
}

impl Tensor {
    /// Reads a file in any format, going by its content. `-` is standard input.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Ok(ReadOptions::default().read(&[path])?.0)
    }
}

impl ReadOptions {
    /// Reads files as one tensor, summing repeated tuples, and says how each was read.
    pub fn read(&self, paths: &[impl AsRef<Path>]) -> Result<(Tensor, Vec<Reading>)> {
        let (data, readings) = self.read_among(paths, Processes::alone())?;
        Ok((data.into_whole()?, readings))
    }

    /// As [`ReadOptions::read`], for each process of a group. All name the same files, and each parses
    /// and keeps a part of them.
    pub fn read_partition(
        &self,
        paths: &[impl AsRef<Path>],
        group: Arc<dyn Group>,
    ) -> Result<(Partition, Vec<Reading>)> {
        if paths.iter().any(|path| {
            path.as_ref() == Path::new("-")
                || path.as_ref().metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())
        }) {
            return Err(Error::options("several processes cannot share a pipe")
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
    /// this header and these first rows.
    pub fn choose_columns(
        &self,
        header: &[String],
        rows: &[Vec<String>],
    ) -> Result<(Vec<usize>, Option<usize>)> {
        fn cells(row: &[String]) -> Vec<Cow<'_, str>> {
            row.iter().map(Cow::from).collect()
        }
        let rows: Vec<_> =
            rows.iter().filter(|row| row.len() == header.len()).map(|row| cells(row)).collect();
        let (rows, style): (Vec<_>, _) = (
            rows.iter().map(Vec::as_slice).collect(),
            number::Numbers { decimal: Some(Decimal::Point), points_may_group: false },
        );
        columns::Columns::choose(Some(&cells(header)), &rows, header.len(), self, style, None)
            .map(|columns| (columns.modes, columns.value))
    }

    fn read_among(
        &self,
        paths: &[impl AsRef<Path>],
        processes: Processes,
    ) -> Result<(Partition, Vec<Reading>)> {
        let (mut collector, mut readings) = (Collector::new(self, processes), Vec::new());
        let mut name = Path::new("");
        for path in paths.iter().map(AsRef::as_ref) {
            name = source::display_name(path);
            collector.begin(name);
            let how = self.read_file(path, &mut collector).map_err(|error| error.in_file(name))?;
            readings.push(Reading { file: name.display().to_string(), how });
        }
        let (tensor, notes) =
            collector.finish().map_err(|error| if paths.len() == 1 { error.in_file(name) } else { error })?;
        readings.iter_mut().zip(notes).for_each(|(reading, note)| reading.how += &note);
        Ok((tensor, readings))
    }

    fn read_file(&self, path: &Path, collector: &mut Collector) -> Result<String> {
        let source = Source::open(path)?;
        let packing = source.packing();
        let how = match source.head() {
            [b'P', b'A', b'R', b'1', 0x15 | 0x19, ..] => parquet::read(source, self, collector)?,
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => numpy::read_dense(source, collector)?,
            [b'P', b'K', 3, 4, ..] => numpy::read_archive(source, collector)?,
            _ if container::Container::is_at_start_of(&source) => prepared::read(source, collector)?,
            _ => {
                let text = Text::new(source, self.encoding.as_deref())?;
                let first = text.head()?.split_whitespace().next().map(str::to_lowercase);
                let how = text.encoding_note();
                how + &match first.as_deref() {
                    None => return Err(Error::data("there are no entries: the file is empty")),
                    _ if write::unpacked(path).extension().is_some_and(|name| name == "conllu") => {
                        return Err(Error::data("this is a parsed corpus, not a table of counts")
                            .with_hint("`polyad count` makes one of it"));
                    }
                    Some("%%matrixmarket") => matrix_market::read(text, self, collector)?,
                    Some("ktensor" | "tensor") if toolbox::is_dense(text.head()?) => {
                        toolbox::read(text, collector)?
                    }
                    _ if coordinates::is_coordinates(text.head()?, path, self) => {
                        coordinates::read(text, path, self, collector)?
                    }
                    _ => table::read(text, self, collector)?,
                }
            }
        };
        Ok(packing.to_owned() + &how)
    }
}
