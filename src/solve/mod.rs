//! The solvers, each written once against [`Backend`](crate::backend::Backend).

mod bench;
mod checkpoint;
mod defaults;
mod fit;
mod fold_in;
mod gibbs;
mod given;
mod interleave;
mod job;
mod lanczos;
mod momentum;
mod options;
mod reduce;
mod run;
mod start;
mod svd;
mod tucker;
mod tune;
mod verify;

pub use bench::{Timing, Timings};
pub use checkpoint::Checkpoints;
pub use fit::{Fit, Fitted, Progress};
pub use fold_in::FoldedRows;
pub use tune::{Search, Trial, Tuning};
pub use verify::{CaseVerdict, Check, Subject, Verdict};

/// Hears how a fit goes, and may end it with an error.
trait Watch: FnMut(Progress) -> crate::Result<()> {}

impl<F: FnMut(Progress) -> crate::Result<()>> Watch for F {}
