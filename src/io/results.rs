//! The file of a table of results: scores, neighbours, clusters and the like.

use std::io::Write;
use std::path::Path;

use super::TensorFormat;
use super::output::Outputs;
use crate::Result;

/// Has `fill` write a table with the separator that the file's name asks for.
pub(crate) fn write_results(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write, char) -> Result<()>,
) -> Result<()> {
    let mut outputs = Outputs::default();
    outputs.write(path, |file| fill(file, separator_of(path)))?;
    outputs.commit().map(drop)
}

pub(crate) fn separator_of(path: &Path) -> char {
    if TensorFormat::of_path(path) == Some(TensorFormat::Csv) { ',' } else { '\t' }
}
