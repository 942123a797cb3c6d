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
    #[arg(long, default_value_t = Completion::TOP, value_name = "N")]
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
        let known = if self.known.is_empty() { None } else { Some(self.options.read(&self.known, console)?) };
        let mut open: Vec<usize> = (0..tuple.len()).filter(|&mode| tuple[mode].is_none()).collect();
        if open.is_empty() {
            // The library says what is wrong.
            open.push(0);
        }
        let fillers = |&mode: &usize| {
            let how = Completion { mode: Some(mode), by: self.by, known: known.as_ref() };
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
    let mut header = vec![mode.to_owned()];
    if let Some((_, score)) = fillers.first() {
        header.extend(score::parts(score).into_iter().map(|(name, _)| name.to_owned()));
    }
    let row = |(label, score): &(Cow<str>, Score)| {
        [label.to_string()].into_iter().chain(score::parts(score).into_iter().map(|part| part.1)).collect()
    };
    print::table("<>>>", [header].into_iter().chain(fillers.iter().map(row)))
}
