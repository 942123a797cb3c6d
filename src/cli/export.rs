use std::path::PathBuf;

use anyhow::Result;
use polyad::{Choice, ExportFormat, Model};

use super::console::Console;
use super::output::{check_not_inputs, check_output};
use super::terms::choice;

/// Write a model for other programs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad export svo.safetensors --to npy -o arrays
  polyad export svo.safetensors --to tsv --mode verb -o verbs.tsv
  polyad export svo.safetensors --to word2vec --mode object -o objects.txt")]
pub struct Args {
    /// A file written by `polyad fit`
    model: PathBuf,
    /// The format
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = choice::<ExportFormat>())]
    to: ExportFormat,
    /// Write this mode's factor alone, as one file [default: all, or the first for word2vec]
    #[arg(long)]
    mode: Option<String>,
    /// The file or folder to write; - is standard output
    #[arg(long, short, value_name = "PATH")]
    output: PathBuf,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        if self.output.is_file() {
            check_output(&self.output, std::slice::from_ref(&self.model))?;
        }
        let files = ExportFormat::all().iter().flat_map(|format| format.files_in(&self.output));
        check_not_inputs(files, std::slice::from_ref(&self.model))?;
        let model = Model::load(&self.model)?;
        let mode = self.mode.as_deref().map(|mode| model.find_mode(mode)).transpose()?;
        console.wrote(&model.export(self.to, mode, &self.output)?)
    }
}
