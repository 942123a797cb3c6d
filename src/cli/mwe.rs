use std::path::PathBuf;

use anyhow::Result;
use polyad::semantics::{self, Clusterer, Clustering, Expression, ExpressionScore, Thresholds, Vectors};
use polyad::{Choice, ReadOptions, Tensor, Weighting};
use serde_json::json;

use super::cluster;
use super::console::Console;
use super::input::ReadArgs;
use super::output::check_table_output;
use super::print;
use super::terms::choice;
use super::treatment::CutArgs;

/// Find fixed expressions, such as "take place" or "fall in love"
///
/// A verb and a noun are fixed if they prefer each other, although the verb has no use for the
/// nouns most like that one.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad mwe verb-object.tsv.gz --noun-clusters clusters.tsv
  polyad mwe verb-preposition.tsv.gz --noun-clusters clusters.tsv --thresholds 0.1,0.8 -o found.tsv")]
pub struct Args {
    /// What to rank by
    #[arg(long, default_value = ExpressionScore::default().name(), ignore_case = true, value_parser = choice::<ExpressionScore>())]
    by: ExpressionScore,
    /// The least A(v→n), R(v→n), A(n→v) and R(n→v), as in 0.1,0.8
    #[arg(long, value_name = "NUMBERS")]
    thresholds: Option<Thresholds>,
    /// Only the expressions with this verb or noun
    #[arg(long)]
    word: Option<String>,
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
    #[arg(long, default_value_t = 3.0, value_name = "COUNT")]
    min_frequency: f64,
    #[command(flatten)]
    cuts: CutArgs,
    #[command(flatten)]
    pub options: ReadArgs,
}

impl Candidates {
    pub fn find(&self, console: &Console) -> Result<(Tensor, Vec<Expression>)> {
        let pairs = self.options.read(&[&self.pairs], console)?.cut(&self.cuts.cuts())?;
        let clusters = match &self.clusters {
            Some(path) => {
                Clustering::read(path, &ReadOptions::default())?.into_iter().next().unwrap_or_default().1
            }
            None => {
                let _busy = console.busy("clustering");
                let nouns = Vectors::of_tensor(&pairs, 1, Weighting::Pmi)?.most_frequent(10_000, |_| true)?;
                Clusterer::default().run(&nouns, cluster::default_count(nouns.len()))?
            }
        };
        let expressions = semantics::expressions(&pairs, &clusters, self.min_frequency)?;
        let frequent = pairs.values().iter().filter(|&&count| count >= self.min_frequency).count();
        if frequent > expressions.len() {
            let (left_out, all) = (print::count(frequent - expressions.len()), print::count(frequent));
            console.say(&format!(
                "note: {left_out} of {all} candidates have no score, since their nouns have no cluster"
            ));
        }
        Ok((pairs, expressions))
    }
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let inputs: Vec<PathBuf> =
            self.candidates.clusters.iter().chain([&self.candidates.pairs]).cloned().collect();
        self.output.iter().try_for_each(|output| check_table_output(output, &inputs))?;
        let (_, mut found) = self.candidates.find(console)?;
        let has_word = |found: &Expression, word: &str| {
            found.noun == word || found.verb == word || found.verb.split(['+', '_']).next() == Some(word)
        };
        found.retain(|found| {
            found.passes(self.thresholds.unwrap_or_default())
                && self.word.iter().all(|word| has_word(found, word))
        });
        if found.is_empty() {
            console.say("note: no candidate is left; see --min-frequency, --thresholds and --word");
        }
        Expression::rank(&mut found, self.by);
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
