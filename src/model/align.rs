//! Brings a tensor into a model's terms: its order of modes, and for some modes its rows.

use super::Model;
use crate::tensor::{Entry, Mode, Partition, Tensor, places_among};
use crate::{Error, Hint, Result, Setting};

fn reorder_the_columns() -> Hint {
    Hint::pass(Setting::Modes).when("if the columns are in another order than the model's")
}

pub(crate) struct Aligned {
    pub data: Partition,
    /// The entries that were left out for a label that the model lacks.
    pub skipped: usize,
    /// One such label, with the name of its mode.
    unknown: Option<(String, String)>,
}

impl Aligned {
    /// The tensor, if nothing was left out.
    pub fn complete(self) -> Result<Partition> {
        match self.unknown {
            None => Ok(self.data),
            Some((mode, label)) => {
                let cause = format!(
                    "the fixed mode {mode} of the model has no label {label:?}; {} entries have such a label",
                    self.skipped
                );
                Err(Error::data(cause).with_hint("leave that mode free, or take those entries out"))
            }
        }
    }
}

impl Model {
    /// For each of this model's modes, the position of the same one among `modes`.
    pub(crate) fn positions_in(&self, modes: &[Mode]) -> Result<Vec<usize>> {
        if modes.len() != self.order() {
            return Err(Error::data(format!(
                "the model has {} modes, but the other has {}",
                self.order(),
                modes.len()
            )));
        }
        let [ours, theirs] =
            [&self.modes[..], modes].map(|modes| modes.iter().map(Mode::name).collect::<Vec<_>>());
        Ok(places_among(&ours, &theirs))
    }

    /// The mode in which the most entries of `tensor` have a label that the model lacks, or the
    /// first if there are none: the likely one to [fold in](Model::transform).
    pub fn newest_mode(&self, tensor: &Tensor) -> Result<usize> {
        let positions = self.positions_in(tensor.modes())?;
        let new_entries = |&mode: &usize| -> u64 {
            let (theirs, entries) =
                (&tensor.modes()[positions[mode]], &tensor.summary().marginals[positions[mode]].entries);
            (0..theirs.len())
                .filter(|&row| entries[row] > 0 && self.modes[mode].find(&theirs.label(row)).is_none())
                .map(|row| entries[row])
                .sum()
        };
        Ok((0..self.order()).rev().max_by_key(new_entries).unwrap_or(0))
    }

    /// Whether each row of a mode had training data. A sparse model may have only zeros for one that did.
    pub(crate) fn trained_rows(&self, mode: usize) -> Vec<bool> {
        let rows = self.factors[mode].rows().into_iter().zip(&self.totals[mode]);
        rows.map(|(row, &total)| total != 0.0 || row.iter().any(|&cell| cell != 0.0)).collect()
    }

    /// The modes in `fixed` take the model's labels. The others keep the tensor's.
    pub(crate) fn align(&self, tensor: impl Into<Partition>, fixed: &[usize]) -> Result<Aligned> {
        let tensor: Partition = tensor.into();
        let positions = self.positions_in(tensor.modes())?;
        let theirs = |mode: usize| &tensor.modes()[positions[mode]];
        let shares_a_label = |mode: usize| {
            (0..theirs(mode).len()).any(|row| self.modes[mode].find(&theirs(mode).label(row)).is_some())
        };
        if !(0..self.order()).any(shares_a_label) {
            return Err(Error::data("the model and the input share no label in any mode")
                .with_hint(reorder_the_columns()));
        }
        let mode = |mode| if fixed.contains(&mode) { &self.modes[mode] } else { theirs(mode) }.clone();
        let modes: Vec<Mode> = (0..self.order()).map(mode).collect();
        if modes == tensor.modes() && positions.is_sorted() {
            return Ok(Aligned { data: tensor, skipped: 0, unknown: None });
        }

        // A row that had no training data is as unknown as one that is missing.
        let is_trained: Vec<Vec<bool>> = (0..self.order()).map(|mode| self.trained_rows(mode)).collect();
        let known = |mode: usize, row: usize| !fixed.contains(&mode) || is_trained[mode][row];
        let rows_of = |mode: usize| -> Vec<Option<u32>> {
            let find = |row| {
                if modes[mode] == *theirs(mode) {
                    Some(row)
                } else {
                    modes[mode].find(&theirs(mode).label(row))
                }
            };
            (0..theirs(mode).len())
                .map(|row| find(row).filter(|&row| known(mode, row)).map(|row| row as u32))
                .collect()
        };
        let rows: Vec<Vec<Option<u32>>> = (0..self.order()).map(rows_of).collect();
        let new_row = |entry: Entry, mode: usize| rows[mode][entry.row(positions[mode])];
        let lacking_mode = |entry: Entry| (0..self.order()).find(|&mode| new_row(entry, mode).is_none());
        let skipped = tensor.count(|entry| lacking_mode(entry).is_some());
        let unknown = tensor.example(|entry| {
            let mode = lacking_mode(entry)?;
            Some((modes[mode].name().to_owned(), theirs(mode).label(entry.row(positions[mode])).into_owned()))
        });
        if skipped == tensor.nonzeros()
            && let Some((mode, label)) = &unknown
        {
            let cause = format!("every entry has a label that the model lacks, such as {label:?} in {mode}");
            return Err(Error::data(cause).with_hint(reorder_the_columns()));
        }
        Ok(Aligned { data: tensor.rebuilt(modes, new_row)?, skipped: skipped as usize, unknown })
    }
}
