//! The best fillers of an open slot, and the components that a word takes part in.

use std::borrow::Cow;

use super::{Model, Score, ScoreBy};
use crate::tensor::{Tensor, unknown_label};
use crate::{Error, Result};

/// How [`Model::complete_with`] ranks fillers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Completion<'a> {
    /// The open slot to fill, by default the first. Any other is summed out.
    pub mode: Option<usize>,
    /// What to rank by.
    pub by: ScoreBy,
    /// Leaves out the fillers that make a tuple of this tensor.
    pub seen: Option<&'a Tensor>,
}

impl Model {
    /// The fillers of the slot that is `None`, best first, each with the tuple's value.
    ///
    /// ```
    /// let rows = [(["eat", "dog", "bone"], 3.0), (["read", "child", "book"], 1.0)];
    /// let counts = polyad::Tensor::from_labels(&["verb", "subject", "object"], rows)?;
    /// let model = polyad::Fit::ntf(2).run(&counts)?;
    /// assert_eq!(model.complete(&[Some("read"), Some("child"), None])?.next().unwrap().0, "book");
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn complete(
        &self,
        tuple: &[Option<&str>],
    ) -> Result<impl Iterator<Item = (Cow<'_, str>, f64)> + use<'_>> {
        Ok(self.complete_with(tuple, Completion::default())?.map(|(label, score)| (label, score.value)))
    }

    /// As [`Model::complete`], with a choice of slot and order, and with whole scores.
    pub fn complete_with(
        &self,
        tuple: &[Option<&str>],
        how: Completion,
    ) -> Result<impl Iterator<Item = (Cow<'_, str>, Score)> + use<'_>> {
        let mut slots = self.slots(tuple)?;
        let open = how
            .mode
            .or(slots.iter().position(Option::is_none))
            .filter(|&open| slots.get(open) == Some(&None));
        let open =
            open.ok_or_else(|| Error::options("no slot is open").with_hint("mark the one to fill with _"))?;
        self.check_scores_by(how.by)?;
        let is_seen = how.seen.map(|seen| self.fillers_in(seen, tuple, open)).transpose()?;
        let loadings = self.loadings(&slots, open);
        let is_wanted =
            |&row: &usize| self.knows(open, row) && is_seen.as_ref().is_none_or(|is_seen| !is_seen[row]);
        let score = |row: usize| {
            slots[open] = Some(row);
            let value = self
                .row(open, row)
                .iter()
                .zip(&loadings)
                .map(|(&cell, loading)| f64::from(cell) * loading)
                .sum();
            (row, self.score_of(&slots, value))
        };
        let mut fillers: Vec<(usize, Score)> =
            (0..self.modes[open].len()).filter(is_wanted).map(score).collect();
        fillers.sort_by(|a, b| b.1.by(how.by).total_cmp(&a.1.by(how.by)));
        Ok(fillers.into_iter().map(move |(row, score)| (self.modes[open].label(row), score)))
    }

    pub(crate) fn check_scores_by(&self, by: ScoreBy) -> Result<()> {
        match by == ScoreBy::Association && self.training.options.loss != super::Loss::Kl {
            true => Err(Error::options("only a KL model has probabilities, and so an association")
                .with_hint("leave out --by")),
            false => Ok(()),
        }
    }

    /// Marks the rows of the mode `open` that make, with the tuple's labels, an entry of a tensor.
    fn fillers_in(&self, tensor: &Tensor, tuple: &[Option<&str>], open: usize) -> Result<Vec<bool>> {
        let (positions, mut is_seen) =
            (self.positions_in(tensor.modes())?, vec![false; self.modes[open].len()]);
        let given = |(label, &mode): (&Option<&str>, &usize)| {
            Some((tensor.indices(mode), tensor.modes()[mode].find((*label)?)))
        };
        let given: Vec<(&[u32], Option<usize>)> = tuple.iter().zip(&positions).filter_map(given).collect();
        for (entry, &row) in tensor.indices(positions[open]).iter().enumerate() {
            if given.iter().all(|(rows, wanted)| Some(rows[entry] as usize) == *wanted) {
                let label = tensor.modes()[positions[open]].label(row as usize);
                self.modes[open].find(&label).into_iter().for_each(|row| is_seen[row] = true);
            }
        }
        Ok(is_seen)
    }

    /// The row of a label that the model has seen. For any other, an error that suggests some.
    pub fn find(&self, mode: usize, label: &str) -> Result<usize> {
        let own = self
            .modes
            .get(mode)
            .ok_or_else(|| Error::options(format!("the model has no mode {}", mode + 1)))?;
        self.known_row(mode, label).ok_or_else(|| {
            let error = unknown_label(label, &[(own, &self.totals[mode])]);
            match self.modes.iter().find(|other| {
                *other != own && other.labels().is_some_and(|labels| labels.find(label).is_some())
            }) {
                Some(other) if error.help().is_none() => {
                    error.with_hint(format!("it is known as {}", other.name()))
                }
                _ => error,
            }
        })
    }

    /// Each of these modes that has a label, with its row. With no modes, it looks in all.
    pub fn find_among(&self, modes: &[usize], label: &str) -> Result<Vec<(usize, usize)>> {
        let modes = if modes.is_empty() { (0..self.order()).collect() } else { modes.to_vec() };
        let found: Vec<Result<(usize, usize)>> =
            modes.iter().map(|&mode| Ok((mode, self.find(mode, label)?))).collect();
        if modes.len() == 1 || found.iter().any(Result::is_ok) {
            return found.into_iter().filter(|found| found.is_ok() || modes.len() == 1).collect();
        }
        let among: Vec<_> =
            modes.iter().filter_map(|&mode| Some((self.modes.get(mode)?, &self.totals[mode][..]))).collect();
        Err(unknown_label(label, &among))
    }

    /// The live components by their share in a row, falling. In a non-negative model that is the
    /// part of the word's occurrences that each explains, and otherwise its part of the row's square.
    ///
    /// # Panics
    /// If the model has no such mode or row.
    pub fn components_of(&self, mode: usize, row: usize) -> Vec<(usize, f64)> {
        let power = if self.kind() == super::Kind::Ntf { 1 } else { 2 };
        let part = |r: usize| {
            (
                r,
                (f64::from(self.weights[r]) * f64::from(self.factors[mode][[row, self.column(mode, r)]]))
                    .powi(power),
            )
        };
        let mut parts: Vec<(usize, f64)> =
            (0..self.live_components()).map(part).filter(|part| part.1 > 0.0).collect();
        let sum: f64 = parts.iter().map(|part| part.1).sum();
        parts.sort_by(|a, b| b.1.total_cmp(&a.1));
        parts.into_iter().map(|(component, part)| (component, part / sum)).collect()
    }
}
