use std::path::PathBuf;

use anyhow::Result;
use polyad::eval::{self, RatingOptions};
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::print;
use crate::cli::words::WordSource;

/// Spearman's correlation with human ratings
///
/// Takes ratings of plausibility, of thematic fit, of a verb's paraphrase in a sentence, or of the
/// similarity of two words.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval ratings svo.safetensors mcrae.csv
  polyad eval ratings svo.safetensors pairs.tsv --slots verb,object
  polyad eval ratings svo.safetensors plausible.txt implausible.txt
  polyad eval ratings window.tsv.gz wordsim353.csv --weight pmi")]
pub struct Args {
    #[command(flatten)]
    options: RatingOptions,
    #[command(flatten)]
    source: WordSource,
    /// A table of words with ratings, or two without: plausible items, then implausible ones
    #[arg(required = true, value_name = "RATINGS")]
    files: Vec<PathBuf>,
}

impl Args {
    pub fn run(mut self, console: &Console) -> Result<()> {
        self.options.encoding.clone_from(&self.source.options.encoding);
        let report = match self.source.mode.is_none().then(|| self.source.model()).transpose()?.flatten() {
            Some(model) => eval::ratings(&model, &self.files, &self.options)?,
            None => {
                eval::similarity_ratings(&self.source.vectors(|_| 0, console)?, &self.files, &self.options)?
            }
        };
        console.say(&format!("read {}", report.how));
        console.result(
            || json!(report),
            || {
                let row = |name: &str, spearman: Option<f64>| {
                    [name.to_owned(), spearman.map_or("none".into(), |rho| format!("{rho:.3}"))]
                };
                let rows = report.results.iter().map(|result| row(result.score, result.spearman));
                let rows = [["scored by", "Spearman"].map(String::from)]
                    .into_iter()
                    .chain(rows)
                    .chain([row("baseline: frequency", report.baseline)]);
                print::with_coverage(&print::table("<>", rows), report.items, "ratings", report.coverage)
            },
        )
    }
}
