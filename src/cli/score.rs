use std::path::PathBuf;

use anyhow::Result;
use polyad::{Model, OPEN_SLOT, Score, is_standard_output};
use serde_json::json;

use super::console::Console;
use super::input::ReadArgs;
use super::output::check_table_output;
use super::print;

/// Rate tuples, seen or unseen
///
/// Gives the model's value, and for a KL model the probability and the association (PMI). A slot
/// marked _ is summed out. A tuple with an unknown word gets NA, and the word in the last column.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad score svo.safetensors triples.tsv -o scores.tsv
  polyad score svo.safetensors drink _ water
  echo 'drink child milk' | polyad score svo.safetensors")]
pub struct Args {
    /// A file written by `polyad fit`
    model: PathBuf,
    /// A table of tuples, or the labels of one [default: standard input]
    tuples: Vec<String>,
    /// The table of scores to write; - is standard output
    #[arg(long, short, default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    options: ReadArgs,
}

/// Labels as a user types them, with _ for an open slot.
pub fn slots(labels: &[String]) -> Vec<Option<&str>> {
    labels.iter().map(|label| (label != OPEN_SLOT).then_some(label.as_str())).collect()
}

/// The names and numbers of the parts that a score has.
pub fn parts(score: &Score) -> Vec<(&'static str, String)> {
    let parts = [
        ("value", Some(score.value)),
        ("probability", score.probability),
        ("association", score.association),
    ];
    parts.into_iter().filter_map(|(name, part)| Some((name, print::rounded(part?)))).collect()
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let model = Model::load(&self.model)?;
        if self.tuples.len() > 1 {
            if !is_standard_output(&self.output) {
                return Err(super::Usage(
                    "-o writes the scores of one table, but several words were given".into(),
                )
                .into());
            }
            let score = model.score(&slots(&self.tuples))?;
            let result = || print::merged([json!({ "tuple": self.tuples, "unknown": [] }), json!(score)]);
            return console
                .result(|| json!({ "results": [result()], "unknown": 0 }), || print::facts(parts(&score)));
        }
        let input = PathBuf::from(self.tuples.first().map_or("-", String::as_str));
        check_table_output(&self.output, &[input.clone(), self.model.clone()])?;
        if console.json && is_standard_output(&self.output) {
            let (results, summary) = model.score_table(&input, &self.options.options())?;
            console.notes(&summary.notes);
            return console.result(|| json!({ "results": results, "unknown": summary.unknown }), String::new);
        }
        let summary = model.write_scores(&input, &self.options.options(), &self.output)?;
        console.notes(&summary.notes);
        if console.json {
            console.result(|| json!({ "tuples": summary.tuples, "unknown": summary.unknown }), String::new)
        } else {
            Ok(())
        }
    }
}
