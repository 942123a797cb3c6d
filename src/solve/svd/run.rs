//! One run of an SVD: cycles of the Lanczos method, until every value can be trusted and has converged.

use ndarray::{Array1, Array2, Axis, s};

use super::deflation::{Deflation, narrow};
use super::lanczos::{Estimates, Lanczos, block_size};
use super::shorter_mode;
use crate::backend::{Pass, Projector};
use crate::dense::{cross, eigen, rotate};
use crate::model::DEAD_FRACTION;
use crate::solve::run_options::{Change, RunOptions};
use crate::solve::{Job, Run};
use crate::{Model, Result, Stop};

// These are all ratios of squared singular values.

/// One search in `f32` gets the values right that are at least this fraction of its largest.
const SEARCH_RANGE: f64 = 1e-4;
/// Where some are not, it sets aside those that are at least this fraction of it.
const ASIDE_RANGE: f64 = 1e-3;
/// Below this fraction of the largest of all, the rounding of a device's products is too much.
const DEVICE_RANGE: f64 = 1e-8;
/// Below this fraction of it, a search that was cut short has only rounding error.
const NOISE: f64 = 1e-12;

/// The cycles that a first search with a wider range gets, to show that it is right all the same.
const HOPEFUL_CYCLES: usize = 4;

pub(super) struct SvdRun<'a> {
    job: &'a Job,
    lanczos: Lanczos<'a>,
    /// As a backend would measure them: −½‖M‖².
    losses: Vec<f64>,
    /// How many of the last cycle's values are large enough to be components.
    live: usize,
    /// It is put off until the next cycle, so that a run can end with the vectors that it has.
    restart: Option<Restart>,
}

enum Restart {
    /// These values have converged, but some may have further copies.
    WithTies(Array1<f64>),
    /// The first values have converged, and drown the rest.
    Without { count: usize, is_on_host: bool },
}

/// Judges each of the first values by itself. Its error goes with the square of its residual.
fn have_converged(
    Estimates { values, residuals }: &Estimates,
    count: usize,
    run_options: &RunOptions,
) -> bool {
    let Some(residuals) = residuals else { return true };
    let change = |(value, residual): (&f64, &f64)| Change {
        amount: residual * residual,
        relative_to: value * value,
        noise: 0.0,
    };
    run_options.has_converged(values.iter().zip(residuals).take(count).map(change))
}

impl<'a> SvdRun<'a> {
    pub fn new(job: &'a Job, lanczos: Lanczos<'a>) -> Self {
        Self { job, lanczos, losses: Vec::new(), live: 0, restart: None }
    }

    /// The factors along the shorter and the longer side, and the squared values, from one search.
    /// X·Xᵀ squares the range of the values. This works on X itself, which restores the small ones' digits.
    fn factors_on_device(
        job: &Job,
        projector: &mut dyn Projector,
        left: &Array2<f32>,
        factors: &mut [Array2<f32>; 2],
    ) -> Result<Vec<f64>> {
        let short = shorter_mode(&job.problem.shape());
        let (long, rank, block) = (1 - short, left.ncols(), block_size(job.plan.rank));
        for (first, left) in (0..).step_by(block).zip(left.axis_chunks_iter(Axis(1), block)) {
            projector.set_factor(short, left)?;
            projector.sparse_pass(long, Pass::Sums)?;
            let columns = s![.., first..first + left.ncols()];
            factors[long].slice_mut(columns).assign(&projector.sums(long)?.slice(s![.., ..left.ncols()]));
            factors[short].slice_mut(columns).assign(&left);
        }
        let right = factors[long].slice(s![.., ..rank]);
        let (squares, rotation) = eigen(cross(right, right).view())?;
        for factor in factors {
            rotate(factor.slice_mut(s![.., ..rank]), &rotation);
        }
        Ok(squares.iter().copied().filter(|&square| square > NOISE * squares[0]).collect())
    }
}

