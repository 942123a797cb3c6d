use std::path::PathBuf;

use anyhow::Result;
use polyad::eval::{Discrimination, Norms, ThresholdRule};
use polyad::semantics::ChosenMode;
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::print;
use crate::cli::word_args::AssociationArgs;
use crate::cli::words::WordSource;

/// Tell first, hapax and random free associates apart by their cosines
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval associations trigrams.safetensors EATnew.net.gz")]
pub struct Args {
    #[command(flatten)]
    options: AssociationArgs,
    #[command(flatten)]
    source: WordSource,
    /// A Pajek network, such as the Edinburgh Associative Thesaurus, or a table of stimulus, response and count
    norms: PathBuf,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let norms = Norms::read(&self.norms, self.source.options.encoding.as_deref())?;
        let report =
            norms.evaluate(&self.source.vectors(ChosenMode::first, console)?, &self.options.options())?;
        let row = |score: &str, result: &Discrimination| {
            let rule = match result.rule {
                ThresholdRule::Equal => "equal",
                ThresholdRule::Growing => "growing",
            };
            let percentages = result
                .by_class
                .into_iter()
                .chain([result.total, result.first_or_not])
                .map(|percent| format!("{percent:.1}"));
            [score.to_owned(), rule.into()].into_iter().chain(percentages).collect::<Vec<_>>()
        };
        let header = ["score", "thresholds", "first", "hapax", "random", "total", "first or not"]
            .map(String::from)
            .to_vec();
        let rows = report
            .results
            .iter()
            .map(|result| row("cosine", result))
            .chain(report.baseline.iter().map(|result| row("baseline: frequency", result)));
        console.result(
            || json!(report),
            || {
                print::with_coverage(
                    &print::table("<<>>>>>", [header].into_iter().chain(rows)),
                    report.pairs,
                    "pairs",
                    report.coverage,
                )
            },
        )
    }
}
