use anyhow::Result;
use polyad::{Tensor, TensorFormat};
use serde_json::Value;

use super::console::Console;
use super::input::Input;
use super::output::TensorOutput;
use super::treatment::Treatment;

/// Write a tensor in another format; select, reorder or unfold its modes; cut or weight it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad convert svo.tsv.gz -o svo.tns
  polyad convert svo.tsv.gz --select object,verb -o pairs.tsv
  polyad convert svo.tsv.gz --unfold verb -o verbs.mtx
  polyad convert svo.tsv.gz --keep 1000,10000,10000 --weight pmi -o pmi.tsv
  polyad convert part-*.tns.gz -o huge.polyad")]
pub struct Args {
    /// The modes to keep, in order; the others are summed out. a+b joins two into one
    #[arg(long, value_name = "MODES", value_delimiter = ',')]
    select: Vec<String>,
    /// Make a matrix of this mode by all the others joined
    #[arg(long, value_name = "MODE", conflicts_with = "select")]
    unfold: Option<String>,
    #[command(flatten)]
    treatment: Treatment,
    #[command(flatten)]
    output: TensorOutput,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(mut self, console: &Console) -> Result<()> {
        let format = self.output.check(&self.input.paths, console)?;
        if format == TensorFormat::Polyad && polyad::is_plain_file(&self.output.output) {
            self.input.options.scratch = std::path::absolute(&self.output.output)?.parent().map(Into::into);
        }
        let mut tensor = self.input.read(console)?;
        let groups = self.groups(&tensor)?;
        if !groups.is_empty() {
            tensor = tensor.regroup(&groups)?;
        }
        self.output.write(&self.treatment.apply(&tensor)?, format, Value::Null, console)
    }

    fn groups(&self, tensor: &Tensor) -> polyad::Result<Vec<Vec<usize>>> {
        if let Some(mode) = &self.unfold {
            let mode = tensor.find_mode(mode)?;
            return Ok(vec![vec![mode], (0..tensor.order()).filter(|&other| other != mode).collect()]);
        }
        // A mode that was joined before has a plus in its own name.
        let joined = |group: &String| group.split('+').map(|mode| tensor.find_mode(mode)).collect();
        self.select
            .iter()
            .map(|group| tensor.find_mode(group).map(|mode| vec![mode]).or_else(|_| joined(group)))
            .collect()
    }
}
