use std::path::PathBuf;

use anyhow::Result;
use polyad::{Model, is_standard_output};
use serde_json::{Value, json};

use super::console::Console;
use super::device_args::DeviceArgs;
use super::input::Input;
use super::output::check_table_output;
use super::print;

/// Fold new labels of one mode into a fitted model
///
/// Gives a factor row for each label of that mode in the input, with the other modes held fixed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad transform svo.safetensors new-triples.tsv --mode verb
  polyad transform topics.safetensors new-documents.tsv -o rows.tsv")]
pub struct Args {
    /// A file written by `polyad fit`
    model: PathBuf,
    /// The mode to fold in [default: the one with the most entries under new labels, else the first]
    #[arg(long)]
    mode: Option<String>,
    /// The table of rows to write; - is standard output
    #[arg(long, short, default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        check_table_output(
            &self.output,
            &[&self.input.paths[..], std::slice::from_ref(&self.model)].concat(),
        )?;
        let model = Model::load(&self.model)?;
        let mode = self.mode.as_deref().map(|mode| model.find_mode(mode)).transpose()?;
        let (tensor, device) = self.input.read_and_open(|| self.device.open(console), None, console)?;
        let mode = mode.map_or_else(|| model.newest_mode(&tensor), Ok)?;
        let busy = console.busy("folding in");
        let folded = model.transform(&tensor, mode, &device)?;
        drop(busy);

        console.say(&format!(
            "folded in {} of {}",
            print::counted(folded.mode.len(), "label", "labels"),
            model.modes()[mode].name()
        ));
        console.notes(&folded.notes());
        if !(console.json && is_standard_output(&self.output)) {
            folded.write(&self.output)?;
        }
        if !console.json {
            return Ok(());
        }
        let labels: Value = (0..folded.mode.len()).map(|row| folded.mode.label(row)).collect();
        let rows: Value = folded.rows.rows().into_iter().map(|row| row.to_vec()).collect();
        console.result(|| json!({ "mode": model.modes()[mode].name(), "labels": labels, "rows": rows, "skipped": folded.skipped }), String::new)
    }
}
