//! What a run of alternating updates remembers.

use serde::{Deserialize, Serialize};

use crate::Stop;
use crate::backend::Measure;

/// A run checks its objective once in this many iterations. The host reads the loss one check behind,
/// so that a GPU never waits for it, and timing never changes a result.
pub(crate) const CHECK_INTERVAL: usize = 4;

/// What has happened in a run so far. With the backend's state, it decides all that follows.
/// Checkpoints store it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub iterations: usize,
    /// [`Measure::loss`] after each iteration that has been read back.
    pub losses: Vec<f64>,
    /// The same plus the penalties, after every [`CHECK_INTERVAL`] iterations.
    pub(super) objectives: Vec<f64>,
    /// The iterations at which the objective was seen to have risen, so that momentum began again.
    #[serde(rename = "setbacks")]
    pub(super) momentum_restarts: Vec<usize>,
    /// The latest objective that the host measured, with its iteration.
    #[serde(default)]
    pub(super) host_objective: Option<(usize, f64)>,
    /// `None` for a run that makes no moves.
    #[serde(default)]
    pub(super) search: Option<Search>,
    pub end: Option<End>,
}

/// Where a run's search for moves stands.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Search {
    pub seed: u64,
    /// The iteration after which the last move was tried, and that after which the last was kept.
    pub tried_at: usize,
    pub kept_at: usize,
    /// The next try waits for this iteration, unless the run comes to rest first.
    pub due_at: usize,
    /// Whether it has tried a model that was grown anew, which it does only once.
    pub has_regrown: bool,
    pub is_over: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct End {
    pub stop: Stop,
    pub loss: f64,
    pub objective: f64,
}

impl Record {
    pub(super) fn add(&mut self, Measure { loss, penalty }: Measure) {
        self.losses.push(loss);
        if self.losses.len().is_multiple_of(CHECK_INTERVAL) {
            self.objectives.push(loss + penalty);
        }
    }

    /// The iteration since which momentum has been building up.
    pub(super) fn momentum_began(&self) -> usize {
        let loaded = self.search.map_or(0, Search::momentum_began);
        self.momentum_restarts.last().map_or(loaded, |&restart| restart.max(loaded))
    }

    /// The latest measure, which must be that of a check.
    pub(super) fn last_measure(&self) -> Measure {
        let (loss, objective) =
            (self.losses[self.losses.len() - 1], self.objectives[self.objectives.len() - 1]);
        Measure { loss, penalty: objective - loss }
    }
}
