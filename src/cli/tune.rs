use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use polyad::{Search, Trial, Tuning};
use serde_json::json;

use super::console::Console;
use super::device_args::DeviceArgs;
use super::input::Input;
use super::model_args::{MethodArgs, RunArgs};
use super::output::check_model_output;
use super::print;
use super::{fit, show};

/// Choose rank and smoothing on held-out data
///
/// Fits each setting to most of the data and scores it on the rest. With -o, it then fits the best
/// one to all of the data.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad tune svo.tsv.gz -o svo.safetensors
  polyad tune svo.tsv.gz --rank 50,100,300 --smoothing 0.01,0.1")]
pub struct Args {
    /// The model file to write
    #[arg(long, short, value_name = "MODEL")]
    output: Option<PathBuf>,
    /// The ranks to try [default: 2, 5, 10, 20 and so on, until two in a row do no better]
    #[arg(long, short, value_delimiter = ',', value_name = "N")]
    rank: Vec<usize>,
    /// Under KL, the pseudo-counts to try [default: it climbs to the best]
    #[arg(long, value_delimiter = ',', value_name = "COUNT")]
    smoothing: Vec<f64>,
    /// The fraction of the data to hold out
    #[arg(long, default_value_t = Search::default().held_out, value_name = "FRACTION")]
    held_out: f64,
    #[command(flatten)]
    method: MethodArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let fit = self.run.apply(self.method.fit());
        fit.check()?;
        if let Some(output) = &self.output {
            check_model_output(output, &self.input.paths)?;
        }
        let (tensor, device) = self.input.read_and_open(|| self.device.open(console), None, console)?;
        let (fit, busy) = (fit.device(device), console.busy("tuning"));
        let search = Search { ranks: self.rank, smoothings: self.smoothing, held_out: self.held_out };
        let watch = |trial: Trial| {
            busy.set_message(format!(
                "rank {}, smoothing {}: {:.4}",
                trial.rank, trial.smoothing, trial.score
            ));
            ControlFlow::Continue(())
        };
        let tuning = search.run(&fit, &tensor, watch)?;
        drop(busy);

        console.notes(&tuning.notes());
        let best = fit.rank(tuning.best.rank).smoothing(tuning.best.smoothing);
        let mut facts =
            vec![("best", format!("--rank {} --smoothing {}", tuning.best.rank, tuning.best.smoothing))];
        if let Some(output) = &self.output {
            let model = fit::fit_with_progress(&best, (&tensor).into(), console)?.model;
            console.notes(&model.notes());
            model.save(output)?;
            facts.extend(
                show::training_facts(&model).into_iter().chain([("wrote", output.display().to_string())]),
            );
        }
        console.result(|| json!(tuning), || format!("{}\n{}", curve(&tuning), print::facts(facts)))
    }
}

fn curve(tuning: &Tuning) -> String {
    let (Tuning { best, baseline, .. }, width) = (tuning, 30.0);
    let row = |trial: &Trial| {
        let bar = "█".repeat(
            (width * (trial.score - baseline) / (best.score - baseline).abs()).clamp(0.0, width).round()
                as usize,
        );
        let mark = if trial == best { " best" } else { "" };
        [trial.rank.to_string(), trial.smoothing.to_string(), format!("{:.4}", trial.score), bar + mark]
    };
    let header = ["rank", "smoothing", "score", ""].map(String::from);
    let first = ["1".into(), "0".into(), format!("{baseline:.4}"), "baseline".into()];
    format!(
        "{}\nA score is {} {} held-out entries, the {} whose labels occur in the rest.\n",
        print::table(">>><", [header, first].into_iter().chain(tuning.trials.iter().map(row))),
        if tuning.is_likelihood { "the mean ln probability of" } else { "the model's cosine with" },
        print::count(tuning.held_out),
        print::percent(tuning.coverage),
    )
}
