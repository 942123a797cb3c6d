//! From options to a model.
//!
//! A [`Fit`] collects a `Request`. Checking that gives a `Plan`, which holds one `Method`. A plan that
//! has met its tensor is a `Job`. The method lays the job out on `Worker`s, and the `Driver` takes their
//! runs from start to end.

pub(crate) mod alternating;
mod checkpoint;
mod combine;
mod driver;
mod fit;
mod fold_in;
mod gibbs;
mod given;
mod interleave;
mod job;
mod method;
mod plan;
mod request;
mod run_options;
pub(crate) mod start;
pub(crate) mod svd;
pub(crate) mod tucker;

pub use checkpoint::{Checkpoint, Checkpoints};
pub use driver::Progress;
pub(crate) use driver::{Run, Worker, run_to_end};
pub use fit::{Fit, Fitted};
pub use fold_in::FoldedRows;
pub(crate) use job::Job;
pub(crate) use method::Checked;
pub(crate) use plan::Plan;
