//! Where the commands about words get their vectors.

use std::path::PathBuf;

use anyhow::Result;
use polyad::semantics::Vectors;
use polyad::{Cuts, Model, ReadOptions};

use super::Usage;
use super::model_args::Treatment;
use super::print::Console;
use super::shared::Input;

#[derive(clap::Args)]
pub struct WordSource {
    /// A file written by `polyad fit`, or a tensor, whose slices are the vectors
    #[arg(value_name = "MODEL|INPUT")]
    pub source: PathBuf,
    /// The mode of the words [default: the first, or the first that has the word]
    #[arg(long)]
    pub mode: Option<String>,
    #[command(flatten)]
    treatment: Treatment,
    #[command(flatten)]
    pub options: ReadOptions,
}

impl WordSource {
    /// The model, unless the source is a tensor.
    pub fn model(&self) -> Result<Option<Model>> {
        if !Model::is_model_file(&self.source) {
            return Ok(None);
        } else if self.treatment.weight.is_some() || self.treatment.cuts != Cuts::default() {
            return Err(Usage("cuts and weights apply to a tensor, but this is a fitted model".into()).into());
        }
        Ok(Some(Model::load(&self.source)?))
    }

    /// Without --mode, the first mode that has the `word`.
    pub fn vectors(&self, word: Option<&str>, console: &Console) -> Result<Vectors> {
        let having = |modes: &[polyad::Mode]| {
            modes.iter().position(|mode| word.is_some_and(|word| mode.find(word).is_some())).unwrap_or(0)
        };
        if let Some(model) = self.model()? {
            let mode =
                self.mode.as_deref().map_or(Ok(having(model.modes())), |mode| model.find_mode(mode))?;
            return Ok(Vectors::of_model(&model, mode)?);
        }
        let input = Input { paths: vec![self.source.clone()], options: self.options.clone() };
        let tensor = input.read(console)?.0.cut(&self.treatment.cuts)?;
        let mode = self.mode.as_deref().map_or(Ok(having(tensor.modes())), |mode| tensor.find_mode(mode))?;
        Ok(Vectors::of_tensor(&tensor, mode, self.treatment.weight.unwrap_or_default())?)
    }
}
