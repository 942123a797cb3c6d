use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::Result;
use polyad::{Choice, Completion, Model, Score, ScoreBy};
use serde_json::{Value, json};

use super::console::Console;
use super::input::ReadArgs;
use super::print;
use super::score;
use super::terms::choice;

/// Rank the fillers of an open slot
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad complete svo.safetensors eat dog _
  polyad complete svo.safetensors drink _ _ --by association
  polyad complete svo.safetensors pass Congress _ --known svo.tsv.gz")]
pub struct Args {
    /// A file written by `polyad fit`
    model: PathBuf,
    /// A label for each mode, or _ for an open slot. Each open slot is filled with the others summed out
    #[arg(required = true, value_name = "LABEL")]
    tuple: Vec<String>,
    /// The fillers to print
    #[arg(long, default_value_t = 10, value_name = "N")]
    top: usize,
    /// What to rank by
    #[arg(long, default_value = ScoreBy::default().name(), ignore_case = true, value_parser = choice::<ScoreBy>())]
    by: ScoreBy,
    /// Leave out the tuples of these files, such as the training data
    #[arg(long, num_args = 1.., value_name = "INPUT")]
    known: Vec<PathBuf>,
    #[command(flatten)]
    options: ReadArgs,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let (model, tuple) = (Model::load(&self.model)?, score::slots(&self.tuple));
        let seen = (!self.known.is_empty()).then(|| self.options.read(&self.known, console)).transpose()?;
        let mut open: Vec<usize> = (0..tuple.len()).filter(|&mode| tuple[mode].is_none()).collect();
        // With none, the library says what is wrong.
        open.resize(open.len().max(1), 0);
        let fillers = |&mode: &usize| {
            let how = Completion { mode: Some(mode), by: self.by, seen: seen.as_ref() };
            let fillers: Vec<_> = model.complete_with(&tuple, how)?.take(self.top).collect();
            Ok((model.modes()[mode].name(), fillers))
        };
        let slots = open.iter().map(fillers).collect::<Result<Vec<_>>>()?;
        console.result(
            || {
                let results =
                    slots.iter().flat_map(|(mode, fillers)| fillers.iter().map(move |filler| (mode, filler)));
                let result = |(mode, (label, score)): (_, &(Cow<str>, Score))| {
                    print::merged([json!({ "mode": mode, "label": label }), json!(score)])
                };
                json!({ "results": results.map(result).collect::<Value>() })
            },
            || slots.iter().map(|(mode, fillers)| table(mode, fillers)).collect::<Vec<_>>().join("\n"),
        )
    }
}

fn table(mode: &str, fillers: &[(Cow<str>, Score)]) -> String {
    let names = fillers.iter().take(1).flat_map(|(_, score)| score::parts(score)).map(|(name, _)| name);
    let header: Vec<String> = [mode].into_iter().chain(names).map(String::from).collect();
    let row = |(label, score): &(Cow<str>, Score)| {
        [label.to_string()].into_iter().chain(score::parts(score).into_iter().map(|part| part.1)).collect()
    };
    print::table("<>>>", [header].into_iter().chain(fillers.iter().map(row)))
}
