//! A model in other programs' formats.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use ndarray::{ArrayView2, Dimension, aview1};
use npyz::WriterBuilder;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::{Model, mode_at};
use crate::io::output::{Outputs, write_lines};
use crate::io::results::separator_of;
use crate::io::text::{Shortest, cell, write_label_file};
use crate::limits::MAX_ORDER;
use crate::tensor::Mode;
use crate::{Choice, Error, Hint, Result, Setting};

/// What [`Model::export`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ExportFormat {
    /// A folder of NumPy arrays (weights.npy or core.npy, factor.0.npy, …) and label lists.
    Npy,
    /// A folder of tables (weights.tsv or core.tsv, factor.0.tsv, …), each row after its label.
    Tsv,
    /// Tensor Toolbox's text format, as pyttb's `import_data` reads it.
    Ktensor,
    /// One mode's rows as word vectors in text, as gensim reads them.
    Word2vec,
}

impl Choice for ExportFormat {}

impl ExportFormat {
    /// Every file that a whole model of any kind may have in a folder. [`Model::export`] replaces or removes
    /// them, so that none is left from another model.
    pub fn files_in(self, folder: &Path) -> Vec<PathBuf> {
        let numbered = |stem, extension| (0..MAX_ORDER).map(move |mode| format!("{stem}.{mode}.{extension}"));
        let mut names: Vec<String> = match self {
            Self::Npy => numbered("factor", "npy").chain(numbered("labels", "txt")).collect(),
            Self::Tsv => numbered("factor", "tsv").collect(),
            Self::Ktensor | Self::Word2vec => return Vec::new(),
        };
        names.extend(["weights", "core"].map(|stem| format!("{stem}.{}", self.name())));
        names.into_iter().map(|name| folder.join(name)).collect()
    }
}

impl Model {
    /// Writes the model, and gives the paths of the files. With `mode`, `Npy` and `Tsv` write that
    /// one factor to the file `path`. `Word2vec` takes the first mode unless given another.
    pub fn export(&self, to: ExportFormat, mode: Option<usize>, path: &Path) -> Result<Vec<PathBuf>> {
        if let Some(mode) = mode {
            mode_at(&self.modes, mode)?;
        }
        if to == ExportFormat::Ktensor {
            if mode.is_some() {
                return Err(Error::conflict(Setting::Mode, Setting::To.to(to), "a ktensor holds all modes"));
            }
            if self.core.is_some() {
                let arrays = Hint::pass(Setting::To.to(ExportFormat::Npy));
                return Err(Error::inapplicable(
                    Setting::To.to(to),
                    "a Tucker model, whose core has no place there",
                )
                .with_hint(arrays.when("for the arrays that pyttb's ttensor takes")));
            }
        }
        let mut outputs = Outputs::default();
        match (to, mode) {
            (ExportFormat::Ktensor, _) => outputs.write(path, |file| self.write_ktensor(file))?,
            (ExportFormat::Word2vec, mode) => {
                outputs.write(path, |file| self.write_word2vec(mode.unwrap_or(0), file))?
            }
            (ExportFormat::Npy, Some(mode)) => {
                outputs.write(path, |file| write_npy(self.factors[mode].view().into_dyn(), file))?
            }
            (ExportFormat::Tsv, Some(mode)) => outputs.write(path, |file| {
                write_rows(&self.modes[mode], self.factors[mode].view(), separator_of(path), file)
            })?,
            (ExportFormat::Npy | ExportFormat::Tsv, None) => self.write_folder(to, path, &mut outputs)?,
        }
        outputs.commit()
    }

    fn write_folder(&self, format: ExportFormat, folder: &Path, outputs: &mut Outputs) -> Result<()> {
        if crate::is_standard_output(folder) {
            return Err(Error::options("a whole model is several files, so it cannot go to standard output")
                .with_hint(Hint::pass(Setting::Mode).when("to write one factor")));
        }
        std::fs::create_dir_all(folder)
            .map_err(|error| Error::io(format!("cannot make this folder: {error}")).in_file(folder))?;
        for (at, (mode, factor)) in self.modes.iter().zip(&self.factors).enumerate() {
            if format == ExportFormat::Tsv {
                outputs.write(&folder.join(format!("factor.{at}.tsv")), |file| {
                    write_rows(mode, factor.view(), '\t', file)
                })?;
                continue;
            }
            outputs.write(&folder.join(format!("factor.{at}.npy")), |file| {
                write_npy(factor.view().into_dyn(), file)
            })?;
            outputs.write(&folder.join(format!("labels.{at}.txt")), |file| write_label_file(mode, file))?;
        }
        let weights = |format: ExportFormat| {
            folder.join(if self.core.is_some() { "core" } else { "weights" }).with_extension(format.name())
        };
        outputs.write(&weights(format), |file| self.write_weights(format, file))?;
        outputs.outdate(format.files_in(folder));

        // An export in the other format stays if it is of this model. Without any, such names are not ours.
        let other = if format == ExportFormat::Npy { ExportFormat::Tsv } else { ExportFormat::Npy };
        let has = |stem: &str| folder.join(format!("{stem}.{}", other.name())).is_file();
        if has("factor.0") && (has("weights") || has("core")) {
            let mut own = Vec::new();
            self.write_weights(other, &mut own)?;
            if std::fs::read(weights(other)).ok() != Some(own) {
                outputs.outdate(other.files_in(folder));
            }
        }
        Ok(())
    }

