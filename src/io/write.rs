//! Writes a tensor in each of its formats.

use std::io::Write;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::output::{Outputs, is_plain_file, write_lines};
use super::text::{Shortest, cell, quoted_cell, write_label_file};
use crate::limits::MAX_ORDER;
use crate::tensor::{Strings, Tensor};
use crate::{Choice, Error, Operation, Result, message};

/// What [`Tensor::write`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum TensorFormat {
    /// A labelled table with a header, tab-separated.
    Tsv,
    /// The same, comma-separated.
    Csv,
    /// FROSTT coordinates, counted from 1.
    Tns,
    /// Tensor Toolbox coordinates, which also state the shape.
    Sptensor,
    /// Matrix Market, for a tensor of order 2.
    Mtx,
    /// A binary file that a fit maps from disk and starts on at once.
    #[strum(to_string = "polyad", serialize = "prepared")]
    Polyad,
}

impl Choice for TensorFormat {}

impl TensorFormat {
    /// The format that a file's name asks for, as in `counts.tns.gz`. A bare name or `.txt` is TSV.
    pub fn of_path(path: &Path) -> Option<Self> {
        match without_compression(path).extension() {
            Some(extension) if extension != "txt" => Self::named(extension.to_str()?),
            _ => Some(Self::Tsv),
        }
    }
}

pub(super) fn without_compression(path: &Path) -> PathBuf {
    let is_compressed = path.extension().is_some_and(|extension| {
        extension.eq_ignore_ascii_case("gz") || extension.eq_ignore_ascii_case("zst")
    });
    if is_compressed { path.with_extension("") } else { path.to_owned() }
}

impl Tensor {
    /// Where the labels of each mode would go, beside indices in `path`. [`Tensor::write`] replaces or
    /// removes all of these files, so that none is left from another tensor.
    pub fn label_files(path: &Path) -> Vec<PathBuf> {
        let file = |mode| without_compression(path).with_added_extension(format!("labels.{mode}.txt"));
        if is_plain_file(path) { (0..MAX_ORDER).map(file).collect() } else { Vec::new() }
    }

    /// Writes the tensor, and gives the paths of the files. In a format of indices, the labels of
    /// `x.tns` go to `x.tns.labels.0.txt`, `x.tns.labels.1.txt` and so on, one per line.
    pub fn write(&self, path: impl AsRef<Path>, format: TensorFormat) -> Result<Vec<PathBuf>> {
        let (path, mut outputs) = (path.as_ref(), Outputs::default());
        let label_files = Self::label_files(path);
        outputs.outdate(label_files.clone());
        let shape = self.shape().iter().map(usize::to_string).collect::<Vec<_>>().join(" ");
        let header = match format {
            TensorFormat::Polyad => {
                super::prepared::write(self, path)?;
                return outputs.commit().map(|_| vec![path.to_owned()]);
            }
            TensorFormat::Tsv | TensorFormat::Csv => {
                outputs.write(path, |file| {
                    self.write_table(if format == TensorFormat::Csv { ',' } else { '\t' }, file)
                })?;
                return outputs.commit();
            }
            TensorFormat::Tns => String::new(),
            TensorFormat::Sptensor => format!("sptensor\n{}\n{shape}\n{}\n", self.order(), self.nonzeros()),
            TensorFormat::Mtx if self.order() == 2 => {
                format!("%%MatrixMarket matrix coordinate real general\n{shape} {}\n", self.nonzeros())
            }
            TensorFormat::Mtx => {
                let cause =
                    format!("Matrix Market holds matrices, but this tensor has {} modes", self.order());
                return Err(Error::data(cause).with_hint(message![Operation::Select, " can make one"]));
            }
        };
        for (at, mode) in self.modes().iter().enumerate().filter(|(_, mode)| mode.labels().is_some()) {
            let Some(label_file) = label_files.get(at) else {
                return Err(Error::options(
                    "the labels need files beside the indices, so these cannot go to standard output or a pipe",
                ));
            };
            outputs.write(label_file, |file| write_label_file(mode, file))?;
        }
        outputs.write(path, |file| {
            file.write_all(header.as_bytes())?;
            self.write_coordinates(format == TensorFormat::Tns, file)
        })?;
        outputs.commit()
    }

    fn write_coordinates(&self, is_bare: bool, file: &mut dyn Write) -> Result<()> {
        let (indices, values): (Vec<&[u32]>, _) =
            ((0..self.order()).map(|mode| self.indices(mode)).collect(), self.values());
        write_lines(file, values.len(), |entry, line| {
            for rows in &indices {
                line.extend(itoa::Buffer::new().format(rows[entry] + 1).bytes().chain([b' ']));
            }
            // With no header to say so, a point in the first value shows that it is no index.
            if is_bare && entry == 0 {
                writeln!(line, "{:?}", values[0])
            } else {
                end_with_value(values[entry], line)
            }
        })
    }

    fn write_table(&self, separator: char, file: &mut dyn Write) -> Result<()> {
        // A tab-separated file shows that its quotes count by quoting every label.
        let labels = || self.modes().iter().filter_map(|mode| mode.labels()).flat_map(|labels| labels.iter());
        let quote_all = separator == '\t' && labels().any(|label| label.contains(['\t', '\n', '\r']));
        let as_cell = |label: &str| {
            let cell = if quote_all { quoted_cell(label).into() } else { cell(label, separator) };
            format!("{cell}{separator}")
        };
        let names: String = self.modes().iter().map(|mode| as_cell(mode.name())).collect();
        let are_counts = self.values().iter().all(|&value| value == (value as i64) as f64);
        writeln!(file, "{names}{}", if are_counts { "count" } else { "value" })?;
        let cells: Vec<Option<Strings>> =
            self.modes().par_iter().map(|mode| Some(mode.labels()?.iter().map(as_cell).collect())).collect();
        let (indices, values): (Vec<&[u32]>, _) =
            ((0..self.order()).map(|mode| self.indices(mode)).collect(), self.values());
        write_lines(file, values.len(), |entry, line| {
            for (cells, rows) in cells.iter().zip(&indices) {
                match cells {
                    Some(cells) => line.extend_from_slice(cells.get(rows[entry] as usize).as_bytes()),
                    None => write!(line, "{}{separator}", rows[entry] + 1)?,
                }
            }
            end_with_value(values[entry], line)
        })
    }
}

fn end_with_value(value: f64, line: &mut Vec<u8>) -> std::io::Result<()> {
    // Counts are whole, and this is several times as quick for them.
    if f64::from(value as i32) == value {
        line.extend_from_slice(itoa::Buffer::new().format(value as i32).as_bytes());
        line.push(b'\n');
        return Ok(());
    }
    writeln!(line, "{}", Shortest(value))
}
