//! The files that a command writes, and the checks that come before its work.

use std::path::{Path, PathBuf};

use anyhow::Result;
use polyad::{Tensor, TensorFormat, is_standard_output};
use serde_json::{Value, json};

use super::Usage;
use super::console::Console;
use super::print::{self, merged, names};
use super::size::Size;
use super::terms::choice;

/// Fails before the work if the output cannot be written, or would replace an input.
pub fn check_output(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    check_not_inputs([output], inputs)?;
    Ok(polyad::check_writable(output)?)
}

/// For all files that a command may write or remove.
pub fn check_not_inputs(
    outputs: impl IntoIterator<Item = impl AsRef<Path>>,
    inputs: &[PathBuf],
) -> Result<()> {
    for output in outputs {
        let output = output.as_ref();
        let target = output.canonicalize().ok().filter(|target| target.is_file());
        if target.is_some() && inputs.iter().any(|input| input.canonicalize().ok() == target) {
            return Err(
                Usage(format!("{} is an input, so it cannot be an output too", output.display())).into()
            );
        }
    }
    Ok(())
}

pub fn check_table_output(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    if TensorFormat::of_path(output)
        .is_some_and(|format| !matches!(format, TensorFormat::Tsv | TensorFormat::Csv))
    {
        return Err(
            Usage(format!("this is a table, so {} must end in .tsv or .csv", output.display())).into()
        );
    }
    check_output(output, inputs)
}

pub fn check_model_output(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    if output == Path::new("-") {
        return Err(Usage("a model is a binary file, so -o needs a file's name".into()).into());
    }
    check_output(output, inputs)
}

/// Where a command writes a tensor.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct TensorOutput {
    /// The file to write, compressed if its name ends in .gz or .zst; - is standard output
    #[arg(long, short, value_name = "OUTPUT", default_value = "-")]
    pub output: PathBuf,
    /// The format [default: by the output's name; tsv for standard output and .txt]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = choice::<TensorFormat>())]
    pub to: Option<TensorFormat>,
}

impl TensorOutput {
    /// The format, once the output is known to be writable.
    pub fn check(&self, inputs: &[PathBuf], console: &Console) -> Result<TensorFormat> {
        if console.json && is_standard_output(&self.output) {
            return Err(Usage("--json takes standard output, so name a file with -o".into()).into());
        }
        let format = self.to.or_else(|| TensorFormat::of_path(&self.output));
        let format = format.ok_or_else(|| {
            Usage(format!("the name {} does not tell a format, so pass --to", self.output.display()))
        })?;
        check_not_inputs(Tensor::label_files(&self.output), inputs)?;
        check_output(&self.output, inputs).map(|()| format)
    }

    /// Writes the tensor and reports it. `more` adds to the JSON object.
    pub fn write(&self, tensor: &Tensor, format: TensorFormat, more: Value, console: &Console) -> Result<()> {
        let busy = console.busy("writing");
        super::mapped::check()?;
        let files = tensor.write(&self.output, format)?;
        drop(busy);
        if is_standard_output(&self.output) {
            return Ok(());
        }
        let size = Size::of(tensor);
        console.result(
            || merged([size.json(), json!({ "files": names(&files) }), more]),
            || print::facts([("tensor", size.text()), ("wrote", names(&files).join(", "))]),
        )
    }
}
