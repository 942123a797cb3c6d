//! The one loop of every method: its runs, their progress, their end, interruption and checkpoints.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Instant;

use rayon::prelude::*;

use super::checkpoint::Checkpointer;
use super::run_options::RunOptions;
use crate::group::Processes;
use crate::io::container::{Container, Contents};
use crate::{Cause, Device, Error, ErrorKind, MappedFile, Result, Stop};

/// Where a fit stands, after each iteration.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The run, counted from 0. Of runs that go side by side, the first.
    pub run: usize,
    /// The number of runs.
    pub runs: usize,
    /// The iterations that it has done.
    pub iteration: usize,
    /// The most that it will do.
    pub limit: usize,
    /// Its latest known loss, which may be a few iterations old.
    pub loss: Option<f64>,
}

/// Does one run at a time. It holds what runs can reuse, such as a backend with the tensor laid out.
///
/// Only a method with checkpoints needs the functions that have a body here, and [`Run::pause`].
pub(crate) trait Worker: Send {
    /// A run as the host holds it: all that it needs to go on or, once it has ended, to become a model.
    type State: Send;

    fn start(&mut self, seed: u64) -> Result<Box<dyn Run<Self::State> + '_>>;

    /// Goes on with the run that began from this seed.
    fn resume(&mut self, _seed: u64, _: Self::State) -> Result<Box<dyn Run<Self::State> + '_>> {
        Err(no_checkpoints())
    }

    fn has_ended(_: &Self::State) -> bool {
        true
    }

    /// Adds a state's arrays to a checkpoint, with `prefix` before their names, and gives the rest.
    fn write<'s>(_: &'s Self::State, _prefix: &str, _: &mut Contents<'s>) -> Result<serde_json::Value> {
        Err(no_checkpoints())
    }

    fn read(&self, _: &Container, _prefix: &str, _record: serde_json::Value) -> Result<Self::State> {
        Err(no_checkpoints())
    }
}

/// One run from one start.
pub(crate) trait Run<State>: Send {
    /// The iterations so far.
    fn iterations(&self) -> usize;

    /// The latest known loss, in the data's units.
    fn loss(&self) -> Option<f64>;

    /// Does one iteration, and says whether the run has converged by [`RunOptions::has_converged`].
    fn step(&mut self) -> Result<bool>;

    /// The state from which the run could go on, to the same bits as if it had not been asked.
    fn pause(&mut self) -> Result<State> {
        Err(no_checkpoints())
    }

    fn finish(self: Box<Self>, stop: Stop) -> Result<State>;
}

fn no_checkpoints() -> Error {
    Error::options("this method saves no checkpoints")
}

/// Does the next iteration if one is left, and says why the run ends if it does.
fn advance<State>(run: &mut dyn Run<State>, limit: usize) -> Result<Option<Stop>> {
    if run.iterations() < limit && run.step()? {
        return Ok(Some(Stop::Converged));
    }
    Ok((run.iterations() >= limit).then_some(Stop::IterationLimit))
}

/// For a run that nobody watches.
pub(crate) fn run_to_end<State>(
    mut run: Box<dyn Run<State> + '_>,
    run_options: &RunOptions,
) -> Result<State> {
    loop {
        if let Some(stop) = advance(&mut *run, run_options.iterations)? {
            return run.finish(stop);
        }
    }
}

pub(crate) type Watch<'a> = &'a mut (dyn FnMut(Progress) -> ControlFlow<()> + Send);

pub(crate) struct Driver<'a> {
    run_options: RunOptions,
    processes: Processes,
    pub(super) checkpointer: Option<Checkpointer<'a>>,
    /// The file in which the entries lie, which must stay as it is.
    input: Option<MappedFile>,
    watch: Watch<'a>,
    /// The device of the workers, and when they were ready.
    pub started: Option<(Device, Instant)>,
}

/// A run that is under way, with its number.
type Active<'w, State> = (usize, Box<dyn Run<State> + 'w>);

impl<'a> Driver<'a> {
    pub(super) fn new(
        run_options: RunOptions,
        processes: Processes,
        checkpointer: Option<Checkpointer<'a>>,
        input: Option<MappedFile>,
        watch: Watch<'a>,
    ) -> Self {
        Self { run_options, processes, checkpointer, input, watch, started: None }
    }

    /// Does all runs, as many side by side as there are workers, and gives their last states in order.
    pub fn drive<W: Worker>(&mut self, mut workers: Vec<W>, device: Device) -> Result<Vec<W::State>> {
        self.started = Some((device, Instant::now()));
        // The runs that are not under way: those that have ended, and those that a checkpoint has paused.
        let mut states = match &mut self.checkpointer {
            Some(checkpointer) => checkpointer.resume(&workers[0])?,
            None => BTreeMap::new(),
        };
        let is_pending = |number: &usize| !states.get(number).is_some_and(W::has_ended);
        let pending: Vec<usize> = (0..self.run_options.run_count()).filter(is_pending).collect();
        for numbers in pending.chunks(workers.len()) {
            let mut active = Vec::new();
            for (&number, worker) in numbers.iter().zip(&mut workers) {
                let seed = self.run_options.seed_of(number);
                let run = match states.remove(&number) {
                    Some(paused) => worker.resume(seed, paused)?,
                    None => worker.start(seed)?,
                };
                active.push((number, run));
            }
            while !active.is_empty() {
                self.iterate::<W>(&mut active, &mut states)?;
            }
        }
        Ok(states.into_values().collect())
    }

    /// Does one iteration of each active run, and moves those that end to `states`.
    fn iterate<W: Worker>(
        &mut self,
        active: &mut Vec<Active<W::State>>,
        states: &mut BTreeMap<usize, W::State>,
    ) -> Result<()> {
        let (limit, runs) = (self.run_options.iterations, self.run_options.run_count());
        let stops: Result<Vec<Option<Stop>>> =
            active.par_iter_mut().map(|(_, run)| advance(&mut **run, limit)).collect();
        // A changed input is the cause of any other failure, and must not reach a checkpoint.
        self.input.iter().try_for_each(MappedFile::check)?;
        let stops = stops?;
        let (number, first) = &active[0];
        let progress =
            Progress { run: *number, runs, iteration: first.iterations(), limit, loss: first.loss() };
        for ((number, run), stop) in std::mem::take(active).into_iter().zip(stops) {
            match stop {
                Some(stop) => drop(states.insert(number, run.finish(stop)?)),
                None => active.push((number, run)),
            }
        }

        let is_interrupted = self.processes.any((self.watch)(progress).is_break());
        // The models are about to be made once all runs have ended, so saving them would only cost time.
        let has_more = !active.is_empty() || states.len() < runs;
        if let Some(checkpointer) = &mut self.checkpointer
            && (is_interrupted || has_more && checkpointer.is_due())
        {
            let mut paused = BTreeMap::new();
            for (number, run) in active.iter_mut() {
                paused.insert(*number, run.pause()?);
            }
            let all: BTreeMap<_, _> = states.iter().chain(&paused).collect();
            checkpointer.save::<W>(all.into_values())?;
        }
        if is_interrupted {
            let own = self.checkpointer.as_ref().and_then(|checkpointer| checkpointer.own.as_ref());
            return Err(Error::new(
                ErrorKind::Interrupted,
                Cause::Interrupted {
                    iterations: progress.iteration,
                    checkpoint: own.map(|own| own.path().to_owned()),
                },
            ));
        }
        Ok(())
    }
}
