//! Checks options against each other and the data, and turns them into a backend's setup.

use super::lanczos::{basis_columns, block_size};
use crate::backend::{Precision, Rule, Setup, Task};
use crate::limits::{MAX_CORE_CELLS, MAX_ENSEMBLE_RANK, MAX_RANK, MAX_VALUE, ensure_memory};
use crate::model::{Kind, Loss, Options, Solver};
use crate::tensor::{INDICES_AS_LABELS, Tensor};
use crate::{Error, Result};

impl Options {
    pub(super) fn check(&self) -> Result<()> {
        let refuse = |cause: &str, help: &str| Err(Error::options(cause).with_hint(help));
        if let Some(rank) = self.ranks.iter().chain([&self.rank]).find(|rank| !(1..=MAX_RANK).contains(rank))
        {
            return Err(Error::options(format!("the rank is {rank}, but it must be from 1 to {MAX_RANK}")));
        }
        self.cuts.most_labels(self.cuts.keep.len())?;
        self.check_unused()?;
        if self.ensemble == 0 || self.ensemble.saturating_mul(self.rank) > MAX_ENSEMBLE_RANK {
            return Err(Error::options(format!(
                "--ensemble must be 1 or more, with at most {MAX_ENSEMBLE_RANK} components in all"
            )));
        }
        for (name, value) in
            [("tolerance", self.tolerance), ("smoothing", self.smoothing), ("l1", self.l1), ("l2", self.l2)]
                .into_iter()
                .chain(self.penalty_shares.iter().map(|&share| ("penalty-shares", share)))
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
            _ if !self.penalty_shares.is_empty() && self.l1 + self.l2 == 0.0 => {
                refuse("--penalty-shares shares out a penalty, but there is none", "pass --l1 or --l2")
            }
            _ if self.restarts > 1 && self.ensemble > 1 => refuse(
                "--restarts keeps the best run, and --ensemble keeps them all",
                "pass only one of them",
            ),
            (Kind::Parafac, _, Solver::Gibbs) | (_, Loss::Frobenius, Solver::Gibbs) => {
                refuse("gibbs fits non-negative models under the KL loss only", "leave out --solver")
            }
            _ if self.runs() > 1 && self.init.is_some() => {
                refuse("every run would begin at the same --init", "pass only one of them")
            }
            _ if !self.fixed.is_empty() && self.init.is_none() => {
                refuse("--fix holds a mode of a given model", "pass that model as --init")
            }
            _ if !self.ranks.is_empty() && self.model != Kind::Tucker => {
                refuse("only a Tucker model has a rank for each mode", "pass one rank, or --model tucker")
            }
            (Kind::Parafac | Kind::Tucker | Kind::Svd, Loss::Kl, _) => {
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

    /// Refuses an option that the model or the solver would ignore.
    fn check_unused(&self) -> Result<()> {
        let (is_orthogonal, samples) = (self.model.is_orthogonal(), self.solver == Solver::Gibbs);
        let given = [
            (is_orthogonal && self.solver != Solver::Auto, "--solver"),
            (is_orthogonal && self.smoothing > 0.0, "--smoothing"),
            (is_orthogonal && self.ensemble > 1, "--ensemble"),
            (samples && self.restarts > 1, "--restarts"),
            (self.l1 > 0.0, "--l1"),
            (self.l2 > 0.0, "--l2"),
            (self.init.is_some(), "--init"),
            (self.precision != Precision::F32, "--precision mixed"),
            (self.iterations == 0, "--iterations 0"),
        ];
        let method = if is_orthogonal { "svd or tucker" } else { "the Gibbs sampler" };
        match given.iter().find(|(is_given, _)| *is_given && (is_orthogonal || samples)) {
            Some((_, option)) => {
                Err(Error::options(format!("{option} does not apply to {method}")).with_hint("leave it out"))
            }
            None => Ok(()),
        }
    }

    /// A factor cannot use more columns than it has rows, or than the others have combinations.
    fn tucker_ranks(&self, shape: &[usize]) -> Vec<usize> {
        let asked =
            |(mode, &rows): (usize, &usize)| self.ranks.get(mode).unwrap_or(&self.rank).min(&rows).to_owned();
        let ranks: Vec<usize> = shape.iter().enumerate().map(asked).collect();
        let cells = ranks.iter().map(|&rank| rank as u128).product::<u128>();
        ranks.iter().map(|&rank| (cells / rank as u128).min(rank as u128) as usize).collect()
    }

    fn check_shape(&self, tensor: &Tensor) -> Result<()> {
        let (order, ranks) = (tensor.order(), self.tucker_ranks(&tensor.shape()));
        let cells = ranks.iter().map(|&rank| rank as u128).product::<u128>();
        match self.model {
            _ if ![0, order].contains(&self.penalty_shares.len()) => {
                Err(Error::options(format!("--penalty-shares needs {order} numbers, one per mode")))
            }
            Kind::Svd if order > 2 => {
                Err(Error::options(format!("an SVD needs a matrix, but this tensor has {order} modes"))
                    .with_hint(
                        "pass --model tucker, or make a matrix with --modes or `polyad convert --unfold`",
                    ))
            }
            Kind::Tucker if ![0, order].contains(&self.ranks.len()) => Err(Error::options(format!(
                "--rank has {} numbers, but there are {order} modes",
                self.ranks.len()
            ))),
            Kind::Tucker if cells > MAX_CORE_CELLS as u128 => Err(Error::too_large(format!(
                "the core would have {cells} cells, but the limit is {MAX_CORE_CELLS}"
            ))
            .with_hint("lower --rank")),
            _ => Ok(()),
        }
    }

    pub(super) fn check_data(&self, tensor: &Tensor) -> Result<()> {
        self.check_shape(tensor)?;
        if self.solver == Solver::Gibbs && self.smoothing < 1e-6 {
            return Err(Error::options("the Gibbs sampler needs a --smoothing of 1e-6 or more")
                .with_hint("leave it out"));
        }
        // First, since even a look at the rows takes seconds if there are a billion.
        let rows: usize = tensor.shape().iter().sum();
        ensure_memory(rows as u64 * (32 + 4 * self.rank as u64), || {
            format!("a model of rank {} with {rows} rows", self.rank)
        })
        .map_err(|error| {
            error.with_hint(if rows > tensor.order() * tensor.nonzeros() {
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
                .with_hint("to factorize signed data, pass --model parafac"));
        }
        let largest = tensor.summary().largest.max(-tensor.summary().smallest);
        if !(1.0 / MAX_VALUE..=MAX_VALUE).contains(&largest) {
            let cause = format!(
                "the largest value is {largest:e}, but it must be from {:.0e} to {MAX_VALUE:e}",
                1.0 / MAX_VALUE
            );
            return Err(Error::too_large(cause).with_hint("change the unit of the values"));
        }
        Ok(())
    }

    /// For a problem of this shape, whose values are multiplied by `scale`.
    pub(super) fn setup(&self, shape: &[usize], scale: f64) -> Setup {
        let order = shape.len();
        let rule = match (self.model, self.loss, self.solver) {
            (Kind::Svd, ..) => {
                let mode = usize::from(shape[0] > shape[1]);
                let task = Task::Svd { mode, columns: basis_columns(shape[mode], self.rank) };
                return Setup { task, ..Setup::plain(Rule::LeastSquares, 2, block_size(self.rank)) };
            }
            (Kind::Tucker, ..) => {
                let ranks = self.tucker_ranks(shape);
                let widest = ranks.iter().copied().max().unwrap_or(1);
                return Setup {
                    task: Task::Tucker { ranks },
                    ..Setup::plain(Rule::LeastSquares, order, widest)
                };
            }
            (Kind::Parafac, ..) => Rule::LeastSquares,
            (_, Loss::Kl, _) => Rule::Kl,
            (_, _, Solver::Mu) => Rule::Multiplicative,
            _ => Rule::Hals,
        };
        // Scaling the values by s scales the loss by s or s², and each factor by s^(1/order).
        let per_factor = scale.powf(1.0 / order as f64);
        let scaled =
            |option: f64, power| (option * self.loss_scale(scale) / per_factor.powi(power)).min(1e30) as f32;
        Setup {
            rank: self.rank,
            rule,
            precision: self.precision,
            free: (0..order).filter(|mode| !self.fixed.contains(mode)).collect(),
            // Least squares has components that nearly cancel, and momentum throws them out of balance.
            extrapolates: self.solver == Solver::Auto && rule != Rule::LeastSquares,
            l1: scaled(self.l1, 1),
            l2: scaled(self.l2, 2),
            // With no penalty at all, a mode's scale would not be kept up.
            penalty_shares: self.penalty_shares.iter().map(|&share| share.max(1e-12) as f32).collect(),
            smoothing: scaled(self.smoothing, 0).min(1e25),
            shrink: Vec::new(),
            task: Task::Updates,
        }
    }

    /// A backend's loss over the data's.
    pub(super) fn loss_scale(&self, scale: f64) -> f64 {
        if self.loss == Loss::Kl { scale } else { scale * scale }
    }
}
