//! Where the commands about words get their vectors.

use std::path::PathBuf;

use anyhow::Result;

use polyad::semantics::{ChosenMode, Vectors};
use polyad::{Cuts, Mode, Model};

use super::Usage;
use super::console::Console;
use super::input::ReadArgs;
use super::treatment::Treatment;

#[derive(clap::Args)]
pub struct WordSource {
    /// A file written by `polyad fit`, or a tensor, whose slices are the vectors
    #[arg(value_name = "MODEL|INPUT")]
    pub source: PathBuf,
    /// The mode of the words [default: the first that has the words in question]
    #[arg(long)]
    pub mode: Option<String>,
    #[command(flatten)]
    treatment: Treatment,
    #[command(flatten)]
    pub options: ReadArgs,
}

impl WordSource {
    /// The model, unless the source is a tensor.
    pub fn model(&self) -> Result<Option<Model>> {
        if !Model::is_model_file(&self.source) {
            return Ok(None);
        }
        if self.treatment.weight.is_some() || self.treatment.cuts.cuts() != Cuts::default() {
            return Err(Usage("cuts and weights apply to a tensor, but this is a fitted model".into()).into());
        }
        Ok(Some(Model::load(&self.source)?))
    }

    /// Without --mode, `choose` says which mode holds the words.
    pub fn vectors(&self, choose: impl Fn(&[Mode]) -> ChosenMode, console: &Console) -> Result<Vectors> {
        let chosen = |modes: &[Mode]| {
            let chosen = choose(modes);
            console.notes(&chosen.notes);
            chosen.mode
        };
        if let Some(model) = self.model()? {
            let mode = match &self.mode {
                Some(name) => model.find_mode(name)?,
                None => chosen(model.modes()),
            };
            return Ok(Vectors::of_model(&model, mode)?);
        }
        let tensor = self.options.read(&[&self.source], console)?.cut(&self.treatment.cuts.cuts())?;
        let mode = match &self.mode {
            Some(name) => tensor.find_mode(name)?,
            None => chosen(tensor.modes()),
        };
        Ok(Vectors::of_tensor(&tensor, mode, self.treatment.weight.unwrap_or_default())?)
    }
}
