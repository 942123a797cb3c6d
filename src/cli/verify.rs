use anyhow::{Result, ensure};
use polyad::{Check, Verdict};
use serde_json::json;

use super::console::Console;
use super::model_args::ModelArgs;
use super::print;
use super::shared::{DeviceArgs, Input};

/// Check a device against the plain f64 reference, on your own data
///
/// Compares each kernel from the same input, then a whole run from the same start. Exits with 1
/// if an error is past its limit.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad verify svo.tsv.gz --device gpu
  polyad verify svo.tsv.gz --loss frobenius --precision mixed")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The iterations of the whole run. Rounding errors grow with them, and the limits do not
    #[arg(long, default_value_t = 20, value_name = "N")]
    iterations: usize,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let fit = self.model.fit(None)?.iterations(self.iterations);
        fit.check()?;
        let (tensor, device) = self.input.read_and_open(&self.device, console)?;
        let busy = console.busy("verifying");
        let verdict = fit.device(device.clone()).verify(&tensor)?;
        drop(busy);
        let outcome = if verdict.passed() { "agrees" } else { "does not agree" };
        let printed = console.result(
            || json!({ "device": device.info().name, "passed": verdict.passed(), "checks": verdict.checks }),
            || format!("{}\n{device} {outcome} with the reference", table(&verdict)),
        );
        // A failure must not hide behind a closed pipe.
        ensure_passed(&verdict).and(printed)
    }
}

fn table(verdict: &Verdict) -> String {
    let header = ["check", "largest error", "limit", ""].map(String::from);
    let row = |check: &Check| {
        [
            check.name.clone(),
            format!("{:.1e}", check.error),
            format!("{:.1e}", check.limit),
            if check.passed { "ok" } else { "FAILED" }.into(),
        ]
    };
    print::table("<>><", std::iter::once(header).chain(verdict.checks.iter().map(row)))
}

pub fn ensure_passed(verdict: &Verdict) -> Result<()> {
    let failed: Vec<&str> =
        verdict.checks.iter().filter(|check| !check.passed).map(|check| check.name.as_str()).collect();
    ensure!(failed.is_empty(), "past the limit: {}", failed.join("; "));
    Ok(())
}
