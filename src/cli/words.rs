//! Where the commands about words get their vectors.

use std::path::PathBuf;

use anyhow::Result;
use polyad::eval::WordClass;
use polyad::semantics::Vectors;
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
        } else if self.treatment.weight.is_some() || self.treatment.cuts.cuts() != Cuts::default() {
            return Err(Usage("cuts and weights apply to a tensor, but this is a fitted model".into()).into());
        }
        Ok(Some(Model::load(&self.source)?))
    }

    /// Without --mode, the first of the modes that `suits` rates highest.
    pub fn vectors(&self, suits: impl Fn(&Mode) -> usize, console: &Console) -> Result<Vectors> {
        let best =
            |modes: &[Mode]| (0..modes.len()).rev().max_by_key(|&mode| suits(&modes[mode])).unwrap_or(0);
        let vectors = if let Some(model) = self.model()? {
            let mode =
                self.mode.as_deref().map_or_else(|| Ok(best(model.modes())), |mode| model.find_mode(mode))?;
            Vectors::of_model(&model, mode)?
        } else {
            let tensor = self.options.read(&[&self.source], console)?.cut(&self.treatment.cuts.cuts())?;
            let mode = self
                .mode
                .as_deref()
                .map_or_else(|| Ok(best(tensor.modes())), |mode| tensor.find_mode(mode))?;
            Vectors::of_tensor(&tensor, mode, self.treatment.weight.unwrap_or_default())?
        };
        if self.mode.is_none() {
            console.say(&format!("the words are those of the mode {}", vectors.mode().name()));
        }
        Ok(vectors)
    }
}

/// Any mode suits, unless it holds verbs and nouns are wanted, or the other way round.
pub fn of_class(class: WordClass) -> impl Fn(&Mode) -> usize {
    move |mode| usize::from(mode.name().eq_ignore_ascii_case("verb") == (class == WordClass::Verb))
}
