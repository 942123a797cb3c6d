//! Where runs of alternating updates begin, how they are saved, and the model that each comes to.

use ndarray::{Array2, s};

use super::moves::Clues;
use super::record::{Record, Search};
use super::run::UpdateRun;
use crate::backend::{Backend, Setup, State};
use crate::io::container::{Container, Contents, damaged};
use crate::solve::combine::Outcome;
use crate::solve::{Job, Run, Worker, start};
use crate::{Device, Fit, Model, Result};

/// What all runs of one job have in common, on any backend.
pub(crate) struct Updates<'a> {
    pub job: &'a Job,
    pub setup: Setup,
    /// Whether runs begin at a model, and not at random.
    pub has_given_start: bool,
    pub(super) clues: Clues,
}

impl Updates<'_> {
    pub fn start(&self, seed: u64) -> State {
        match &self.job.plan.init {
            Some(model) => start::from_model(&self.job.problem, &self.setup, model, seed, None),
            None => start::random(&self.job.problem, &self.setup, seed),
        }
    }

    /// The best signed model of a matrix is its SVD. From anywhere else, least squares tends to columns that
    /// are too much alike for `f32`. The CPU finds it, so that it is the same start for every device.
    fn best_start(&self, seed: u64) -> Result<State> {
        let (problem, setup) = (&self.job.problem, &self.setup);
        let is_signed_matrix = problem.order() == 2 && !setup.is_non_negative() && !self.has_given_start;
        let Some(matrix) = problem.data.whole().ok().filter(|_| is_signed_matrix) else {
            return Ok(self.start(seed));
        };
        let svd = Fit::svd(setup.rank).seed(seed).device(Device::cpu()).run(matrix)?;
        let mut state = start::from_model(problem, setup, &svd, seed, None);
        for factor in &mut state.factors {
            factor.slice_mut(s![.., svd.live_components()..]).fill(0.0);
        }
        Ok(state)
    }

    pub(super) fn outcome(&self, state: State, record: &Record) -> Result<Outcome> {
        let end = record.end.expect("the driver finishes every run");
        let training = self.job.training(end.stop, end.loss, &record.losses);
        let scales = self.setup.has_penalties().then_some(state.scales);
        let model = Model::from_solution(&self.job.problem, state.factors, &state.weights, scales, training)?;
        let model = self.job.with_true_loss(model, end.loss);
        let penalty = (end.objective - end.loss) / self.job.scaling.scale;
        Ok(Outcome { objective: model.training().loss + penalty, model })
    }
}

pub(super) struct UpdateWorker<'a> {
    pub updates: &'a Updates<'a>,
    pub backend: Box<dyn Backend + 'a>,
    /// Whether its new runs make moves.
    pub searches: bool,
}

impl Worker for UpdateWorker<'_> {
    type State = (State, Record);

    fn start(&mut self, seed: u64) -> Result<Box<dyn Run<Self::State> + '_>> {
        let search = self.searches.then(|| Search { seed, ..Search::default() });
        let start = if self.searches { self.updates.best_start(seed)? } else { self.updates.start(seed) };
        self.resume(seed, (start, Record { search, ..Record::default() }))
    }

    fn resume(&mut self, _: u64, (state, record): Self::State) -> Result<Box<dyn Run<Self::State> + '_>> {
        Ok(Box::new(UpdateRun::new(self.updates, &mut *self.backend, state, record)?))
    }

    fn has_ended((_, record): &Self::State) -> bool {
        record.end.is_some()
    }

    fn write<'s>(
        (state, record): &'s Self::State,
        prefix: &str,
        contents: &mut Contents<'s>,
    ) -> Result<serde_json::Value> {
        contents.add(format!("{prefix}weights"), &state.weights);
        contents.add_matrix(format!("{prefix}scales"), &state.scales);
        for (name, matrices) in
            [("factor", &state.factors), ("gram", &state.grams), ("previous", &state.previous)]
        {
            contents.add_matrices(&format!("{prefix}{name}"), matrices);
        }
        Ok(serde_json::json!(record))
    }

    fn read(&self, file: &Container, prefix: &str, record: serde_json::Value) -> Result<Self::State> {
        let (shape, Setup { rank, free, .. }) = (self.updates.job.problem.shape(), &self.updates.setup);
        let matrices = |name: &str, rows: Vec<usize>| {
            file.matrices(&format!("{prefix}{name}"), rows.into_iter().map(|rows| (rows, *rank)))
        };
        // A run that has ended has neither of these, and some rules have none.
        let optional = |name: &str, rows: Vec<usize>| -> Result<Vec<Array2<f32>>> {
            if file.has(&format!("{prefix}{name}.0")) { matrices(name, rows) } else { Ok(Vec::new()) }
        };
        let state = State {
            factors: matrices("factor", shape.clone())?,
            weights: file.array(&format!("{prefix}weights"), &[*rank])?.to_vec(),
            scales: file.matrix(&format!("{prefix}scales"), (shape.len(), *rank))?,
            grams: optional("gram", vec![*rank; shape.len()])?,
            previous: optional("previous", free.iter().map(|&mode| shape[mode]).collect())?,
        };
        Ok((state, serde_json::from_value(record).map_err(damaged)?))
    }
}
