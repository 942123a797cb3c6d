use std::path::PathBuf;

use anyhow::Result;
use polyad::Model;
use polyad::eval::{self, Ranking, Ranks};
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::input::Input;
use crate::cli::print;

/// Filtered mean reciprocal rank and hits@k of held-out tuples
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval ranking kinship.safetensors test.txt --known train.txt valid.txt --predict 1,3")]
pub struct Args {
    /// A file written by `polyad fit`
    model: PathBuf,
    /// Other true tuples, such as the training data. They do not count as rivals
    #[arg(long, num_args = 1.., value_name = "INPUT")]
    known: Vec<PathBuf>,
    /// The modes to predict [default: all]
    #[arg(long, value_delimiter = ',', value_name = "MODES")]
    predict: Vec<String>,
    #[command(flatten)]
    test: Input,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let model = Model::load(&self.model)?;
        let slots =
            self.predict.iter().map(|mode| model.find_mode(mode)).collect::<polyad::Result<Vec<_>>>()?;
        let test = self.test.read(console)?;
        let known =
            if self.known.is_empty() { None } else { Some(self.test.options.read(&self.known, console)?) };
        let busy = console.busy("ranking");
        let report = eval::ranking(&model, &test, known.as_ref(), &slots)?;
        drop(busy);
        console.notes(&report.notes);
        console.result(
            || json!(report),
            || {
                let cells = |ranks: &Ranks| {
                    [ranks.mrr]
                        .into_iter()
                        .chain(ranks.hits)
                        .map(|score| format!("{score:.3}"))
                        .collect::<Vec<_>>()
                };
                let row = |name: &str, ranks: &Ranks| [vec![name.to_owned()], cells(ranks)].concat();
                let header = ["slot".into(), "MRR".into()]
                    .into_iter()
                    .chain(Ranks::HITS_AT.map(|most| format!("hits@{most}")))
                    .collect();
                let rows = report
                    .results
                    .iter()
                    .map(|Ranking { mode, model, .. }| row(mode.as_deref().unwrap_or("all"), model));
                let baseline = report.results.last().map(|all| row("baseline: frequency", &all.baseline));
                let table = print::table("<>>>>", [header].into_iter().chain(rows).chain(baseline));
                print::with_coverage(&table, report.tuples, "tuples", report.coverage)
            },
        )
    }
}
