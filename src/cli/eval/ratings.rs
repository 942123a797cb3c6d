use std::path::PathBuf;

use anyhow::Result;
use polyad::eval;
use polyad::semantics::ChosenMode;
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::print;
use crate::cli::word_args::RatingArgs;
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
    options: RatingArgs,
    #[command(flatten)]
    source: WordSource,
    /// A table of words with ratings, or two without: plausible items, then implausible ones
    #[arg(required = true, value_name = "RATINGS")]
    files: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let options = self.options.options(self.source.options.encoding.as_deref());
        let report = if self.source.mode.is_none()
            && let Some(model) = self.source.model()?
        {
            eval::ratings(&model, &self.files, &options)?
        } else {
            eval::similarity_ratings(
                &self.source.vectors(ChosenMode::first, console)?,
                &self.files,
                &options,
            )?
        };
        console.notes(&report.notes);
        console.result(
            || json!(report),
            || {
                let row = |name: &str, spearman: Option<f64>| {
                    [name.to_owned(), spearman.map_or("none".into(), |rho| format!("{rho:.3}"))]
                };
                let rows = report.results.iter().map(|result| row(result.score.name(), result.spearman));
                let rows = [["scored by", "Spearman"].map(String::from)]
                    .into_iter()
                    .chain(rows)
                    .chain([row("baseline: frequency", report.baseline)]);
                print::with_coverage(&print::table("<>", rows), report.items, "ratings", report.coverage)
            },
        )
    }
}
