use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use polyad::{Choice, Solver, Trial, Tuning};
use serde_json::json;

use super::console::Console;
use super::device_args::DeviceArgs;
use super::input::Input;
use super::model_args::{MethodArgs, RunArgs, SearchArgs};
use super::output::check_model_output;
use super::print;
use super::{fit, show};

/// Choose rank, smoothing, solver and penalties on held-out data
///
/// Fits each setting to most of the data and scores it on the rest. The best is the simplest whose score
/// is within one standard error of the highest. With -o, it then fits that one to all of the input.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad tune svo.tsv.gz -o svo.safetensors
  polyad tune svo.tsv.gz --rank 50,100,300 --smoothing 0.01,0.1
  polyad tune train.tsv --validation valid.tsv --loss frobenius --l2 0.1,1")]
pub struct Args {
    /// The model file to write
    #[arg(long, short, value_name = "MODEL")]
    output: Option<PathBuf>,
    /// Judge by the entries of this file, which is read like the input, and hold none out
    #[arg(long, value_name = "FILE", conflicts_with = "held_out")]
    validation: Option<PathBuf>,
    #[command(flatten)]
    search: SearchArgs,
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
        let console = &console.beside(self.output.as_deref());
        let (fit, mut search) = (self.run.apply(self.method.fit()), self.search.search());
        search.check(&fit)?;
        if let Some(output) = &self.output {
            check_model_output(output, &[&self.input.paths[..], self.validation.as_slice()].concat())?;
        }
        let (tensor, device) = self.input.read_and_open(|| self.device.open(console), None, console)?;
        if let Some(path) = &self.validation {
            search.validation = Some(self.input.options.read(&[path], console)?);
        }
        let busy = console.busy("tuning");
        let watch = |trial: Trial| {
            busy.set_message(format!("{}: {:.4}", as_options(&trial), trial.score));
            ControlFlow::Continue(())
        };
        let tuning = search.run(&fit.device(device), &tensor, watch)?;
        drop(busy);

        console.notes(&tuning.notes());
        let verdict = if tuning.beats_baseline { "" } else { ", since nothing beats the baseline" };
        let mut facts = vec![("best", as_options(&tuning.best) + verdict)];
        if let Some(output) = &self.output {
            let model = fit::fit_with_progress(&tuning.fit, (&tensor).into(), console)?.model;
            console.notes(&model.notes());
            model.save(output)?;
            facts.extend(
                show::training_facts(&model).into_iter().chain([("wrote", output.display().to_string())]),
            );
        }
        console.result(|| json!(tuning), || format!("{}\n{}", curve(&tuning), print::facts(facts)))
    }
}

/// The options of a setting besides its rank and smoothing, where they are not the defaults.
fn other_options(trial: &Trial) -> String {
    let solver = (trial.solver != Solver::Auto).then(|| format!("--solver {}", trial.solver.name()));
    let penalties = [("l1", trial.l1), ("l2", trial.l2)].into_iter().filter(|&(_, weight)| weight > 0.0);
    solver
        .into_iter()
        .chain(penalties.map(|(name, weight)| format!("--{name} {weight}")))
        .collect::<Vec<_>>()
        .join(" ")
}

fn as_options(trial: &Trial) -> String {
    format!("--rank {} --smoothing {} {}", trial.rank, trial.smoothing, other_options(trial))
        .trim_end()
        .into()
}

fn curve(tuning: &Tuning) -> String {
    const WIDTH: f64 = 30.0;
    let Tuning { best, baseline, trials, .. } = tuning;
    let longest = trials.iter().map(|trial| trial.score - baseline).fold(f64::MIN_POSITIVE, f64::max);
    let row = |trial: &Trial| {
        let length = if tuning.beats_baseline { WIDTH * (trial.score - baseline) / longest } else { 0.0 };
        [
            trial.rank.to_string(),
            trial.smoothing.to_string(),
            other_options(trial),
            format!("{:.4}", trial.score),
            format!("± {:.4}", trial.standard_error),
            "█".repeat(length.round() as usize) + if trial == best { " best" } else { "" },
        ]
    };
    let header = ["rank", "smoothing", "", "score", "", ""].map(String::from);
    let first = ["1", "0", "", &format!("{baseline:.4}"), "", "baseline"].map(String::from);
    format!(
        "{}\nA score is {} {} held-out entries{}, the {} whose labels occur in the rest.\n\
         Beside it is the standard error of its lead over the baseline.\n",
        print::table(">><>><", [header, first].into_iter().chain(trials.iter().map(row))),
        if tuning.is_likelihood { "the mean ln probability of" } else { "the model's cosine with" },
        print::count(tuning.held_out),
        if tuning.folds > 1 { format!(" in {} folds", tuning.folds) } else { String::new() },
        print::percent(tuning.coverage),
    )
}
