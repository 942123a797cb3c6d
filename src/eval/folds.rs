//! The folds of pseudo-disambiguation: what a method may train on, and the trials that test it.

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use crate::tensor::Tensor;
use crate::{Error, Partition, Result, Setting, message};

/// A triple that finds no rivals in this many draws is left out.
const MOST_DRAWS: usize = 200;

/// How the rival subject and object of a trial are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rivals {
    /// Each label alike. Word frequency alone wins most such trials.
    Uniform,
    /// By their frequency in the whole tensor, so that frequency alone is no help.
    ByFrequency,
}

/// The distinct triples of a tensor, dealt at random into parts of equal size.
#[derive(Debug)]
pub struct Folds<'a> {
    tensor: &'a Tensor,
    part_of: Vec<u32>,
    count: usize,
    seed: u64,
}

/// One part held out.
#[derive(Debug)]
pub struct Fold {
    /// The other parts, with the whole tensor's modes.
    pub training: Tensor,
    /// The triples that are held out.
    pub held_out: usize,
    /// For each kind of rivals.
    trials: [Vec<[[usize; 3]; 4]>; 2],
}

impl<'a> Folds<'a> {
    /// The first mode is taken as the verb, and the other two get rivals.
    pub fn new(tensor: &'a Tensor, folds: usize, seed: u64) -> Result<Self> {
        if tensor.order() != 3 {
            return Err(Error::data(format!(
                "pseudo-disambiguation needs triples, but the tensor has {} modes",
                tensor.order()
            ))
            .with_hint(message!["name three columns with ", Setting::Modes, ", the verb first"]));
        }
        if !(2..=tensor.nonzeros()).contains(&folds) {
            let allowed = format!("2 or more, and no more than the {} triples", tensor.nonzeros());
            return Err(Error::out_of_range(Setting::Folds, folds, allowed));
        }
        if let Some((value, place)) = Partition::from(tensor).negative_value() {
            return Err(Error::data(format!("the value is {value}, but pseudo-disambiguation needs counts"))
                .at(place));
        }
        let mut part_of: Vec<u32> = (0..folds as u32).cycle().take(tensor.nonzeros()).collect();
        part_of.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
        Ok(Self { tensor, part_of, count: folds, seed })
    }

    /// Each part held out in turn.
    pub fn iter(&self) -> impl Iterator<Item = Result<Fold>> {
        (0..self.count as u32).map(|part| {
            let training =
                self.tensor.mapped(|entry, value| if self.part_of[entry] == part { 0.0 } else { value })?;
            let held: Vec<usize> =
                (0..self.part_of.len()).filter(|&entry| self.part_of[entry] == part).collect();
            let trials = [Rivals::Uniform, Rivals::ByFrequency].map(|rivals| self.trials(&held, rivals));
            if trials.iter().any(Vec::is_empty) {
                return Err(Error::data("no held-out triple has rivals that never occur with its verb"));
            }
            Ok(Fold {
                training: training.ok_or_else(|| Error::data("there is nothing to train on"))?,
                held_out: held.len(),
                trials,
            })
        })
    }

    fn trials(&self, held: &[usize], rivals: Rivals) -> Vec<[[usize; 3]; 4]> {
        let tensor = self.tensor;
        let cumulative = [1, 2].map(|mode| {
            let (mut sums, mut sum) = (Vec::new(), 0.0);
            for &total in &tensor.summary().marginals[mode].totals {
                sum += match rivals {
                    Rivals::Uniform => f64::from(total > 0.0),
                    Rivals::ByFrequency => total,
                };
                sums.push(sum);
            }
            sums
        });
        let trial = |&entry: &usize| {
            let stream =
                Pcg64Mcg::seed_from_u64(self.seed).random::<u64>() ^ (2 * entry + rivals as usize) as u64;
            let (mut random, [verb, subject, object]) =
                (Pcg64Mcg::seed_from_u64(stream), [0, 1, 2].map(|mode| tensor.indices(mode)[entry] as usize));
            let mut draw = |sums: &Vec<f64>| {
                let target = random.random::<f64>() * sums[sums.len() - 1];
                sums.partition_point(|&sum| sum <= target).min(sums.len() - 1)
            };
            let candidates = (0..MOST_DRAWS).map(|_| cumulative.each_ref().map(&mut draw));
            let mut trials = candidates
                .map(|[s, o]| [[verb, subject, object], [verb, s, object], [verb, subject, o], [verb, s, o]]);
            trials.find(|trial| trial[1..].iter().all(|rival| tensor.get(rival) == 0.0))
        };
        held.par_iter().filter_map(trial).collect()
    }
}

impl Fold {
    /// Each trial: the rows of a held-out triple, and of the same with a rival subject, object, and both.
    pub fn trials(&self, rivals: Rivals) -> &[[[usize; 3]; 4]] {
        &self.trials[rivals as usize]
    }

    /// The percentage of trials in which the held-out triple scores above all three rivals. A tie
    /// is wrong, and a score that is not a number is the lowest.
    pub fn accuracy(&self, rivals: Rivals, score: impl Fn([usize; 3]) -> f64 + Sync) -> f64 {
        let is_won = |trial: &&[[usize; 3]; 4]| {
            let [own, rivals @ ..] = trial.map(|triple| score(triple).max(f64::NEG_INFINITY));
            rivals.iter().all(|&rival| own > rival)
        };
        100.0 * self.trials(rivals).par_iter().filter(is_won).count() as f64
            / self.trials(rivals).len() as f64
    }
}
