//! New tensors from old: other modes, or other rows in them.

use rayon::prelude::*;

use super::{Batches, Builder, Mode, Tensor, indexed_modes, position_of};
use crate::limits::{MAX_ORDER, ensure_order};
use crate::pages::Space;
use crate::{Error, Result};

/// Adds a part to a label such as `a+b`. Escaping keeps (a+b, c) and (a, b+c) apart.
pub(crate) fn push_part(joined: &mut String, part: &str, is_first: bool) {
    joined.push_str(if is_first { "" } else { "+" });
    if part.bytes().any(|byte| matches!(byte, b'+' | b'\\')) {
        joined.push_str(&part.replace('\\', "\\\\").replace('+', "\\+"));
    } else {
        joined.push_str(part);
    }
}

impl Tensor {
    /// The position of a mode given by its name, in any letter case, or by its number from 1.
    pub fn find_mode(&self, name: &str) -> Result<usize> {
        position_of(name, self.modes.iter().map(Mode::name), "mode")
    }

    /// Selects, reorders and unfolds modes. Each group becomes one mode, and modes in no group
    /// are summed out.
    ///
    /// A group of labelled modes has a row for each combination that occurs, labelled `a+b`. A
    /// group of indexed modes has a row for every combination, its first mode varying fastest.
    ///
    /// ```
    /// let rows = [(["eat", "dog", "bone"], 2.0), (["eat", "cat", "fish"], 1.0)];
    /// let triples = polyad::Tensor::from_labels(&["verb", "subject", "object"], rows)?;
    /// let matrix = triples.regroup(&[vec![0], vec![1, 2]])?;
    /// assert_eq!(matrix.modes()[1].label(0), "cat+fish");
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn regroup(&self, groups: &[Vec<usize>]) -> Result<Self> {
        ensure_order(groups.len())?;
        let mut named = groups.concat();
        named.sort_unstable();
        if groups.iter().any(Vec::is_empty)
            || !named.is_sorted_by(|a, b| a < b)
            || named.last() >= Some(&self.order())
        {
            return Err(Error::options("each mode may be named once, and each group needs one"));
        }
        let name = |group: &Vec<usize>| {
            group.iter().map(|&mode| self.modes[mode].name()).collect::<Vec<_>>().join("+")
        };
        let names: Vec<String> = groups.iter().map(name).collect();
        if named.iter().any(|&mode| self.modes[mode].labels.is_some()) {
            return self.regroup_labels(groups, names);
        }
        let len = |group: &Vec<usize>| {
            group.iter().fold(1usize, |len, &mode| len.saturating_mul(self.modes[mode].len))
        };
        let mut modes = indexed_modes(&groups.iter().map(len).collect::<Vec<_>>())?;
        for (mode, name) in modes.iter_mut().zip(names) {
            mode.name = name;
        }
        self.rebuilt(modes, |entry, to| {
            let linear =
                |index, &mode: &usize| index * self.modes[mode].len as u32 + self.indices[mode][entry];
            Some(groups[to].iter().rev().fold(0, linear))
        })
    }

    fn regroup_labels(&self, groups: &[Vec<usize>], names: Vec<String>) -> Result<Self> {
        let task = |entries: std::ops::Range<usize>| {
            let (mut builder, mut labels) =
                (Builder::new(groups.len(), Space::Memory), vec![String::new(); groups.len()]);
            for entry in entries {
                for (joined, group) in labels.iter_mut().zip(groups) {
                    joined.clear();
                    for (at, &mode) in group.iter().enumerate() {
                        let label = self.modes[mode].label(self.indices[mode][entry] as usize);
                        match group.len() {
                            1 => joined.push_str(&label),
                            _ => push_part(joined, &label, at == 0),
                        }
                    }
                }
                builder.push(labels.iter().map(String::as_str), self.values[entry])?;
            }
            Ok(builder)
        };
        Builder::finish(self.ranges_by_thread().into_par_iter().map(task).collect::<Result<_>>()?, names)
    }

    /// The entries again, at `row(entry, new mode)` in new modes. An entry with no row is left out.
    pub(crate) fn rebuilt(
        &self,
        modes: Vec<Mode>,
        row: impl Fn(usize, usize) -> Option<u32> + Sync,
    ) -> Result<Self> {
        let batches = self.moved_entries(modes.len(), row)?;
        Ok(Self { first_negative: self.first_negative.clone(), ..Self::assemble(modes, batches)? })
    }

    /// The entries of [`Tensor::rebuilt`], before they are sorted and summed.
    pub(super) fn moved_entries(
        &self,
        order: usize,
        row: impl Fn(usize, usize) -> Option<u32> + Sync,
    ) -> Result<Vec<Batches>> {
        let task = |entries: std::ops::Range<usize>| {
            let (mut batches, mut index) = (Batches::new(order, Space::Memory), [0; MAX_ORDER]);
            'entries: for entry in entries {
                for (mode, index) in index[..order].iter_mut().enumerate() {
                    let Some(row) = row(entry, mode) else { continue 'entries };
                    *index = row;
                }
                batches.push(&index[..order], self.values[entry])?;
            }
            Ok(batches)
        };
        self.ranges_by_thread().into_par_iter().map(task).collect()
    }

    fn ranges_by_thread(&self) -> Vec<std::ops::Range<usize>> {
        let (len, threads) = (self.nonzeros(), rayon::current_num_threads());
        (0..threads).map(|thread| len * thread / threads..len * (thread + 1) / threads).collect()
    }
}
