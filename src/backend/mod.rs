//! The few operations that every solver is made of, and three ways to run them.
//!
//! A backend holds a model Σ_r λ_r · u_r ∘ v_r ∘ …, whose factors have unit columns (by their sum
//! under KL, by their length otherwise) and whose weights λ carry the scale. Refitting one mode
//! takes three steps: [`Backend::sparse_pass`], [`Backend::update_rows`], [`Backend::normalize`].

mod cpu;
mod device;
mod gpu;
mod krylov;
mod least_squares;
mod placement;
mod reference;
mod rows;
mod shared;

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

pub(crate) use cpu::ln_shifted;
pub use device::{Device, DeviceInfo, DeviceKind, devices};
pub use gpu::{GpuOptions, PassShape};
pub(crate) use krylov::{Columns, Krylov};
pub(crate) use placement::Demand;
pub(crate) use reference::Reference;
pub(crate) use shared::{Exchange, Shared};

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
    /// The factors themselves
    #[default]
    F32,
    /// A half-precision mirror of the factors, which halves the memory traffic
    Mixed,
}

impl Choice for Precision {}

/// How a row B = U∘λ of the factor being refitted follows from its sums M. H is the product of
/// the other modes' Gram matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rule {
    /// B ← M, where M holds the counts that the model assigns to each component.
    Kl,
    /// B ← B∘M / (B·H).
    Multiplicative,
    /// Each cell in turn takes its best non-negative value.
    Hals,
    /// B ← M·H⁺.
    LeastSquares,
}

/// What a backend is built for. Penalties are in the problem's scaled units.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub rank: usize,
    pub rule: Rule,
    pub precision: Precision,
    /// The modes that are refitted, in order.
    pub free: Vec<usize>,
    /// Whether any update has momentum, which needs each factor's previous value. Only
    /// non-negative rules have.
    pub extrapolates: bool,
    pub l1: f32,
    pub l2: f32,
    /// By mode, what the penalties are multiplied by. Empty if all are 1.
    pub penalty_shares: Vec<f32>,
    pub smoothing: f32,
    /// For new rows of a smoothed model: the weights are the smoothed column sums times these,
    /// as they were in training. That keeps the rows independent of each other. Otherwise empty.
    pub shrink: Vec<f32>,
    pub task: Task,
}

/// The operations that a backend must have room and kernels for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    /// Those of [`Backend`].
    Updates,
    /// Those of [`Krylov`], with a basis of this many vectors along one mode. The setup's rank is
    /// the size of a block.
    Svd { mode: usize, columns: usize },
    /// [`Projector::contract`], with this many columns in each factor. The setup's rank is the most.
    Tucker { ranks: Vec<usize> },
}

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
    (0..4).try_fold(f64::INFINITY, |least, _| {
        let began = std::time::Instant::now();
        work().map(|()| least.min(began.elapsed().as_secs_f64()))
    })
}

impl Setup {
    /// Every mode free, and no momentum or penalty.
    pub fn plain(rule: Rule, order: usize, rank: usize) -> Self {
        Self {
            rank,
            rule,
            precision: Precision::F32,
            free: (0..order).collect(),
            extrapolates: false,
            l1: 0.0,
            l2: 0.0,
            penalty_shares: Vec::new(),
            smoothing: 0.0,
            shrink: Vec::new(),
            task: Task::Updates,
        }
    }

    /// The columns of a mode's factor.
    pub fn columns(&self, mode: usize) -> usize {
        match &self.task {
            Task::Updates | Task::Svd { .. } => self.rank,
            Task::Tucker { ranks } => ranks[mode],
        }
    }

    pub fn floor(&self) -> f32 {
        match self.rule {
            Rule::Kl | Rule::Multiplicative => FLOOR,
            Rule::Hals => 0.0,
            Rule::LeastSquares => f32::MIN,
        }
    }

    /// The L1 and L2 penalties of one mode.
    pub fn penalties(&self, mode: usize) -> (f32, f32) {
        let times = self.penalty_shares.get(mode).copied().unwrap_or(1.0);
        (self.l1 * times, self.l2 * times)
    }

    pub fn has_penalties(&self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0
    }

    /// Whether the objective is more than the loss.
    pub fn is_regularized(&self) -> bool {
        self.has_penalties() || self.smoothing > 0.0
    }
}

/// Everything that a run needs in order to go on.
#[derive(Clone, Debug)]
pub(crate) struct State {
    /// Rows × rank, with unit columns.
    pub factors: Vec<Array2<f32>>,
    pub weights: Vec<f32>,
    /// Order × rank: how each weight is shared among the modes. Penalties apply to the factors
    /// times these. Without penalties they are not kept up.
    pub scales: Array2<f32>,
    /// The factors' Gram matrices. If there are none, the backend works them out.
    pub grams: Vec<Array2<f32>>,
    /// Each free mode's last update before momentum. There are none at the start.
    pub previous: Vec<Array2<f32>>,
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
    /// Σ x·ln(x/m) + Σ m under KL, and ½‖M‖² − ⟨X, M⟩ otherwise.
    pub loss: f64,
    /// l1·Σ|a| + ½·l2·Σa² − smoothing·Σ ln u over the free modes, if it was asked for.
    pub penalty: f64,
}

/// A device that holds one tensor and one model. Operations may be queued; those that return
/// data wait for it.
pub(crate) trait Backend: Send {
    /// Replaces the model, and forgets all measures.
    fn load(&mut self, state: &State) -> Result<()>;

    /// Changes the setup's penalties, and its rule to another for the same loss.
    fn set_rule(&mut self, rule: Rule, l1: f32, l2: f32);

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
    /// update, and takes the new rows' column sums (KL) or Gram matrix. An `inverse` takes the
    /// place of the backend's own, so that two backends can be compared from the same input.
    fn update_rows(&mut self, mode: usize, momentum: f32, inverse: Option<&Array2<f32>>) -> Result<()>;

    /// A sparse pass and then the update, which a backend may interleave.
    fn pass_and_update(&mut self, mode: usize, momentum: f32) -> Result<()> {
        self.sparse_pass(mode, Pass::Sums)?;
        self.update_rows(mode, momentum, None)
    }

    /// For a problem that is a share: updates the own rows, after their pass if it is still needed,
    /// and trades new rows and totals with the other processes.
    fn refit_shared(
        &mut self,
        _mode: usize,
        _momentum: f32,
        _needs_pass: bool,
        _: &mut Exchange,
    ) -> Result<()> {
        Err(Error::options("this device cannot share a fit with other processes"))
    }

    /// Moves the scale of the new rows' columns into the weights.
    fn normalize(&mut self, mode: usize) -> Result<()>;

    /// Adds the model's objective to the list of measures. Under KL it follows a measured pass;
    /// otherwise the sums must be those of `mode`.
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
    fn krylov(&mut self, mode: usize, columns: usize) -> Result<Box<dyn Krylov + '_>>;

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
