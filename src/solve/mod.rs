//! The solvers, each written once against [`Backend`](crate::backend::Backend).

mod bench;
mod checkpoint;
mod fit;
mod fold_in;
mod job;
mod lanczos;
mod least_squares;
mod momentum;
mod options;
mod reduce;
mod run;
mod start;
mod svd;
mod tucker;
mod verify;

pub use bench::{Timing, Timings};
pub use checkpoint::Checkpoints;
pub use fit::{Fit, Fitted, Progress};
pub use fold_in::FoldedRows;
pub use verify::{Check, Subject, Verdict};
