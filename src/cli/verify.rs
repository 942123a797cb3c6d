use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use polyad::Device;
use polyad::verify::{self, CaseVerdict, Check, Verdict};
use serde_json::json;

use super::console::{Console, style};
use super::device_args::DeviceArgs;
use super::input::{Input, ReadArgs};
use super::model_args::ModelArgs;
use super::print;

/// Check a device against the plain f64 reference
///
/// Without an input, it runs built-in cases that reach every kernel. With one, it compares each
/// kernel of that model on your own data, then a whole run from the same start. Exits with 1 if an
/// error is past its limit. Here `--device auto` means the hardware GPU if there is one.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad verify
  polyad verify svo.tsv.gz --device gpu
  polyad verify svo.tsv.gz --loss frobenius --precision mixed")]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    own: OwnData,
}

/// The options that mean nothing without an input.
#[derive(clap::Args)]
struct OwnData {
    /// Tables, .tns, .mtx, .npz, .npy, Parquet or .polyad files, plain or compressed; - is standard input
    #[arg(value_name = "INPUT", help_heading = "Arguments")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
    /// The iterations of the whole run. Rounding errors grow with them, and the limits do not
    #[arg(long, default_value_t = verify::ITERATIONS, value_name = "N")]
    iterations: usize,
    #[command(flatten)]
    options: ReadArgs,
}

/// Has clap refuse the options of a model or a file when there is no input for them.
pub fn requiring_input(command: clap::Command) -> clap::Command {
    let own = <OwnData as clap::Args>::augment_args(clap::Command::new("own"));
    let options = own.get_arguments().filter(|option| !option.is_positional());
    options
        .fold(command, |command, option| command.mut_arg(option.get_id(), |option| option.requires("paths")))
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        // `auto` stands for the GPU, however small the data is.
        let open = || self.device.open_for_large_jobs(console);
        let OwnData { paths, model, iterations, options } = self.own;
        if paths.is_empty() {
            return built_in(&open()?, console);
        }
        let (fit, input) = (model.fit(None)?.iterations(iterations), Input { paths, options });
        fit.check()?;
        let (tensor, device) = input.read_and_open(open, Some(&fit), console)?;
        let busy = console.busy("verifying");
        let verdict = verify::fit(&fit.device(device.clone()), &tensor)?;
        drop(busy);
        let printed = console.result(
            || json!({ "device": device.info().name, "passed": verdict.passed(), "checks": verdict.checks }),
            || format!("{}\n{}", table("check", &verdict.checks), outcome(&device, verdict.passed())),
        );
        // A failure must not hide behind a closed pipe.
        ensure_passed(&verdict).and(printed)
    }
}

fn built_in(device: &Device, console: &Console) -> Result<()> {
    let bar = console.busy("verifying");
    bar.set_style(style("{bar:30} case {pos} of {len}: {msg}  {elapsed}"));
    let cases = verify::device(device, |name, done, all| {
        bar.set_length(all as u64);
        bar.set_position(done as u64 + 1);
        bar.set_message(name.to_owned());
        ControlFlow::Continue(())
    })?;
    drop(bar);

    let (mut all, mut shown) = (Verdict::default(), Vec::new());
    for CaseVerdict { name, verdict, .. } in &cases {
        let named = |check: &Check| {
            let mut check = check.clone();
            check.name = format!("{name} ({})", check.name);
            check
        };
        all.checks.extend(verdict.checks.iter().map(named));
        // Each case shows the check that came nearest to its limit, or went furthest past it.
        let nearness =
            |check: &&Check| if check.error.is_nan() { f64::INFINITY } else { check.error / check.limit };
        shown.extend(verdict.checks.iter().max_by(|a, b| nearness(a).total_cmp(&nearness(b))).map(named));
    }
    let printed = console.result(
        || json!({ "device": device.info().name, "passed": all.passed(), "checks": all.checks }),
        || {
            let counts = format!("{} checks in {} cases", all.checks.len(), cases.len());
            format!(
                "{}\n{}, on {counts}",
                table("case (its worst check)", &shown),
                outcome(device, all.passed())
            )
        },
    );
    ensure_passed(&all).and(printed)
}

fn outcome(device: &Device, passed: bool) -> String {
    format!("{device} {} with the reference", if passed { "agrees" } else { "does not agree" })
}

fn table(subject: &str, checks: &[Check]) -> String {
    let header = [subject, "largest error", "limit", ""].map(String::from);
    let row = |check: &Check| {
        [
            check.name.clone(),
            format!("{:.1e}", check.error),
            format!("{:.1e}", check.limit),
            if check.passed { "ok" } else { "FAILED" }.into(),
        ]
    };
    print::table("<>><", std::iter::once(header).chain(checks.iter().map(row)))
}

pub fn ensure_passed(verdict: &Verdict) -> Result<()> {
    let failed: Vec<&str> =
        verdict.checks.iter().filter(|check| !check.passed).map(|check| check.name.as_str()).collect();
    ensure!(failed.is_empty(), "past the limit: {}", failed.join("; "));
    Ok(())
}
