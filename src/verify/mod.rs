//! Checks a device against the reference: each kernel from the same input, then a whole run.

mod alternating;
mod built_in;
mod orthogonal;
#[cfg(test)]
mod tests;
mod verdict;

pub(crate) use self::alternating::pass_check;
pub use self::built_in::{CaseVerdict, device};
pub use self::verdict::{Check, Subject, Verdict};
use crate::solve::{Checked, Job, Plan};
use crate::{Error, Fit, Hint, Result, Setting, Tensor};

/// The iterations of a whole run, unless the fit sets them. Rounding errors grow with them, and the
/// limits are meant for about this many.
pub const ITERATIONS: usize = 20;

/// Compares a fit's device with the reference on a tensor. Here [`Device::auto`](crate::Device::auto)
/// stands for its GPU, however small the tensor is.
pub fn fit(fit: &Fit, tensor: &Tensor) -> Result<Verdict> {
    rayon::scope(|_| {
        let job = job_of(fit, tensor)?;
        match &job.plan.checked {
            Checked::Alternating(method) => {
                let updates = method.updates(&job);
                alternating::verify(&updates, &mut *job.backend(&updates.setup)?.0)
            }
            Checked::Gibbs(_) => Err(Error::options("the Gibbs sampler has no kernels to check")
                .with_hint(Hint::LeaveOut(Setting::Solver))),
            Checked::Svd(_) => orthogonal::verify_svd(&job),
            Checked::Tucker(method) => orthogonal::verify_tucker(&job, method),
        }
    })
}

fn job_of(fit: &Fit, tensor: &Tensor) -> Result<Job> {
    let mut plan = Plan::new(&fit.clone().iterations(fit.request.iterations.unwrap_or(ITERATIONS)))?;
    plan.device = plan.device.for_large_jobs();
    // An SVD is the same from any start, so it is compared once it has converged.
    if !matches!(plan.checked, Checked::Svd(_)) {
        plan.run_options.tolerance = 0.0;
    }
    Job::new(plan, tensor.into())
}
