//! Factorizes large sparse count tensors, such as verb × subject × object counts, on any GPU or
//! on the CPU.
//!
//! ```
//! use polyad::{Fit, Tensor};
//!
//! let counts = Tensor::read("datasets/english-svo.tsv.gz")?;
//! let model = Fit::ntf(10).iterations(20).run(&counts)?;
//! for &(verb, probability) in &model.top_rows(0, 5)[0] {
//!     println!("{}\t{probability:.3}", model.modes()[0].label(verb));
//! }
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("svo.safetensors");
//! model.save(path)?;
//! # Ok::<(), polyad::Error>(())
//! ```
//!
//! Data goes one way: a file becomes a [`Tensor`], a [`Fit`] runs on a [`Device`], and the result
//! is a [`Model`]. Parallel work uses the current rayon pool, whose size never changes a result.

#![warn(missing_docs)]

// The command lives here so that the Python package can run it too. It keeps to the public interface.
#[cfg(feature = "cli")]
extern crate self as polyad;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

mod backend;
pub mod bench;
mod choice;
mod corpus;
mod dense;
pub mod eval;
mod group;
mod io;
pub mod limits;
mod loss;
mod messages;
mod model;
#[cfg(feature = "mpi")]
mod mpi;
mod norm;
mod pages;
pub mod semantics;
mod solve;
mod tensor;
mod tune;
pub mod verify;

pub(crate) use messages::message;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

pub use backend::{Device, DeviceInfo, DeviceKind, GpuOptions, PassShape, Precision, devices};
pub use choice::Choice;
pub use corpus::{Case, Context, CorpusSize, Count, CountProgress, Counted, Side, Slot, Token, Unit, Window};
pub use group::Group;
pub use io::{
    ChosenColumns, Decimal, ReadOptions, ReadProgress, Separator, TableColumn, TensorFormat, ValueColumn,
    check_writable, is_plain_file, is_standard_output,
};
pub use loss::Loss;
pub use messages::{
    Cause, Error, ErrorKind, Hint, Message, Note, Operation, Place, Result, Setting, Term, Value,
};
pub use model::{
    Comparison, Completion, ExportFormat, Kind, Model, OPEN_SLOT, OptionsV1, Pair, Restart, Score, ScoreBy,
    ScoreSummary, ScoredTuple, Solver, Stop, Training,
};
#[cfg(feature = "mpi")]
pub use mpi::Mpi;
pub use pages::MappedFile;
pub use solve::{Checkpoint, Checkpoints, Fit, Fitted, FoldedRows, Progress};
pub use tensor::{Column, Cuts, Labels, Marginal, Mode, Partition, Summary, Tensor, Weighting, Workload};
pub use tune::{Search, Trial, Tuning};
