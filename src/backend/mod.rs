//! The few operations that every solver is made of, and three ways to run them.
//!
//! A backend holds a model Σ_r λ_r · u_r ∘ v_r ∘ …, whose factors have unit columns (by the
//! loss's norm) and whose weights λ carry the scale. Refitting one mode
//! takes three steps: [`Backend::sparse_pass`], [`Backend::update_rows`], [`Backend::normalize`].

mod cpu;
mod device;
mod distributed;
mod gpu;
mod krylov;
mod least_squares;
mod placement;
mod reference;
mod rows;
mod setup;

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

pub(crate) use cpu::ln_shifted;
pub use device::{Device, DeviceInfo, DeviceKind, devices};
pub(crate) use distributed::{Distributed, Exchange};
pub use gpu::{GpuOptions, PassShape};
pub(crate) use krylov::{Columns, Krylov};
pub(crate) use placement::Demand;
pub(crate) use reference::Reference;
pub(crate) use setup::{Regularization, Rule, Setup, Task};

use crate::{Choice, Error, Result};

/// What the gathers of the sparse pass read. Sums are `f32` either way.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumMessage,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Precision {
    /// The factors themselves.
    #[default]
    F32,
    /// A half-precision mirror of the factors, which halves the memory traffic.
    Mixed,
}

impl Choice for Precision {}

/// The least cell of a unit column under a multiplicative rule, which could never leave a zero.
/// Products of a few such cells are still normal numbers, and so is not slowed down.
const FLOOR: f32 = power_of_two(-38);
/// A column whose sum or length is below this counts as zero.
const DEAD: f32 = power_of_two(-50);
/// The least divisor.
const TINY: f32 = power_of_two(-100);
/// The most that a penalty weighs on a column whose component has vanished.
const HEAVIEST_PENALTY: f32 = power_of_two(60);
/// Momentum β multiplies or divides a cell under KL by at most 1 + β·this.
const LONGEST_STRIDE: f32 = 1.0;

const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

/// The fast backends store unit columns times 2^this. That keeps a product of up to eight small
/// cells above zero in `f32`, and puts a column's largest cell just below the limit of `f16`.
fn headroom(order: usize) -> i32 {
    (60 / order as i32).min(15)
}

/// The shortest of a few runs of `work`.
fn least_seconds(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut least = f64::INFINITY;
    for _ in 0..4 {
        let began = std::time::Instant::now();
        work()?;
        least = least.min(began.elapsed().as_secs_f64());
    }
    Ok(least)
}

/// Everything that a run needs in order to go on.
#[derive(Clone, Debug)]
pub(crate) struct State {
    /// Rows × rank, with unit columns.
    pub factors: Vec<Array2<f32>>,
    pub weights: Vec<f32>,
    /// Order × rank: how each weight is divided among the modes. Penalties apply to the factors
    /// times these. Without penalties they are not kept up.
    pub scales: Array2<f32>,
    /// The factors' Gram matrices. If there are none, the backend works them out.
    pub grams: Vec<Array2<f32>>,
    /// Each free mode's last update before momentum. There are none at the start.
    pub previous: Vec<Array2<f32>>,
}

impl State {
    pub fn live_components(&self) -> usize {
        self.weights.iter().filter(|&&weight| weight > 0.0).count()
    }

    /// Of the live components, or 0.
    pub fn median_weight(&self) -> f32 {
        let mut weights = self.weights.clone();
        weights.sort_by(|a, b| b.total_cmp(a));
        weights[self.live_components() / 2]
    }
}

/// What a sparse pass is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    /// Only the sums.
    Sums,
    /// The sums, and what [`Backend::measure`] needs.
    Measured,
    /// As `Measured`, but never from the half-precision mirror.
    Exact,
}

/// The parts of the objective that depend on the model, in the problem's scaled units.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Measure {
    /// Σ x·ln(x/m) + Σ m under KL, and ½‖M‖² − ⟨X, M⟩ under Frobenius.
    pub loss: f64,
    /// l1·Σ|a| + ½·l2·Σa² − smoothing·Σ ln u over the free modes, if it was asked for.
    pub penalty: f64,
}

/// A device that holds one tensor and one model. Operations may be queued; those that return
/// data wait for it.
pub(crate) trait Backend: Send {
    /// Replaces the model, and forgets all measures.
    fn load(&mut self, state: &State) -> Result<()>;

    /// Changes the setup's penalties and smoothing, and its rule to another for the same loss.
    fn set_rule(&mut self, rule: Rule, regularization: Regularization);