    /// Or the core, of a Tucker model.
    fn write_weights(&self, format: ExportFormat, file: &mut dyn Write) -> Result<()> {
        let (weights, header) = match self.core() {
            None => (aview1(&self.weights).into_dyn(), "component".into()),
            Some(core) => {
                let names: Vec<_> = self.modes.iter().map(|mode| cell(mode.name(), '\t')).collect();
                (core.view(), names.join("\t"))
            }
        };
        if format == ExportFormat::Npy {
            return write_npy(weights, file);
        }
        writeln!(file, "{header}\tweight")?;
        for (index, &weight) in weights.indexed_iter() {
            for column in index.slice() {
                write!(file, "{}\t", column + 1)?;
            }
            writeln!(file, "{}", Shortest(weight))?;
        }
        Ok(())
    }

    fn write_ktensor(&self, file: &mut dyn Write) -> Result<()> {
        let shape: Vec<String> = self.modes.iter().map(|mode| mode.len().to_string()).collect();
        writeln!(file, "ktensor\n{}\n{}\n{}", self.order(), shape.join(" "), self.rank())?;
        let write_matrix = |file: &mut dyn Write, matrix: ArrayView2<f32>| {
            write_lines(file, matrix.nrows(), |row, line| {
                write!(line, "{}", Shortest(matrix[[row, 0]]))?;
                write_cells(matrix.row(row).iter().skip(1), ' ', line)
            })
        };
        write_matrix(file, aview1(&self.weights).insert_axis(ndarray::Axis(0)))?;
        for factor in &self.factors {
            writeln!(file, "matrix\n2\n{} {}", factor.nrows(), factor.ncols())?;
            write_matrix(file, factor.view())?;
        }
        Ok(())
    }

    fn write_word2vec(&self, mode: usize, file: &mut dyn Write) -> Result<()> {
        let (labels, mut seen) = (&self.modes[mode], HashSet::new());
        // The format ends a word at the first space.
        let word = |row| labels.label(row).replace(char::is_whitespace, "_");
        if let Some(row) = (0..labels.len()).find(|&row| !seen.insert(word(row))) {
            let cause = format!(
                "word2vec text cannot hold a space, and two labels would both become {:?}",
                word(row)
            );
            let table = Hint::pass(Setting::To.to(ExportFormat::Tsv));
            return Err(Error::data(cause).with_hint(table.when("to keep every label as it is")));
        }
        let vectors = self.vectors(mode);
        writeln!(file, "{} {}", labels.len(), vectors.ncols())?;
        write_lines(file, labels.len(), |row, line| {
            line.write_all(word(row).as_bytes())?;
            write_cells(vectors.row(row), ' ', line)
        })
    }
}

/// Writes factor rows as a table: a header, then each label with its cells.
pub(crate) fn write_rows(mode: &Mode, rows: ArrayView2<f32>, sep: char, file: &mut dyn Write) -> Result<()> {
    write!(file, "{}", cell(mode.name(), sep))?;
    for component in 1..=rows.ncols() {
        write!(file, "{sep}{component}")?;
    }
    writeln!(file)?;
    write_lines(file, rows.nrows(), |row, line| {
        line.write_all(cell(&mode.label(row), sep).as_bytes())?;
        write_cells(rows.row(row), sep, line)
    })
}

/// Each cell after a separator, then the line's end.
fn write_cells<'a>(
    cells: impl IntoIterator<Item = &'a f32>,
    separator: char,
    line: &mut Vec<u8>,
) -> std::io::Result<()> {
    for &cell in cells {
        write!(line, "{separator}{}", Shortest(cell))?;
    }
    writeln!(line)
}

fn write_npy(array: ndarray::ArrayViewD<f32>, file: &mut dyn Write) -> Result<()> {
    let shape: Vec<u64> = array.shape().iter().map(|&len| len as u64).collect();
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(file).begin_nd()?;
    writer.extend(array.iter().copied())?;
    Ok(writer.finish()?)
}
