use std::path::PathBuf;

use anyhow::Result;
use polyad::eval::{Discrimination, Norms, ThresholdRule};
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::print;
use crate::cli::words::WordSource;

/// Tell first, hapax and random free associates apart by their cosines
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval associations trigrams.safetensors EATnew.net.gz")]
pub struct Args {
    /// The least total of both words of a pair
    #[arg(long, default_value_t = 50.0, value_name = "COUNT")]
    min_word_count: f64,
    /// Chooses the hapax and the random pairs
    #[arg(long, default_value_t, value_name = "N")]
    seed: u64,
    #[command(flatten)]
    source: WordSource,
    /// A Pajek network, such as the Edinburgh Associative Thesaurus, or a table of stimulus, response and count
    norms: PathBuf,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let norms = Norms::read(&self.norms, self.source.options.encoding.as_deref())?;
        let report = norms.judge(&self.source.vectors(|_| 0, console)?, self.min_word_count, self.seed)?;
        let row = |score: &str, result: &Discrimination| {
            let rule = if result.rule == ThresholdRule::Equal { "equal" } else { "growing" };
            let shares = result
                .by_class
                .into_iter()
                .chain([result.total, result.first_or_not])
                .map(|share| format!("{share:.1}"));
            [score.to_owned(), rule.into()].into_iter().chain(shares).collect::<Vec<_>>()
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
