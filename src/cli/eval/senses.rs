use anyhow::Result;
use polyad::Choice;
use polyad::eval::{self, SenseReport, SenseScore, WordClass, WordNet};
use polyad::semantics::SenseMethod;
use serde_json::{Value, json};

use super::neighbours::WordNetFolder;
use crate::cli::console::Console;
use crate::cli::print;
use crate::cli::senses::Space;

/// Precision and recall of four systems' word senses, against WordNet
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval senses matrices/ --load dimensions.safetensors")]
pub struct Args {
    #[command(flatten)]
    folder: WordNetFolder,
    /// The Wu-Palmer similarities that a cluster must exceed to stand for a sense
    #[arg(long, value_delimiter = ',', default_values_t = SenseReport::THRESHOLDS, value_name = "NUMBERS")]
    thresholds: Vec<f64>,
    #[command(flatten)]
    space: Space,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let (wordnet, methods) = (WordNet::read(&self.folder.wordnet, WordClass::Noun)?, SenseMethod::all());
        let space = self.space.build(&[], console)?;
        let evaluate = |inventory| {
            eval::senses(space.nouns(), &inventory, &wordnet, &self.thresholds, self.space.options.seed)
        };
        let reports = self
            .space
            .inventories(&space, methods, console)?
            .into_iter()
            .map(evaluate)
            .collect::<polyad::Result<Vec<SenseReport>>>()?;
        let as_json = |(method, report): (&SenseMethod, &SenseReport)| {
            print::merged([json!({ "method": method }), json!(report)])
        };
        console.result(
            || json!({ "results": methods.iter().zip(&reports).map(as_json).collect::<Value>() }),
            || {
                let row = |name: String, senses: f64, scores: &[SenseScore]| {
                    let percentages = scores
                        .iter()
                        .flat_map(|score| [score.precision, score.recall])
                        .map(|percent| format!("{percent:.1}"));
                    [name, format!("{senses:.2}")].into_iter().chain(percentages).collect::<Vec<_>>()
                };
                let names = self
                    .thresholds
                    .iter()
                    .flat_map(|threshold| [format!("precision at {threshold}"), "recall".into()]);
                let header = ["method".into(), "senses".into()].into_iter().chain(names).collect::<Vec<_>>();
                let rows = methods.iter().zip(&reports).map(|(&method, report)| {
                    row(method.name().to_owned(), report.senses_per_word, &report.results)
                });
                let (first, alignment) = (&reports[0], format!("<{}", ">".repeat(header.len() - 1)));
                let table = print::table(
                    &alignment,
                    [header].into_iter().chain(rows).chain([row(
                        "baseline: random".into(),
                        1.0,
                        &first.baseline,
                    )]),
                );
                print::with_coverage(&table, first.words, "nouns", first.coverage)
            },
        )
    }
}
