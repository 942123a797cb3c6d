//! Cases that need no input, and together reach every kernel of a device.

use std::ops::ControlFlow;

use serde::Serialize;

use super::alternating::check_kernels;
use super::orthogonal::verify_known_spectrum;
use super::{Verdict, job_of};
use crate::backend::{Device, GpuOptions, Precision, Rule};
use crate::limits::MAX_RANK;
use crate::solve::Checked;
use crate::tensor::Workload;
use crate::{Error, Fit, Loss, Result, Solver};

/// The iterations of a whole run: two checks of the objective, and enough for momentum to act.
const ITERATIONS: usize = 8;

/// How a device did on one built-in case.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CaseVerdict {
    /// The model and what is special about it, in words.
    pub name: String,
    /// Its checks.
    #[serde(flatten)]
    pub verdict: Verdict,
}

struct Case {
    name: String,
    fit: Fit,
    tensor: Workload,
    /// Whether a whole run follows the checks of the kernels.
    has_run: bool,
}

impl Case {
    fn new(name: impl Into<String>, fit: Fit, shape: &[usize], draws: usize) -> Self {
        let tensor = Workload { shape: shape.to_vec(), draws, zipf: true };
        Self { name: name.into(), fit, tensor, has_run: true }
    }

    /// The first mode has rows long enough for two levels of folds.
    fn usual(name: &str, fit: Fit) -> Self {
        Self::new(name, fit, &[20, 300, 400], 20_000)
    }

    fn on(self, device: Device) -> Self {
        Self { fit: self.fit.device(device), ..self }
    }

    fn run(&self) -> Result<Verdict> {
        let tensor = self.tensor.generate(0)?;
        if !self.has_run {
            let job = job_of(&self.fit, &tensor)?;
            if let Checked::Alternating(method) = &job.plan.checked {
                let updates = method.updates(&job);
                return check_kernels(&updates, &mut *job.backend(&updates.setup)?.0, &updates.start(0));
            }
        }
        super::fit(&self.fit, &tensor)
    }
}

fn kl(rank: usize) -> Fit {
    Fit::ntf(rank).iterations(ITERATIONS)
}

fn hals(rank: usize) -> Fit {
    kl(rank).loss(Loss::Frobenius).solver(Solver::Hals)
}

fn parafac(rank: usize) -> Fit {
    Fit::parafac(rank).iterations(ITERATIONS)
}

fn tucker(ranks: &[usize]) -> Fit {
    Fit::tucker(ranks).iterations(3)
}

/// Every method, in both precisions where it has them.
fn methods() -> Vec<Case> {
    let mixed = |fit: Fit| fit.precision(Precision::Mixed);
    let frobenius = Fit::ntf(10).loss(Loss::Frobenius);
    vec![
        Case::usual("KL, with smoothing and momentum", kl(10).smoothing(0.1)),
        Case::usual("KL, with penalties", kl(10).l1(0.1).l2(0.1)),
        Case::usual("KL, mixed precision", mixed(kl(10))),
        Case::new("KL, mixed precision, order 8", mixed(kl(6)), &[9, 8, 7, 6, 5, 4, 3, 40], 3000),
        // HALS takes over after 16 iterations.
        Case::usual("Frobenius, mu and then HALS with momentum", frobenius.clone().iterations(20)),
        Case::usual("Frobenius, mu with penalties", hals(10).solver(Solver::Mu).l1(0.1).l2(0.1)),
        Case::new("Frobenius, mu, rank 70", hals(70).solver(Solver::Mu), &[150, 200], 5000),
        Case::usual("Frobenius, mixed precision", mixed(frobenius.iterations(20))),
        Case::usual("PARAFAC", parafac(10)),
        Case::usual("PARAFAC, mixed precision", mixed(parafac(10))),
        Case { has_run: false, ..Case::new("PARAFAC, rank 70", parafac(70), &[30, 40, 50], 5000) },
        // Rounding alone can move the factors along the directions that such a system leaves open.
        Case { has_run: false, ..Case::new("PARAFAC, singular system", parafac(10), &[200, 6], 2000) },
        Case::new("SVD", Fit::svd(10), &[300, 400], 10_000),
        Case::usual("Tucker", tucker(&[4, 9, 6])),
    ]
}

