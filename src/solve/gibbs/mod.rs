//! The KL model as a mixture, fitted by collapsed Gibbs sampling.
//!
//! Each count belongs to one component, and is drawn again in turn given all the others. So no
//! count ever supports itself, which is how an optimizer overfits rare tuples. The model is the mean
//! over the second half of the sweeps. A chain is sequential, but an ensemble's run side by side.

mod chain;

use ndarray::Array2;
use rayon::prelude::*;

use self::chain::{Chain, Mixture};
use super::alternating::two_digits;
use super::combine::Outcome;
use super::driver::Driver;
use super::method::{Method, Profile};
use super::request::Request;
use super::run_options::Runs;
use super::{Job, Plan, Run, Worker};
use crate::backend::Setup;
use crate::io::container::{Container, Contents, damaged};
use crate::limits::free_memory;
use crate::tensor::Partition;
use crate::{Error, Hint, OptionsV1, Result, Setting};

/// The sampler does best with this many pseudo-counts for a label over all components.
/// `docs/preferences.md` has the measurements.
const PSEUDO_COUNTS: f64 = 4.0;
const LEAST_SMOOTHING: f64 = 1e-6;

pub(crate) struct Gibbs {
    smoothing: f64,
}

impl Gibbs {
    pub(super) fn take(request: &mut Request) -> Result<Self> {
        let smoothing = request.smoothing.take().unwrap_or(two_digits(PSEUDO_COUNTS / request.rank() as f64));
        if smoothing < LEAST_SMOOTHING {
            let allowed = format!("{LEAST_SMOOTHING:e} or more for the Gibbs sampler");
            return Err(Error::out_of_range(Setting::Smoothing, smoothing, allowed)
                .with_hint(Hint::LeaveOut(Setting::Smoothing)));
        }
        Ok(Self { smoothing })
    }
}

impl Method for Gibbs {
    fn profile(&self) -> Profile {
        Profile {
            name: "the Gibbs sampler".into(),
            // More sweeps did not predict better.
            iterations: 200,
            starts_from_a_model: false,
            has_restarts: false,
            has_ensembles: true,
            has_checkpoints: true,
            runs_on_every_device: false,
            runs_in_several_processes: false,
        }
    }

    fn settle(&mut self, _: usize, _: &Partition) -> Result<()> {
        Ok(())
    }

    fn record(&self, options: &mut OptionsV1) {
        options.smoothing = self.smoothing;
    }

    fn kernels(&self, _: &Plan, _: &[usize], _: f64) -> Option<Setup> {
        None
    }

    fn run(&self, job: &Job, driver: &mut Driver) -> Result<Vec<Outcome>> {
        let (problem, run_options) = (&job.problem, &job.plan.run_options);
        let per_chain =
            (12 * job.plan.rank * problem.shape().iter().sum::<usize>()) as u64 + 2 * problem.data.nonzeros();
        job.ensure_memory(per_chain, 0)?;
        let mixture = Mixture::new(job, self.smoothing)?;
        let side_by_side = rayon::current_num_threads().min((free_memory() / 2 / per_chain) as usize).max(1);
        let workers = (0..side_by_side).map(|_| ChainWorker(&mixture)).collect();
        let outcome = |state| {
            let model = mixture.model(job, state)?;
            let model = match run_options.runs {
                Runs::BestOf(_) => model.measured_on(problem),
                // Only their mean is measured.
                Runs::MeanOf(_) => model,
            };
            Ok(Outcome { objective: model.training().loss, model })
        };
        driver.drive(workers, job.plan.device.clone())?.into_par_iter().map(outcome).collect()
    }
}

/// The fields of a [`Chain`]. One that has ended has only the first two.
#[derive(Default)]
struct ChainState {
    kept: Vec<Array2<f32>>,
    history: Vec<f64>,
    components: Vec<u16>,
    counts: Vec<Array2<f32>>,
    sizes: Vec<f64>,
}

struct ChainWorker<'a>(&'a Mixture<'a>);

impl Worker for ChainWorker<'_> {
    type State = ChainState;

    fn start(&mut self, seed: u64) -> Result<Box<dyn Run<ChainState> + '_>> {
        Ok(Box::new(Chain::new(self.0, seed)?))
    }

    fn resume(&mut self, seed: u64, state: ChainState) -> Result<Box<dyn Run<ChainState> + '_>> {
        let mut chain = Chain::new(self.0, seed)?;
        chain.restore(state);
        Ok(Box::new(chain))
    }

    fn has_ended(state: &ChainState) -> bool {
        state.counts.is_empty()
    }

    fn write<'s>(
        state: &'s ChainState,
        prefix: &str,
        contents: &mut Contents<'s>,
    ) -> Result<serde_json::Value> {
        contents.add_matrices(&format!("{prefix}kept"), &state.kept);
        contents.add(format!("{prefix}history"), &state.history);
        if !Self::has_ended(state) {
            contents.add(format!("{prefix}components"), &state.components);
            contents.add_matrices(&format!("{prefix}counts"), &state.counts);
            contents.add(format!("{prefix}sizes"), &state.sizes);
        }
        Ok(serde_json::Value::Null)
    }

    fn read(&self, file: &Container, prefix: &str, _: serde_json::Value) -> Result<ChainState> {
        let (Mixture { problem, rank, .. }, name) = (self.0, |name| format!("{prefix}{name}"));
        let by_mode =
            |name: String| file.matrices(&name, problem.shape().into_iter().map(|rows| (rows, *rank)));
        let history = file.array(&name("history"), &[file.len(&name("history"))?])?.to_vec();
        let mut state = ChainState { kept: by_mode(name("kept"))?, history, ..ChainState::default() };
        if file.has(&name("components")) {
            state.components = file.array(&name("components"), &[self.0.pieces()])?.to_vec();
            state.counts = by_mode(name("counts"))?;
            state.sizes = file.array(&name("sizes"), &[*rank])?.to_vec();
        }
        if state.components.iter().any(|&component| usize::from(component) >= *rank) {
            return Err(damaged("a count belongs to no component"));
        }
        Ok(state)
    }
}
