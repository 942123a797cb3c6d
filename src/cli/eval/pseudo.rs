use std::ops::ControlFlow;

use anyhow::Result;
use polyad::Choice;
use polyad::eval::{Method, PseudoResult, Spread};
use serde_json::json;

use crate::cli::console::{Console, style};
use crate::cli::device_args::DeviceArgs;
use crate::cli::input::Input;
use crate::cli::print;
use crate::cli::size::Size;
use crate::cli::treatment::CutArgs;
use crate::cli::word_args::PseudoArgs;

/// Pseudo-disambiguation of verb × subject × object triples, with cross-validation
///
/// A method is right if it scores a held-out triple above the same with a rival subject, a rival
/// object, and both. Chance is 25%, and a tie is wrong.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval pseudo svo.tsv.gz --keep 1000,10000,10000
  polyad eval pseudo svo.tsv.gz --rank 50 --folds 5 --methods frequency,ntf,kl")]
pub struct Args {
    #[command(flatten)]
    options: PseudoArgs,
    #[command(flatten)]
    cuts: CutArgs,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let (tensor, device) = self.input.read_and_open(|| self.device.open(console), None, console)?;
        let (triples, bar) = (tensor.cut(&self.cuts.cuts())?, console.busy("preparing"));
        bar.set_style(style("{bar:30} fit {pos} of {len}: {msg}  {elapsed}"));
        let report = self.options.pseudo().run(&triples, &device, |done, all, method| {
            bar.set_length(all as u64);
            bar.set_position(done as u64 + 1);
            bar.set_message(method.name().to_owned());
            ControlFlow::Continue(())
        })?;
        drop(bar);
        let (size, folds) = (Size::of(&triples), self.options.folds);
        console.result(
            || print::merged([size.json(), json!({ "folds": folds }), json!(report)]),
            || {
                let header = ["method", "rank", "uniform rivals", "frequent rivals", "by association"]
                    .map(String::from);
                let trials = format!(
                    "{folds} folds; rivals were found for {} of the triples",
                    print::percent(report.coverage)
                );
                let table = print::table(
                    "<>>>>",
                    [header].into_iter().chain(report.results.iter().map(|result| self.row(result))),
                );
                format!("{}\n{table}", print::facts([("tensor", size.text()), ("trials", trials)]))
            },
        )
    }

    fn row(&self, result: &PseudoResult) -> [String; 5] {
        let name = match result.method {
            Method::Frequency => "baseline: word frequency".into(),
            Method::Pairs => "baseline: pair counts".into(),
            Method::Kl => "polyad: smoothed KL".into(),
            Method::Gibbs => format!("polyad: Gibbs, mean of {}", self.options.ensemble),
            Method::Svd | Method::Nmf | Method::Parafac | Method::Ntf => {
                format!("thesis: {}", result.method.name().to_uppercase())
            }
        };
        let cell = |spread: Option<Spread>| {
            spread.map(|spread| format!("{:.1} ± {:.1}", spread.mean, spread.deviation)).unwrap_or_default()
        };
        let rank = result.rank.map(|rank| rank.to_string()).unwrap_or_default();
        [
            name,
            rank,
            cell(Some(result.uniform)),
            cell(Some(result.frequency_by_value)),
            cell(result.frequency_by_association),
        ]
    }
}
