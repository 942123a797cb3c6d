use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::ProgressBar;
use polyad::{Checkpoints, Device, Fit, Fitted, Partition, Progress, ReadOptions};
use serde_json::json;

use super::console::{Console, style};
use super::device_args::{DeviceArgs, with_notes};
use super::input::Input;
use super::launch::Place;
use super::model_args::{ModelArgs, RunArgs};
use super::output::check_model_output;
use super::print;
use super::show;
use super::size::Size;

/// When the first signal to stop came.
static INTERRUPTED: OnceLock<Instant> = OnceLock::new();
/// A later signal does not wait for the checkpoint. One that comes sooner is an echo of the first, as when
/// `timeout` signals both the process and its group.
const ECHO: Duration = Duration::from_secs(1);

/// Factorize a tensor
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad fit svo.tsv.gz --rank 50 -o svo.safetensors
  polyad fit svo.tsv.gz --solver gibbs --rank 100 --ensemble 8 -o best.safetensors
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
    #[command(flatten)]
    run: RunArgs,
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
    /// Of several processes, only the first speaks and writes.
    pub fn run(self, place: Option<Place>, console: &Console) -> Result<()> {
        let (is_first, silent) =
            (place.as_ref().is_none_or(|place| place.group.rank() == 0), Console::new(false, true));
        let console = &if is_first { console.beside(self.output.as_deref()) } else { silent };
        let fit = self.run.apply(self.model.fit(None)?);
        fit.check()?;
        let checkpoints = self.checkpoints(console)?;
        let began = Instant::now();
        let (data, device) = self.read(&fit, place.as_ref(), console)?;
        let read = began.elapsed();

        let mut fit = fit.device(device);
        if let Some(checkpoints) = &checkpoints {
            fit = fit.checkpoints(checkpoints.clone());
            ctrlc::set_handler(|| {
                if INTERRUPTED.get_or_init(Instant::now).elapsed() > ECHO {
                    std::process::exit(1);
                }
            })?;
        }
        let Fitted { model, device, prepare, solve, checkpoint, .. } =
            fit_with_progress(&fit, data, console)?;
        if !is_first {
            return Ok(());
        }
        console.notes(&model.notes());
        let began = Instant::now();
        if let Some(path) = &self.output {
            model.save(path)?;
        }
        if let Some(checkpoint) = checkpoint {
            checkpoint.discard()?;
        }
        let [read, prepare, solve, write] =
            [read, prepare, solve, began.elapsed()].map(|time| time.as_secs_f64());

        let seconds = json!({ "read": read, "prepare": prepare, "solve": solve, "write": write });
        let run =
            json!({ "device": device.info().name, "history": model.training().history, "seconds": seconds });
        console.result(
            || print::merged([Size::of_model(&model).json(), show::training_json(&model), run]),
            || {
                let mut facts =
                    vec![("tensor", format!("{}; absent entries are zeros", Size::of_model(&model).text()))];
                facts.extend(show::training_facts(&model));
                let others = place.map(|place| format!(", in the first of {} processes", place.group.size()));
                facts.push(("device", format!("{device}{}", others.unwrap_or_default())));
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

    fn read(&self, fit: &Fit, place: Option<&Place>, console: &Console) -> Result<(Partition, Device)> {
        let open = || Ok(with_notes(self.device.named(place.map(|place| place.local_rank))?, console));
        let paths = &self.input.paths;
        let read = |options: &ReadOptions| match place {
            None => options.read(paths).map(|tensor| Partition::from(&tensor)),
            Some(place) => options.read_partition(paths, place.group.clone()),
        };
        let (data, device) = self.input.read_beside(open, Some(fit), console, read)?;
        super::mapped::watch(data.mapped_file());
        console.notes(data.notes());
        Ok((data, device))
    }

    /// Also checks that the output can be written.
    fn checkpoints(&self, console: &Console) -> Result<Option<Checkpoints>> {
        let Some(output) = &self.output else { return Ok(None) };
        check_model_output(output, &self.input.paths)?;
        // Nothing belongs beside /dev/null or a pipe.
        if !polyad::is_plain_file(output) {
            return Ok(None);
        }
        let path = Checkpoints::path_for(output);
        let checkpoints = Checkpoints { path, every: self.checkpoint_every, resume: self.resume };
        polyad::check_writable(&checkpoints.path)?;
        let existing = print::names(&checkpoints.existing()).join(" or ");
        match (self.resume, existing.is_empty()) {
            (true, false) => console.say(&format!("going on from {existing}")),
            (true, true) => console.say("note: there is no checkpoint, so the run starts at its beginning"),
            (false, false) => console
                .say(&format!("note: starting again; --resume would go on from {existing}, which is kept")),
            (false, true) => {}
        }
        Ok(Some(checkpoints))
    }
}

pub fn fit_with_progress(fit: &Fit, data: Partition, console: &Console) -> polyad::Result<Fitted> {
    let bar = console.busy("preparing");
    fit.run_partition(data, |progress| show_progress(&bar, progress))
}

/// Also says whether to go on.
pub fn show_progress(bar: &ProgressBar, progress: Progress) -> ControlFlow<()> {
    let onward = if INTERRUPTED.get().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    if bar.is_hidden() {
        return onward;
    } else if bar.length().is_none() {
        bar.set_style(style("{bar:30} iteration {pos} of at most {len}  {msg}  {elapsed}"));
        bar.set_length(progress.limit as u64);
    }
    let run = if progress.runs > 1 {
        format!("run {} of {}  ", progress.run + 1, progress.runs)
    } else {
        String::new()
    };
    bar.set_message(
        run + &progress.loss.map(|loss| format!("loss {}", print::number(loss))).unwrap_or_default(),
    );
    bar.set_position(progress.iteration as u64);
    onward
}
