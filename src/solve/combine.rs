//! Makes one model of a fit's runs.

use super::run_options::{RunOptions, Runs};
use crate::tensor::Problem;
use crate::{Model, Restart, Result};

/// What one run came to.
pub(crate) struct Outcome {
    pub model: Model,
    /// Of several runs, the one with the lowest is the best.
    pub objective: f64,
}

pub(super) fn combine(outcomes: Vec<Outcome>, run_options: &RunOptions, problem: &Problem) -> Result<Model> {
    match run_options.runs {
        Runs::BestOf(_) => best(outcomes, run_options),
        Runs::MeanOf(_) => {
            let mut models: Vec<Model> = outcomes.into_iter().map(|outcome| outcome.model).collect();
            Ok(models.remove(0).mean_with(models).measured_on(problem))
        }
    }
}

/// The model with the lowest objective, and how well the others agree with it.
pub(super) fn best(mut outcomes: Vec<Outcome>, run_options: &RunOptions) -> Result<Model> {
    let runs = outcomes.len();
    let best =
        (0..runs).min_by(|&a, &b| outcomes[a].objective.total_cmp(&outcomes[b].objective)).unwrap_or(0);
    if runs == 1 {
        return Ok(outcomes.remove(best).model);
    }
    let (mut restarts, mut stability) = (Vec::new(), vec![0.0; outcomes[best].model.rank()]);
    for (run, Outcome { model, .. }) in outcomes.iter().enumerate() {
        let comparison = outcomes[best].model.compare(model)?;
        restarts.push(Restart {
            seed: run_options.seed_of(run),
            loss: model.training().loss,
            score: comparison.score,
        });
        if run != best {
            for pair in &comparison.pairs {
                stability[pair.first] += pair.congruence / (runs - 1) as f64;
            }
        }
    }
    Ok(outcomes.swap_remove(best).model.with_restarts(restarts, stability))
}
