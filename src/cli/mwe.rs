use std::path::PathBuf;

use anyhow::Result;
use polyad::semantics::{self, Clustering, Expression, Expressions};
use polyad::{ReadOptions, Tensor};
use serde_json::json;

use super::console::Console;
use super::input::ReadArgs;
use super::output::check_table_output;
use super::print;

use super::treatment::CutArgs;
use super::word_args::SelectionArgs;

/// Find fixed expressions, such as "take place" or "fall in love"
///
/// A verb and a noun are fixed if they prefer each other, although the verb has no use for the
/// nouns most like that one.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad mwe verb-object.tsv.gz --noun-clusters clusters.tsv
  polyad mwe verb-preposition.tsv.gz --noun-clusters clusters.tsv --thresholds 0.1,0.8 -o found.tsv")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// The most expressions to give [default: 30, or all with -o]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// The table to write; - is standard output
    #[arg(long, short)]
    output: Option<PathBuf>,
    #[command(flatten)]
    candidates: Candidates,
}

#[derive(clap::Args)]
pub struct Candidates {
    /// Counts of verbs by nouns, as from `polyad count --context verb-preposition` or `verb-object`
    #[arg(value_name = "INPUT")]
    pairs: PathBuf,
    /// A table of nouns and their clusters, as from `polyad cluster` [default: cluster them by these verbs]
    #[arg(long = "noun-clusters", value_name = "FILE")]
    clusters: Option<PathBuf>,
    /// The least count of a candidate. Rarer pairs still count towards the preferences
    #[arg(long, default_value_t = Expressions::MIN_FREQUENCY, value_name = "COUNT")]
    min_frequency: f64,
    #[command(flatten)]
    cuts: CutArgs,
    #[command(flatten)]
    pub options: ReadArgs,
}

impl Candidates {
    pub fn find(&self, console: &Console) -> Result<(Tensor, Expressions)> {
        let pairs = self.options.read(&[&self.pairs], console)?.cut(&self.cuts.cuts())?;
        let mut clusters = None;
        if let Some(path) = &self.clusters {
            let (_, first_column) =
                Clustering::read(path, &ReadOptions::default())?.into_iter().next().unwrap_or_default();
            clusters = Some(first_column);
        }
        let _busy = console.busy(if clusters.is_some() { "scoring" } else { "clustering" });
        let expressions = semantics::expressions(&pairs, clusters.as_ref(), self.min_frequency)?;
        Ok((pairs, expressions))
    }
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let inputs: Vec<PathBuf> =
            self.candidates.clusters.iter().chain([&self.candidates.pairs]).cloned().collect();
        if let Some(output) = &self.output {
            check_table_output(output, &inputs)?;
        }
        let (_, expressions) = self.candidates.find(console)?;
        let Expressions { candidates: mut found, notes, .. } =
            expressions.select(&self.selection.selection());
        console.notes(&notes);
        found.truncate(self.top.unwrap_or(if self.output.is_some() { usize::MAX } else { 30 }));
        if let Some(output) = &self.output {
            Expression::write(&found, output)?;
            return console.wrote(&[output]);
        }
        let header = ["expression", "count", "A(v→n)", "R(v→n)", "A(n→v)", "R(n→v)", "PMI", "fixedness"]
            .map(String::from)
            .to_vec();
        let row = |found: &Expression| {
            let name = format!("{} {}", found.verb.replace('+', " "), found.noun);
            [name, print::number(found.count)]
                .into_iter()
                .chain(found.measures().map(|measure| format!("{measure:.2}")))
                .collect()
        };
        console.result(
            || json!({ "results": found }),
            || print::table("<>>>>>>>", [header].into_iter().chain(found.iter().map(row))),
        )
    }
}
