use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use polyad::{Checkpoints, ErrorKind, Fit, Fitted, Tensor};
use serde_json::json;

use super::print::{self, Console};
use super::shared::{self, DeviceArgs, Input, ModelArgs, Size};
use super::{Usage, show};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Factorize a tensor
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad fit svo.tsv.gz --rank 50 -o svo.safetensors
  polyad fit ratings.csv --modes user,item,day --value stars --loss frobenius
  polyad fit documents.tsv --model svd --weight log-entropy --rank 300
  polyad fit trigrams.tsv --model tucker --weight pmi --rank 50,20,20
  polyad fit signed.tns --model parafac --rank 8 --restarts 5")]
pub struct Args {
    /// The model file to write. Without it, the leading components are printed
    #[arg(long, short, value_name = "MODEL")]
    output: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
    /// The most iterations of a run
    #[arg(long, default_value_t = Fit::ITERATIONS, value_name = "N", help_heading = "The run")]
    iterations: usize,
    /// Stop when an iteration changes the objective by less than this share of the gain; 0 runs to the limit
    #[arg(long, default_value_t = Fit::TOLERANCE, value_name = "SHARE", allow_negative_numbers = true, help_heading = "The run")]
    tolerance: f64,
    /// Run from this many starts, keep the best, and report how well they agree
    #[arg(long, default_value_t = 1, value_name = "N", help_heading = "The run")]
    restarts: usize,
    /// How often to save the run beside the model file
    #[arg(long, default_value = "60", value_name = "SECONDS", value_parser = seconds, help_heading = "The run")]
    checkpoint_every: Duration,
    /// Go on from the last checkpoint of the model file
    #[arg(long, requires = "output", help_heading = "The run")]
    resume: bool,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    input: Input,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let fit =
            self.model.fit()?.iterations(self.iterations).tolerance(self.tolerance).restarts(self.restarts);
        fit.check()?;
        let checkpoints = self.checkpoints(console)?;
        let began = Instant::now();
        let (tensor, device) = self.input.read_and_open(&self.device, console)?;
        let read = began.elapsed();

        let mut fit = fit.device(device.clone());
        if let Some(checkpoints) = &checkpoints {
            fit = fit.checkpoints(checkpoints.clone());
            // A second signal does not wait for the checkpoint.
            ctrlc::set_handler(|| {
                if INTERRUPTED.swap(true, Ordering::Relaxed) {
                    std::process::exit(1);
                }
            })?;
        }
        let Fitted { model, prepare, solve, .. } =
            with_progress(&fit, &tensor, console).map_err(|error| match &checkpoints {
                Some(Checkpoints { path, .. }) if error.kind() == ErrorKind::Interrupted && path.exists() => {
                    anyhow!(
                        "{error}, and saved {}. Repeat the command with --resume to go on",
                        path.display()
                    )
                }
                _ => error.into(),
            })?;
        let began = Instant::now();
        self.output.iter().try_for_each(|path| model.save(path))?;
        checkpoints.iter().try_for_each(Checkpoints::discard)?;
        let [read, prepare, solve, write] =
            [read, prepare, solve, began.elapsed()].map(|time| time.as_secs_f64());

        let seconds = json!({ "read": read, "prepare": prepare, "solve": solve, "write": write });
        let run =
            json!({ "device": device.info().name, "history": model.training().history, "seconds": seconds });
        console.result(
            || shared::merged([Size::of_model(&model).json(), show::training_json(&model), run]),
            || {
                let mut facts =
                    vec![("tensor", format!("{}; absent entries are zeros", Size::of_model(&model).text()))];
                facts.extend(show::training_facts(&model));
                facts.push(("device", device.to_string()));
                facts.push((
                    "seconds",
                    format!("read {read:.2}, prepare {prepare:.2}, solve {solve:.2}, write {write:.2}"),
                ));
                facts.extend(self.output.iter().map(|path| ("wrote", path.display().to_string())));
                let components =
                    if self.output.is_some() { String::new() } else { show::leading_components(&model) };
                print::facts(facts) + &components
            },
        )
    }

    /// Also checks that the output can be written.
    fn checkpoints(&self, console: &Console) -> Result<Option<Checkpoints>> {
        let Some(output) = &self.output else { return Ok(None) };
        if shared::is_standard_output(output) {
            return Err(Usage("a model is a binary file, so -o needs a file's name".into()).into());
        }
        shared::check_output(output, &self.input.paths)?;
        // Nothing belongs beside /dev/null or a pipe.
        if output.exists() && !output.is_file() {
            return Ok(None);
        }
        let path = Checkpoints::path_for(output);
        polyad::check_writable(&path)?;
        match (self.resume, path.exists()) {
            (true, true) => console.note(&format!("going on from {}", path.display())),
            (true, false) => console.note("note: there is no checkpoint, so the run starts at its beginning"),
            (false, true) => {
                console.note(&format!("note: starting again; --resume would go on from {}", path.display()))
            }
            (false, false) => {}
        }
        Ok(Some(Checkpoints { path, every: self.checkpoint_every, resume: self.resume }))
    }
}

fn with_progress(fit: &Fit, tensor: &Tensor, console: &Console) -> polyad::Result<Fitted> {
    let (bar, options) = (console.busy("preparing"), fit.options());
    fit.run_with(tensor, |progress| {
        if !bar.is_hidden() {
            if bar.length().is_none() {
                bar.set_style(print::style("{bar:30} iteration {pos} of at most {len}  {msg}  {elapsed}"));
                bar.set_length(options.iterations as u64);
            }
            let run = if options.restarts > 1 {
                format!("run {} of {}  ", progress.restart + 1, options.restarts)
            } else {
                String::new()
            };
            bar.set_message(
                run + &progress.loss.map(|loss| format!("loss {}", print::number(loss))).unwrap_or_default(),
            );
            bar.set_position(progress.iteration as u64);
        }
        if INTERRUPTED.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
}
