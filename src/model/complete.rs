//! The best fillers of an open slot, and the components that a word takes part in.

use std::borrow::Cow;

use super::{Kind, Model, Score, ScoreBy};
use crate::tensor::{Mode, Tensor, unknown_label};
use crate::{Error, Hint, Result, Setting, Term, message};

/// How [`Model::complete_with`] ranks fillers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Completion<'a> {
    /// The open slot to fill, by default the first. Any other is summed out.
    pub mode: Option<usize>,
    /// What to rank by.
    pub by: ScoreBy,
    /// Leaves out the fillers that make a tuple of this tensor.
    pub known: Option<&'a Tensor>,
}

impl Completion<'_> {
    /// How many fillers are listed by default.
    pub const TOP: usize = 10;

    /// The slot of a tuple that this fills.
    pub fn open_slot(&self, tuple: &[Option<&str>]) -> Result<usize> {
        let Some(first) = tuple.iter().position(Option::is_none) else {
            return Err(Error::options("no slot is open")
                .with_hint(message!["mark the one to fill with ", Term::OpenSlot]));
        };
        match self.mode {
            None => Ok(first),
            Some(mode) if tuple.get(mode) == Some(&None) => Ok(mode),
            Some(_) => Err(Error::options(message![Setting::Mode, " is not an open slot of the tuple"])
                .with_hint(message!["mark it with ", Term::OpenSlot])
                .with_hint(Hint::LeaveOut(Setting::Mode))),
        }
    }
}

/// The mode at a position that a caller gave.
pub(crate) fn mode_at(modes: &[Mode], mode: usize) -> Result<&Mode> {
    modes
        .get(mode)
        .ok_or_else(|| Error::out_of_range(Setting::Mode, mode, format!("less than {}", modes.len())))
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
        let open = how.open_slot(tuple)?;
        self.check_scores_by(how.by)?;
        let is_seen = how.known.map(|known| self.fillers_in(known, tuple, open)).transpose()?;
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

    fn check_scores_by(&self, by: ScoreBy) -> Result<()> {
        if by == ScoreBy::Association && !self.has_probabilities() {
            let model = "this model, since only a KL model has probabilities";
            return Err(Error::inapplicable(Setting::By.to(by), model).with_hint(Hint::LeaveOut(Setting::By)));
        }
        Ok(())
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
                if let Some(row) = self.modes[open].find(&label) {
                    is_seen[row] = true;
                }
            }
        }
        Ok(is_seen)
    }

    /// The row of a label that the model has seen. For any other, an error that suggests some.
    pub fn find(&self, mode: usize, label: &str) -> Result<usize> {
        let own = mode_at(&self.modes, mode)?;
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
        if let [only] = modes[..] {
            return Ok(vec![(only, self.find(only, label)?)]);
        }
        let (mut found, mut among) = (Vec::new(), Vec::new());
        for mode in modes {
            among.push((mode_at(&self.modes, mode)?, &self.totals[mode][..]));
            if let Some(row) = self.known_row(mode, label) {
                found.push((mode, row));
            }
        }
        if found.is_empty() { Err(unknown_label(label, &among)) } else { Ok(found) }
    }

    /// The live components by their fraction of a row, falling. In a non-negative model that is the
    /// part of the word's occurrences that each explains, and otherwise its part of the row's square.
    ///
    /// # Panics
    /// If the model has no such mode or row.
    pub fn components_of(&self, mode: usize, row: usize) -> Vec<(usize, f64)> {
        let power = match self.kind() {
            Kind::Ntf => 1,
            Kind::Parafac | Kind::Tucker | Kind::Svd => 2,
        };
        let part = |r: usize| {
            let cell = self.factors[mode][[row, self.column(mode, r)]];
            (r, (f64::from(self.weights[r]) * f64::from(cell)).powi(power))
        };
        let mut parts: Vec<(usize, f64)> =
            (0..self.live_components()).map(part).filter(|part| part.1 > 0.0).collect();
        let sum: f64 = parts.iter().map(|part| part.1).sum();
        parts.sort_by(|a, b| b.1.total_cmp(&a.1));
        parts.into_iter().map(|(component, part)| (component, part / sum)).collect()
    }
}
