use std::path::PathBuf;

use anyhow::Result;
use polyad::Model;

use super::console::Console;
use super::output::check_output;

/// Write a model as one web page, which needs no network or server
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad report svo.safetensors -o report.html")]
pub struct Args {
    /// A file written by `polyad fit`
    model: PathBuf,
    /// The page to write; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// The page's heading [default: the model file's name]
    #[arg(long)]
    title: Option<String>,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        check_output(&self.output, std::slice::from_ref(&self.model))?;
        let name = self.model.file_name().unwrap_or_default().to_string_lossy();
        Model::load(&self.model)?.write_report(&self.output, self.title.as_deref().unwrap_or(&name))?;
        console.wrote(&[&self.output])
    }
}
