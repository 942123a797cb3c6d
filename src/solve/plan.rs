//! Options that have been checked against each other, which needs no data.

use std::mem::take;
use std::sync::Arc;

use super::checkpoint::Checkpoints;
use super::fit::Fit;
use super::method::{Checked, Profile, choose};
use super::run_options::{RunOptions, Runs};
use crate::tensor::{Cuts, Weighting};
use crate::{
    Cause, Device, Error, Hint, Kind, Loss, Model, OptionsV1, Precision, Result, Setting, Solver, Term,
    message,
};

pub(crate) struct Plan {
    pub checked: Checked,
    pub kind: Kind,
    pub loss: Loss,
    pub solver: Solver,
    /// The components of one run. For Tucker, the most columns of any factor.
    pub rank: usize,
    pub cuts: Cuts,
    pub weight: Weighting,
    pub init: Option<Arc<Model>>,
    /// The modes that are not refitted, in order.
    pub fixed: Vec<usize>,
    pub run_options: RunOptions,
    pub device: Device,
    /// None for a method that has none.
    pub checkpoints: Option<Checkpoints>,
}

impl Plan {
    pub fn new(fit: &Fit) -> Result<Self> {
        let mut request = fit.request.clone();
        request.check_ranges()?;
        // What is not given is as in the initial model.
        let like = request.init.as_ref().map(|init| init.training().options.clone());
        let kind = request.model.take().or(like.as_ref().map(|like| like.model)).unwrap_or_default();
        let weight = request.weight.take().or(like.as_ref().map(|like| like.weight)).unwrap_or_default();
        let cuts = request.cuts.take().or(like.map(|like| like.cuts)).unwrap_or_default();
        let (rank, solver) = (request.rank(), take(&mut request.solver));

        let (checked, loss) = choose(kind, solver, &mut request)?;
        let profile = checked.method().profile();
        let run_options = RunOptions::take(&mut request, &profile)?;
        let (init, mut fixed) = if profile.starts_from_a_model {
            (request.init.take(), take(&mut request.fix))
        } else {
            (None, Vec::new())
        };
        fixed.sort_unstable();
        fixed.dedup();
        let checkpoints = if profile.has_checkpoints { request.checkpoints.take() } else { None };
        request.refuse_the_rest(&profile.name).map_err(|error| suggest_l2(error, &checked))?;

        let device = device_for(&profile, &fit.device)?;
        let plan = Self {
            checked,
            kind,
            loss,
            solver,
            rank,
            cuts,
            weight,
            init,
            fixed,
            run_options,
            device,
            checkpoints,
        };
        plan.check_init()?;
        Ok(plan)
    }

    fn check_init(&self) -> Result<()> {
        let Some(init) = &self.init else {
            if self.fixed.is_empty() {
                return Ok(());
            }
            return Err(Error::options(message![Setting::Fix, " holds a mode of a given model"])
                .with_hint(message!["pass that model as ", Setting::Init]));
        };
        if self.run_options.run_count() > 1 {
            let runs = match self.run_options.runs {
                Runs::BestOf(_) => Setting::Restarts,
                Runs::MeanOf(_) => Setting::Ensemble,
            };
            return Err(Error::conflict(runs, Setting::Init, "every run would begin at the same model")
                .with_hint("pass only one of them"));
        }
        if init.core().is_some() {
            return Err(Error::options("a Tucker model cannot be the start of another"));
        }
        if init.rank() != self.rank {
            let cause = format!("the rank is {}, but the initial model's is {}", self.rank, init.rank());
            return Err(Error::options(cause).with_hint(Hint::LeaveOut(Setting::Rank)));
        }
        if self.fixed.len() >= init.order() || self.fixed.iter().any(|&mode| mode >= init.order()) {
            return Err(Error::options("the fixed modes must be some of the initial model's, but not all"));
        }
        if self.kind.is_non_negative() && !init.kind().is_non_negative() && !self.fixed.is_empty() {
            return Err(Error::options("a signed factor cannot be held fixed in a non-negative model")
                .with_hint(Hint::pass(Setting::Model.to(Kind::Parafac))));
        }
        Ok(())
    }

    /// Refuses what cannot be spread over the processes of a group.
    pub fn check_several_processes(&self) -> Result<()> {
        let profile = self.checked.method().profile();
        let single = if !profile.runs_in_several_processes {
            message![profile.name]
        } else if !self.fixed.is_empty() {
            message!["a fit with ", Setting::Fix]
        } else if self.device.is_reference() {
            message!["the reference"]
        } else {
            return Ok(());
        };
        Err(Error::options(message![single, " runs in one process only"]))
    }

    /// What a model file or a checkpoint records of this plan.
    pub fn record(&self) -> OptionsV1 {
        let mut options = OptionsV1 {
            cuts: self.cuts.clone(),
            weight: self.weight,
            init: self.init.as_deref().map(Model::checksum),
            fixed: self.fixed.clone(),
            ..plain_record((self.kind, self.loss, self.solver), self.rank, &self.run_options)
        };
        self.checked.method().record(&mut options);
        options
    }
}

/// The record of a fit that has no other options.
pub(super) fn plain_record(
    (model, loss, solver): (Kind, Loss, Solver),
    rank: usize,
    run_options: &RunOptions,
) -> OptionsV1 {
    let (restarts, ensemble) = match run_options.runs {
        Runs::BestOf(count) => (count, 1),
        Runs::MeanOf(count) => (1, count),
    };
    OptionsV1 {
        model,
        rank,
        ranks: Vec::new(),
        cuts: Cuts::default(),
        weight: Weighting::None,
        loss,
        solver,
        iterations: run_options.iterations,
        tolerance: run_options.tolerance,
        smoothing: 0.0,
        l1: 0.0,
        l2: 0.0,
        penalty_shares: Vec::new(),
        seed: run_options.seed,
        restarts,
        ensemble,
        precision: Precision::F32,
        init: None,
        fixed: Vec::new(),
    }
}

/// Whoever asks for a penalty that the method lacks may do with the one that all updates have.
fn suggest_l2(error: Error, method: &Checked) -> Error {
    match (error.cause(), method) {
        (
            Cause::Inapplicable { given: Term::Setting(Setting::L1 | Setting::Smoothing), .. },
            Checked::Alternating(_),
        ) => error.with_hint(message!["use ", Setting::L2, " in its place"]),
        _ => error,
    }
}

/// `auto` takes the CPU for a method that runs nowhere else.
fn device_for(profile: &Profile, asked: &Device) -> Result<Device> {
    if profile.runs_on_every_device {
        Ok(asked.clone())
    } else if asked.is_gpu() || asked.is_reference() {
        Err(Error::options(format!("{} runs on the CPU only", profile.name))
            .with_hint(Hint::LeaveOut(Setting::Device)))
    } else {
        Ok(Device::cpu())
    }
}
