//! Checks options against each other and the data, and turns them into a backend's setup.

use crate::backend::{Rule, Setup};
use crate::limits::{MAX_RANK, MAX_VALUE, ensure_memory};
use crate::model::{Kind, Loss, Options, Solver};
use crate::tensor::{INDICES_AS_LABELS, Problem, Tensor};
use crate::{Error, Result};

impl Options {
    pub(super) fn check(&self) -> Result<()> {
        let refuse = |cause: &str, help: &str| Err(Error::options(cause).with_help(help));
        if !(1..=MAX_RANK).contains(&self.rank) {
            return Err(Error::options(format!(
                "the rank is {}, but it must be from 1 to {MAX_RANK}",
                self.rank
            )));
        }
        for (name, value) in
            [("tolerance", self.tolerance), ("smoothing", self.smoothing), ("l1", self.l1), ("l2", self.l2)]
        {
            if !(value >= 0.0 && value.is_finite()) {
                return Err(Error::options(format!(
                    "--{name} is {value}, but it must be a finite number of 0 or more"
                )));
            }
        }
        match (self.model, self.loss, self.solver) {
            _ if self.restarts == 0 => {
                refuse("--restarts counts the runs, so it must be 1 or more", "leave it out for one run")
            }
            _ if self.restarts > 1 && self.init.is_some() => {
                refuse("every restart would begin at the same --init", "pass only one of them")
            }
            _ if !self.fixed.is_empty() && self.init.is_none() => {
                refuse("--fix holds a mode of a given model", "pass that model as --init")
            }
            (Kind::Parafac, Loss::Kl, _) => {
                refuse("the KL loss needs a non-negative model", "pass --model ntf, or leave out --loss")
            }
            (Kind::Parafac, _, Solver::Mu | Solver::Hals) => {
                refuse("mu and hals fit non-negative models only", "pass --model ntf, or leave out --solver")
            }
            (Kind::Parafac, ..) if self.l1 > 0.0 => {
                refuse("least squares cannot take an L1 penalty", "pass --l2, or --model ntf")
            }
            (Kind::Ntf, _, Solver::Als) => {
                refuse("als fits signed models only", "pass --model parafac, or --solver hals")
            }
            (_, Loss::Kl, Solver::Hals) => refuse(
                "hals minimizes the Frobenius loss only",
                "pass --loss frobenius, or leave out --solver",
            ),
            (_, Loss::Frobenius, _) if self.smoothing > 0.0 => {
                refuse("--smoothing applies to the KL loss only", "use --l1 or --l2 with the Frobenius loss")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_data(&self, tensor: &Tensor) -> Result<()> {
        // First, since even a look at the rows takes seconds if there are a billion.
        let rows: usize = tensor.shape().iter().sum();
        ensure_memory(rows as u64 * (32 + 4 * self.rank as u64), || {
            format!("a model of rank {} with {rows} rows", self.rank)
        })
        .map_err(|error| {
            error.with_help(if rows > tensor.order() * tensor.nonzeros() {
                INDICES_AS_LABELS
            } else {
                "lower --rank"
            })
        })?;
        if self.model == Kind::Ntf
            && let Some((value, place)) = tensor.negative_value()
        {
            let cause = format!("the value is {value}, but a non-negative model needs values of 0 or more");
            return Err(Error::data(cause)
                .at(place)
                .with_help("to factorize signed data, pass --model parafac"));
        }
        let largest = tensor.summary().largest.max(-tensor.summary().smallest);
        if !(1.0 / MAX_VALUE..=MAX_VALUE).contains(&largest) {
            let cause = format!(
                "the largest value is {largest:e}, but it must be from {:e} to {MAX_VALUE:e}",
                1.0 / MAX_VALUE
            );
            return Err(Error::too_large(cause).with_help("change the unit of the values"));
        }
        Ok(())
    }

    pub(super) fn setup(&self, problem: &Problem) -> Setup {
        let rule = match (self.model, self.loss, self.solver) {
            (Kind::Parafac, ..) => Rule::LeastSquares,
            (_, Loss::Kl, _) => Rule::Kl,
            (_, _, Solver::Mu) => Rule::Multiplicative,
            _ => Rule::Hals,
        };
        // Scaling the values by s scales the loss by s or s², and each factor by s^(1/order).
        let per_factor = problem.scale.powf(1.0 / problem.order() as f64);
        let scaled = |option: f64, power| {
            (option * self.loss_scale(problem) / per_factor.powi(power)).min(1e30) as f32
        };
        Setup {
            rank: self.rank,
            rule,
            precision: self.precision,
            free: (0..problem.order()).filter(|mode| !self.fixed.contains(mode)).collect(),
            // Least squares has components that nearly cancel, and momentum throws them out of balance.
            extrapolates: self.solver == Solver::Auto && rule != Rule::LeastSquares,
            l1: scaled(self.l1, 1),
            l2: scaled(self.l2, 2),
            smoothing: scaled(self.smoothing, 0).min(1e25),
            shrink: Vec::new(),
        }
    }

    /// A backend's loss over the data's.
    pub(super) fn loss_scale(&self, problem: &Problem) -> f64 {
        if self.loss == Loss::Kl { problem.scale } else { problem.scale * problem.scale }
    }
}
