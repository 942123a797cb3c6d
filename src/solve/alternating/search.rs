//! When a run tries [moves](super::moves), and which it keeps.
//!
//! A try begins and ends within one iteration, so a checkpoint never finds one under way. Its sweeps are
//! not counted as iterations.

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::moves::{Bounds, Proposer};
use super::record::{CHECK_INTERVAL, Search};
use super::run::UpdateRun;
use super::stopping::Pace;
use crate::Result;
use crate::backend::State;

/// A move must gain this fraction of the stake.
const LEAST_GAIN: f64 = 1e-4;
/// A try costs as much as some dozen iterations. After one that gains less than this, the next comes
/// later, and a run that was at rest already makes no more.
const GOOD_GAIN: f64 = 1e-3;
/// The first try waits for this iteration, unless the run comes to rest. Until then, updates gain more in the
/// time that it would take.
const FIRST_TRY: usize = 96;
/// The sweeps in which the other components adapt to a move, before it is judged.
const TRIAL_SWEEPS: usize = CHECK_INTERVAL;
/// The same for a move that changes them all.
const LONG_TRIAL_SWEEPS: usize = 24;

impl Search {
    /// A try starts the momentum again. If its move was kept, its own sweeps have built some up.
    pub fn momentum_began(self) -> usize {
        if self.kept_at == self.tried_at { self.tried_at.saturating_sub(TRIAL_SWEEPS) } else { self.tried_at }
    }
}

impl UpdateRun<'_> {
    /// Tries a move if one is due, and says whether the run has converged: it is at rest, and no move helps.
    pub(super) fn search(&mut self, pace: Pace) -> Result<bool> {
        let Some(mut search) = self.record.search else { return Ok(pace == Pace::AtRest) };
        let now = self.record.iterations;
        let is_due = match pace {
            // A run may crawl along a valley at a steady pace, and never slow down.
            Pace::Quick => now >= FIRST_TRY.max(2 * search.tried_at),
            Pace::Slow => now >= FIRST_TRY.max(search.due_at),
            Pace::AtRest => true,
        };
        if search.is_over || !is_due {
            return Ok(pace == Pace::AtRest);
        }
        let regrows = !search.has_regrown && self.is_close_fit() && !self.updates.has_given_start;
        search.has_regrown |= regrows;
        let gain = self.try_move(search.seed.rotate_left(32) ^ now as u64, regrows)?;
        let is_good = gain.is_some_and(|gain| gain > GOOD_GAIN);
        search.tried_at = now;
        search.due_at = if is_good { now } else { 2 * now };
        search.is_over = pace == Pace::AtRest && !is_good && !regrows;
        if gain.is_some() {
            search.kept_at = now;
            self.record.host_objective = None;
        }
        self.record.search = Some(search);
        Ok(pace == Pace::AtRest && gain.is_none())
    }

    /// Gives the gain of the move that was kept, as a fraction of the stake.
    fn try_move(&mut self, seed: u64, regrows: bool) -> Result<Option<f64>> {
        self.read_measures(self.record.iterations)?;
        let (state, measure) = (self.backend.state(false)?, self.record.last_measure());
        let needs_host = self.noise(measure.loss) > 0.25 * LEAST_GAIN * self.stake(measure.loss);
        let (objective, stake, fall) = if needs_host {
            let (objective, stake) = self.measure_on_host(&state, measure);
            (objective, stake, 0.0)
        } else {
            let [before, objective] =
                *self.record.objectives.last_chunk().expect("no try is due before the third check");
            (objective, self.stake(measure.loss), (before - objective).max(0.0))
        };
        // A given start keeps all components that are of any use.
        let most_cost = if self.updates.has_given_start { LEAST_GAIN * stake } else { f64::INFINITY };
        let proposer = Proposer {
            problem: &self.job.problem,
            setup: self.setup,
            clues: &self.updates.clues,
            state: &state,
            bounds: Bounds { least_gain: LEAST_GAIN * stake / self.setup.rank as f64, most_cost },
        };
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let softens = proposer.has_stuck_zeros() && !self.updates.has_given_start;
        // A slight gain by other moves must not end the search before softening has had its turn.
        let least_gain = if softens { GOOD_GAIN } else { LEAST_GAIN };
        // As many sweeps would have gained something without the move.
        let gain_of = |found: f64| Some((objective - fall - found) / stake).filter(|&gain| gain > least_gain);

        if regrows {
            let regrown = self.regrow(&proposer, random)?;
            let found = self.objective_after_sweeps(regrown, LONG_TRIAL_SWEEPS, needs_host)?;
            if let Some(gain) = gain_of(found) {
                return Ok(Some(gain));
            }
        }

        let swaps = proposer.swaps(self.backend, random)?;
        let estimates = swaps.estimates();

        // First all that promise to pay, and then only the surer ones.
        let sure = estimates.iter().take_while(|estimate| estimate.gain > estimate.cost).count();
        let mut counts = vec![estimates.len(), sure.max(1).min(estimates.len().div_ceil(2))];
        counts.dedup();
        for count in counts.into_iter().filter(|&count| count > 0) {
            let found =
                self.objective_after_sweeps(proposer.moved(&*swaps, count), TRIAL_SWEEPS, needs_host)?;
            if let Some(gain) = gain_of(found) {
                return Ok(Some(gain));
            }
        }
        if softens {
            let found = self.objective_after_sweeps(proposer.softened(), LONG_TRIAL_SWEEPS, needs_host)?;
            if let Some(gain) = gain_of(found) {
                return Ok(Some(gain));
            }
        }
        self.load(&state)?;
        Ok(None)
    }

    /// A model that is grown from the trivial one, the heaviest components first.
    ///
    /// A part of the data that outweighs the rest draws all components of a random start to it. They may then
    /// share it in such a way that no single one can be spared. Here it gets one component, before the next
    /// are chosen for what is left.
    fn regrow(&mut self, proposer: &Proposer, random: &mut Pcg64Mcg) -> Result<State> {
        const MOST_ROUNDS: usize = 24;
        const SWEEPS: usize = 2;
        /// What gains less than this fraction of a round's best waits for the next round.
        const LEAST_FRACTION: f64 = 1e-2;
        let mut state = proposer.trivial_model();
        for _ in 0..MOST_ROUNDS {
            let proposer =
                Proposer { state: &state, bounds: Bounds { least_gain: 0.0, most_cost: 0.0 }, ..*proposer };
            let swaps = proposer.swaps(self.backend, random)?;
            let estimates = swaps.estimates();
            let count =
                estimates.iter().take_while(|swap| swap.gain >= LEAST_FRACTION * estimates[0].gain).count();
            if count == 0 {
                break;
            }
            self.load(&proposer.moved(&*swaps, count))?;
            for _ in 0..SWEEPS {
                self.sweep(0.0)?;
            }
            let before = state.live_components();
            state = self.backend.state(false)?;
            // A penalty may kill every new one.
            if state.live_components() <= before {
                break;
            }
        }
        Ok(state)
    }

    fn objective_after_sweeps(&mut self, start: State, sweeps: usize, needs_host: bool) -> Result<f64> {
        self.load(&start)?;
        drop(start);
        for since in 0..sweeps {
            self.sweep(self.momentum(since))?;
        }
        let measure = self.measure_now()?;
        if !needs_host {
            return Ok(measure.loss + measure.penalty);
        }
        let state = self.backend.state(false)?;
        Ok(self.measure_on_host(&state, measure).0)
    }
}