    /// Reads the model back. Only a `resumable` state has Gram matrices and previous updates.
    fn state(&mut self, resumable: bool) -> Result<State>;

    /// Sums over each row's entries, with p the product of the entry's rows in the other modes:
    /// Σ x·p (MTTKRP), or under KL Σ x·(b∘p)/(b·p), with b the row itself times the weights.
    fn sparse_pass(&mut self, mode: usize, pass: Pass) -> Result<()>;

    /// Reads back the result of the last sparse pass, which was over `mode`.
    fn sums(&mut self, mode: usize) -> Result<Array2<f32>>;

    /// Reads back H for `mode`, with the L2 penalty on its diagonal.
    fn system(&mut self, mode: usize) -> Result<Array2<f32>>;

    /// Reads back H⁺ for `mode`, as least squares would use it.
    fn inverse(&mut self, mode: usize) -> Result<Array2<f32>> {
        Ok(least_squares::pseudo_inverse(&self.system(mode)?))
    }

    /// Applies the rule to every row, moves on by `momentum` times the change since the previous
    /// update, and takes the new rows' column sums or Gram matrix. An `inverse` takes the
    /// place of the backend's own, so that two backends can be compared from the same input.
    fn update_rows(&mut self, mode: usize, momentum: f32, inverse: Option<&Array2<f32>>) -> Result<()>;

    /// A sparse pass and then the update, which a backend may interleave.
    fn pass_and_update(&mut self, mode: usize, momentum: f32) -> Result<()> {
        self.sparse_pass(mode, Pass::Sums)?;
        self.update_rows(mode, momentum, None)
    }

    /// For a problem that is a partition: updates the own rows, after their pass if it is still needed,
    /// and trades new rows and totals with the other processes.
    fn refit_distributed(
        &mut self,
        _mode: usize,
        _momentum: f32,
        _needs_pass: bool,
        _: &mut Exchange,
    ) -> Result<()> {
        Err(Error::options("this device cannot run a fit together with other processes"))
    }

    /// Moves the scale of the new rows' columns into the weights.
    fn normalize(&mut self, mode: usize) -> Result<()>;

    /// Adds the model's objective to the list of measures. If the loss's pass evaluates the model, it
    /// follows a measured pass. If not, the sums must be those of `mode`.
    fn measure(&mut self, mode: usize, with_penalty: bool) -> Result<()>;

    /// Starts all queued work, and waits only for the first `count` measures.
    fn measures(&mut self, count: usize) -> Result<&[Measure]>;

    /// Waits for all queued work.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// What SVD, Tucker and interleaved NMF need besides: factors that are set from outside.
pub(crate) trait Projector: Backend {
    /// Replaces one factor. Columns that it lacks are zero.
    fn set_factor(&mut self, mode: usize, factor: ArrayView2<f32>) -> Result<()>;

    /// Reads one factor back.
    fn factor(&mut self, mode: usize) -> Result<Array2<f32>>;

    /// One factor, for another backend on the same device to copy before this one goes on.
    fn lend_factor(&mut self, mode: usize) -> Result<LentFactor> {
        self.factor(mode).map(LentFactor::OnHost)
    }

    /// Replaces one factor by another backend's, of the same shape.
    fn copy_factor(&mut self, mode: usize, lent: LentFactor) -> Result<()> {
        match lent {
            LentFactor::OnHost(factor) => self.set_factor(mode, factor.view()),
            LentFactor::OnDevice(_) => Err(Error::device("a factor on a GPU cannot be copied to the CPU")),
        }
    }

    /// The vectors of the Lanczos method, as the setup's [`Task::Svd`] describes them.
    fn krylov(&mut self, mode: usize, columns: usize) -> Result<Box<dyn Krylov<'_> + '_>>;

    /// Makes the result of the last sparse pass, which was over `mode`, that mode's factor.
    fn adopt_sums(&mut self, mode: usize) -> Result<()>;

    /// Multiplies by `projection` the unfolding Y of the tensor times all other factors. A row of
    /// Y is Σ x·b⊗c⊗… over that row's entries, with b, c, … their rows in the other modes.
    fn contract(&mut self, mode: usize, projection: ArrayView2<f32>) -> Result<Contraction>;
}

pub(crate) enum LentFactor {
    OnHost(Array2<f32>),
    OnDevice(gpu::BlockedMatrix),
}

pub(crate) struct Contraction {
    /// A = Y·projection.
    pub rows: Array2<f32>,
    /// Aᵀ·Y.
    pub core: Array2<f32>,
}
