//! Turns counts into weights that say how telling each one is.

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::summary::x_ln_x;
use super::{Entry, Partition, Tensor};
use crate::{Choice, Error, Hint, Result, Setting};

/// What a count f becomes.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumMessage,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Weighting {
    /// f
    #[default]
    None,
    /// 1
    Binary,
    /// 1 + ln f
    Log,
    /// f·(1 − H / ln n), with H the entropy of the first mode's label over its n possible contexts
    Entropy,
    /// entropy of the log values
    LogEntropy,
    /// Pointwise mutual information where it is positive, and else 0
    #[strum(to_string = "pmi", serialize = "ppmi")]
    Pmi,
    /// pmi of the log values
    LogPmi,
}

impl Choice for Weighting {}

/// What is this close to 0 after a subtraction is rounding error, not a weight.
const ROUNDING: f64 = 1e-12;

impl Weighting {
    fn local(self, count: f64) -> f64 {
        match self {
            Self::Binary => 1.0,
            Self::Log | Self::LogEntropy | Self::LogPmi if count != 1.0 => 1.0 + count.ln(),
            _ => count,
        }
    }

    fn check(self, tensor: &Partition) -> Result<()> {
        let least = match self {
            Self::None | Self::Binary => return Ok(()),
            Self::Entropy | Self::Pmi => 0.0,
            Self::Log | Self::LogEntropy | Self::LogPmi => 1.0,
        };
        let (value, place) = tensor.negative_value().unwrap_or((tensor.summary().smallest, None));
        if value < least {
            let cause =
                format!("there is a value of {value}, but this weighting needs counts of {least} or more");
            return Err(Error::data(cause)
                .at(place)
                .with_hint(Hint::LeaveOut(Setting::Weight).when("if the values are weighted already")));
        }
        Ok(())
    }
}

/// A weighting, with what it took from the tensor that it was first applied to. A model keeps it,
/// so that new rows are weighted as the training rows were.
#[derive(Clone, Debug, Default)]
pub(crate) struct Weigher {
    pub weighting: Weighting,
    /// Under PMI each mode's marginals, and under entropy the first mode's 1 − H / ln n. Else none.
    pub rows: Vec<Vec<f64>>,
    /// Under PMI the total, and under entropy ln n.
    pub size: f64,
}

impl Weigher {
    pub fn new(weighting: Weighting, tensor: &Partition) -> Result<Self> {
        weighting.check(tensor)?;
        let contexts = tensor.modes()[1..].iter().map(|mode| (mode.len as f64).ln()).sum();
        let mut weigher = Self { weighting, rows: Vec::new(), size: contexts };
        weigher.rows =
            tensor.by_mode(Self::modes(weighting, tensor.order()), |mode| weigher.of_rows(tensor, mode));
        if weigher.rows.len() > 1 {
            weigher.size = weigher.rows[0].iter().sum();
        }
        Ok(weigher)
    }

    /// How many of the first modes have [`Weigher::rows`].
    pub fn modes(weighting: Weighting, order: usize) -> usize {
        match weighting {
            Weighting::None | Weighting::Binary | Weighting::Log => 0,
            Weighting::Entropy | Weighting::LogEntropy => 1,
            Weighting::Pmi | Weighting::LogPmi => order,
        }
    }

    fn of_rows(&self, tensor: &Partition, mode: usize) -> Vec<f64> {
        let totals = tensor.row_sums(mode, |count| self.weighting.local(count));
        if matches!(self.weighting, Weighting::Pmi | Weighting::LogPmi) {
            return totals;
        }
        // H = ln Σf − Σ f·ln f / Σf. With one context there is no entropy to judge by.
        let weight = |(&total, sum): (&f64, f64)| {
            if total > 0.0 && self.size > 0.0 { 1.0 - (total.ln() - sum / total) / self.size } else { 1.0 }
        };
        let sums = tensor.row_sums(mode, |count| x_ln_x(self.weighting.local(count)));
        totals.iter().zip(sums).map(weight).map(beyond_rounding).collect()
    }

    /// Weights a tensor that has rows of its own in `mode`, and the first tensor's in the others.
    pub fn apply_to_new_rows(&self, tensor: &Partition, mode: usize) -> Result<Partition> {
        self.weighting.check(tensor)?;
        let mut weigher = self.clone();
        if let Some(rows) = weigher.rows.get_mut(mode) {
            *rows = self.of_rows(tensor, mode);
        }
        weigher.apply(tensor)
    }

    pub fn apply(&self, tensor: &Partition) -> Result<Partition> {
        let Self { weighting, rows, size } = self;
        let of_row = |entry: Entry, mode: usize| rows[mode][entry.row(mode)];
        let weighted = match weighting {
            Weighting::None => return Ok(tensor.clone()),
            Weighting::Binary | Weighting::Log => tensor.mapped(|entry| weighting.local(entry.value)),
            Weighting::Entropy | Weighting::LogEntropy => {
                tensor.mapped(|entry| weighting.local(entry.value) * of_row(entry, 0))
            }
            Weighting::Pmi | Weighting::LogPmi => tensor.mapped(|entry| {
                let mut ratio = weighting.local(entry.value) / size;
                for mode in 0..rows.len() {
                    ratio *= size / of_row(entry, mode);
                }
                beyond_rounding(ratio.ln())
            }),
        };
        weighted?.ok_or_else(|| {
            Error::data("every weight is 0, because no tuple is more frequent than chance would make it")
                .with_hint(Hint::LeaveOut(Setting::Weight))
        })
    }
}

fn beyond_rounding(weight: f64) -> f64 {
    if weight > ROUNDING { weight } else { 0.0 }
}

impl Tensor {
    /// The tensor with weighted values. Entries whose weight is 0 go; their labels stay.
    ///
    /// ```
    /// let identity = polyad::Tensor::from_entries(&[2, 2], [([0, 0], 3.0), ([1, 1], 3.0)])?;
    /// assert_eq!(identity.weighted(polyad::Weighting::Pmi)?.values(), [2f64.ln(); 2]);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn weighted(&self, weighting: Weighting) -> Result<Self> {
        let tensor = Partition::from(self);
        Weigher::new(weighting, &tensor)?.apply(&tensor)?.into_whole()
    }
}
