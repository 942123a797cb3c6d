use std::path::PathBuf;

use anyhow::Result;
use polyad::eval::{FILLERS, Idioms, Retrieval};
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::mwe::Candidates;
use crate::cli::print;

/// Precision, recall and F of fixed expressions, against a list of idioms
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval mwe verb-preposition.tsv.gz idioms.txt --noun-clusters clusters.tsv")]
pub struct Args {
    /// Words of the idioms to pass over
    #[arg(long, value_delimiter = ',', default_values = FILLERS, value_name = "WORDS")]
    fillers: Vec<String>,
    #[command(flatten)]
    candidates: Candidates,
    /// One idiom per line: the verb, any particle and preposition, then the noun
    idioms: PathBuf,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let idioms = Idioms::read(&self.idioms, &self.fillers, self.candidates.options.encoding.as_deref())?;
        let (pairs, expressions) = self.candidates.find(console)?;
        console.notes(&expressions.notes);
        let report = idioms.evaluate(&pairs, &expressions.candidates)?;
        let row = |Retrieval { method, found, precision, recall, f, .. }: &Retrieval| {
            [
                method.clone(),
                print::count(*found),
                format!("{precision:.1}"),
                format!("{recall:.1}"),
                format!("{f:.1}"),
            ]
        };
        let rows = [["method", "found", "precision", "recall", "F"].map(String::from)]
            .into_iter()
            .chain(report.results.iter().map(row));
        console.result(
            || json!(report),
            || print::with_coverage(&print::table("<>>>>", rows), report.idioms, "idioms", report.coverage),
        )
    }
}