impl Run<Model> for SvdRun<'_> {
    fn iterations(&self) -> usize {
        self.losses.len()
    }

    fn loss(&self) -> Option<f64> {
        self.losses.last().map(|&loss| self.job.scaling.loss(loss))
    }

    fn step(&mut self) -> Result<bool> {
        match self.restart.take() {
            Some(Restart::WithTies(values)) => self.lanczos.restart_with_ties(&values)?,
            Some(Restart::Without { count, is_on_host }) => {
                self.lanczos.deflation.is_on_host = is_on_host;
                self.lanczos.restart_without(count)?;
            }
            None => {}
        }
        let estimates = self.lanczos.cycle()?;
        let (values, Deflation { squares, is_on_host, .. }) = (&estimates.values, &self.lanczos.deflation);
        self.losses.push(-0.5 * (squares.iter().sum::<f64>() + values.sum()));

        let largest = squares.first().copied().unwrap_or(values[0]);
        let count_from = |least: f64| values.iter().take_while(|&&value| value >= least).count();
        let dead = f64::from(DEAD_FRACTION).powi(2) * largest;
        let least_of_products = if *is_on_host { 0.0 } else { DEVICE_RANGE * largest };
        let least_trusted = least_of_products.max(SEARCH_RANGE * values[0]);
        self.live = count_from(dead);

        let run_options = &self.job.plan.run_options;
        let (is_first_search, is_on_host) = (squares.is_empty(), *is_on_host);
        let mut is_last_search = least_trusted <= dead || count_from(least_trusted) == values.len();
        // Where large values lie in a few heavy rows, as in raw counts, their rounding errors stay there too.
        // Then the first search may well be right, which one product shows.
        let may_be_right = estimates.residuals.is_some() && count_from(least_of_products) == values.len();
        if !is_last_search && is_first_search && may_be_right && run_options.tolerance > 0.0 {
            if !have_converged(&estimates, values.len(), run_options) && self.losses.len() < HOPEFUL_CYCLES {
                return Ok(false);
            }
            is_last_search =
                have_converged(&self.lanczos.measure_smallest(values)?, values.len(), run_options);
        }
        let (count, has_converged) = if is_last_search {
            (self.live, have_converged(&estimates, self.live, run_options))
        } else {
            // The rest cannot begin until these are good, whatever the tolerance.
            let tolerance = RunOptions::TOLERANCE;
            let tolerance =
                if run_options.tolerance > 0.0 { run_options.tolerance.min(tolerance) } else { tolerance };
            let count = count_from(least_of_products.max(ASIDE_RANGE * values[0]));
            (count, have_converged(&estimates, count, &RunOptions { tolerance, ..*run_options }))
        };
        if !has_converged {
            return Ok(false);
        }
        let with_next = values.slice(s![..values.len().min(count + 1)]).to_owned();
        if self.lanczos.may_lack_ties(&with_next) {
            self.restart = Some(Restart::WithTies(with_next));
        } else if !is_last_search {
            let is_on_host = is_on_host || values[count] < least_of_products;
            self.restart = Some(Restart::Without { count, is_on_host });
        }
        Ok(self.restart.is_none())
    }

    fn finish(self: Box<Self>, stop: Stop) -> Result<Model> {
        let Self { job, mut lanczos, mut losses, live, .. } = *self;
        let (shape, rank) = (job.problem.shape(), job.plan.rank);
        let left = lanczos.leading_vectors(live)?;
        let (projector, mut deflation) = lanczos.into_parts();
        let mut factors = [0, 1].map(|mode| Array2::zeros((shape[mode], rank)));
        let squares = if deflation.squares.is_empty() {
            Self::factors_on_device(job, projector, &left, &mut factors)?
        } else {
            deflation.add(&left, true)?;
            let (short, mut first) = (shorter_mode(&shape), 0);
            factors[short].slice_mut(s![.., ..deflation.left.ncols()]).assign(&narrow(&deflation.left));
            for right in deflation.right {
                factors[1 - short].slice_mut(s![.., first..first + right.ncols()]).assign(&right);
                first += right.ncols();
            }
            deflation.squares
        };
        // The longer side's columns carry the values.
        let weights: Vec<f32> = (0..rank).map(|r| f32::from(r < squares.len())).collect();
        let loss = -0.5 * squares.iter().sum::<f64>();
        if let Some(last) = losses.last_mut() {
            *last = loss;
        }
        let training = job.training(stop, loss, &losses);
        Ok(job.with_true_loss(
            Model::from_solution(&job.problem, factors.into(), &weights, None, training)?,
            loss,
        ))
    }
}