/// A rank for each way in which the device lays threads or vectors over a row.
fn widths(device: &Device, suffix: &str) -> Vec<Case> {
    let mut cases = Vec::new();
    for (loss, rule, name, fit) in [
        (Loss::Kl, Rule::Multiplicative, "KL", kl as fn(usize) -> Fit),
        (Loss::Frobenius, Rule::Hals, "HALS", hals),
    ] {
        for (rank, layout) in device.row_layouts(loss, rule) {
            let name = format!("{name}, rank {rank}: {layout}{suffix}");
            let case = Case::new(name, fit(rank).device(device.clone()), &[12, 30, 45], 1200);
            cases.push(Case { has_run: false, ..case });
        }
    }
    cases
}

/// What only a GPU does: working without subgroups, and with too little memory.
fn gpu_cases(device: &Device) -> Result<Vec<Case>> {
    let Some(baseline) = device.with_options(|options| options.baseline = true)? else {
        return Ok(Vec::new());
    };
    let mut cases = Vec::new();
    if device.has_subgroups() {
        cases.extend(widths(&baseline, ", baseline limits"));
    }
    let mut add = |case: Case, base: &Device, memory, binding| {
        let change = |options: &mut GpuOptions| (options.memory, options.binding) = (memory, binding);
        cases.extend(base.with_options(change)?.map(|device| case.on(device)));
        Ok::<(), Error>(())
    };
    // These entries take twice the budget.
    let streamed = |name, fit| Case::new(name, fit, &[20, 300, 400], 100_000);
    add(streamed("KL, streamed", kl(10).smoothing(0.1).iterations(4)), device, Some(800_000), None)?;
    add(streamed("Tucker, streamed", tucker(&[4, 9, 6]).iterations(1)), device, Some(800_000), None)?;
    // A binding holds 128 rows.
    let split = |name, fit, shape: &[usize]| Case::new(name, fit, shape, 4000);
    let (binding, mixed) = (Some(8192), kl(10).precision(Precision::Mixed).iterations(4));
    add(split("PARAFAC, split factors", parafac(10).iterations(4), &[20, 200, 300]), device, None, binding)?;
    add(
        split("KL, split factors, order 5, baseline limits", mixed, &[5, 100, 90, 4, 70]),
        &baseline,
        None,
        binding,
    )?;
    Ok(cases)
}

/// Compares a device with the reference on built-in cases, which reach every kernel, every
/// width of a team, both precisions, and streaming. `watch` hears of each case before it runs,
/// with how many are done and how many there are, and may end the check.
pub fn device(
    device: &Device,
    mut watch: impl FnMut(&str, usize, usize) -> ControlFlow<()>,
) -> Result<Vec<CaseVerdict>> {
    let device = device.for_large_jobs();
    let mut cases = methods();
    cases.push(Case { has_run: false, ..Case::new("KL, the highest rank", kl(MAX_RANK), &[12, 30], 300) });
    let mut cases: Vec<Case> = cases.into_iter().map(|case| case.on(device.clone())).collect();
    cases.extend(widths(&device, ""));
    cases.extend(gpu_cases(&device)?);

    let mut verdicts = Vec::new();
    for (done, case) in cases.iter().enumerate() {
        Error::unless_onward(watch(&case.name, done, cases.len() + 1))?;
        verdicts.push(CaseVerdict { name: case.name.clone(), verdict: case.run()? });
    }
    let name = "SVD, known singular values";
    Error::unless_onward(watch(name, cases.len(), cases.len() + 1))?;
    verdicts.push(CaseVerdict { name: name.into(), verdict: verify_known_spectrum(&device)? });
    Ok(verdicts)
}
