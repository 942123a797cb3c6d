//! One process's backend as a part of all processes'.
//!
//! Each process passes over its own rows' entries and updates those rows. Then all get each other's
//! new rows, and the sum of their totals. So every process holds the same model, to the bit.

use ndarray::Array2;

use super::{Backend, Measure, Pass, Rule, State};
use crate::tensor::Problem;
use crate::{Group, Result};

pub(crate) struct Shared<'a> {
    own: Box<dyn Backend + 'a>,
    group: &'a (dyn Group + 'static),
    bounds: &'a [Vec<usize>],
    measures: Vec<Measure>,
}

impl<'a> Shared<'a> {
    /// The backend itself, unless the problem is a share.
    pub fn wrap(own: Box<dyn Backend + 'a>, problem: &Problem<'a>) -> Box<dyn Backend + 'a> {
        match problem.tensor.group().zip(problem.tensor.owners()) {
            Some((group, owners)) => {
                Box::new(Self { own, group: &**group, bounds: &owners.bounds, measures: Vec::new() })
            }
            None => own,
        }
    }
}

impl Backend for Shared<'_> {
    fn load(&mut self, state: &State) -> Result<()> {
        self.measures.clear();
        self.own.load(state)
    }

    fn set_rule(&mut self, rule: Rule, l1: f32, l2: f32) {
        self.own.set_rule(rule, l1, l2);
    }

    fn state(&mut self, resumable: bool) -> Result<State> {
        let mut state = self.own.state(resumable)?;
        for (previous, bounds) in state.previous.iter_mut().zip(self.bounds) {
            self.group.share_rows(previous.as_slice_mut().unwrap_or_default(), bounds);
        }
        Ok(state)
    }

    fn sparse_pass(&mut self, mode: usize, pass: Pass) -> Result<()> {
        self.own.sparse_pass(mode, pass)
    }

    fn sums(&mut self, mode: usize) -> Result<Array2<f32>> {
        let mut sums = self.own.sums(mode)?;
        self.group.share_rows(sums.as_slice_mut().unwrap_or_default(), &self.bounds[mode]);
        Ok(sums)
    }

    fn system(&mut self, mode: usize) -> Result<Array2<f32>> {
        self.own.system(mode)
    }

    fn update_rows(&mut self, mode: usize, momentum: f32, inverse: Option<&Array2<f32>>) -> Result<()> {
        self.own.update_rows(mode, momentum, inverse)?;
        self.own.edit_update(mode, &mut |rows, totals| {
            self.group.share_rows(rows, &self.bounds[mode]);
            self.group.sum(totals);
        })
    }

    fn normalize(&mut self, mode: usize) -> Result<()> {
        self.own.normalize(mode)
    }

    fn measure(&mut self, mode: usize, with_penalty: bool) -> Result<()> {
        self.own.measure(mode, with_penalty && self.group.rank() == 0)
    }

    fn measures(&mut self, count: usize) -> Result<&[Measure]> {
        let new = self.own.measures(count)?.iter().skip(self.measures.len());
        let mut parts: Vec<[f64; 2]> = new.map(|measure| [measure.loss, measure.penalty]).collect();
        self.group.sum(parts.as_flattened_mut());
        self.measures.extend(parts.into_iter().map(|[loss, penalty]| Measure { loss, penalty }));
        Ok(&self.measures[..count])
    }

    fn finish(&mut self) -> Result<()> {
        self.own.finish()
    }
}
