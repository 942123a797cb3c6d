//! The measures of thesis 2.2. Each is a sum over the features that two vectors share, finished
//! with what is known of each vector alone. So sparse vectors cost by their overlap.

use std::f64::consts::LN_2;

use serde::Serialize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::vectors::{Cells, length};
use crate::{Choice, Error, Result};

/// How two vectors are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumMessage, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Measure {
    /// v·w / (|v|·|w|)
    #[default]
    Cosine,
    /// Σ min / Σ max
    Jaccard,
    /// 2·Σ min / Σ (v + w)
    Dice,
    /// The distance Σ |v − w|
    Manhattan,
    /// The distance √Σ (v − w)²
    Euclidean,
    /// The divergence Σ p·ln(p/q), with p the word's and q its neighbour's vector over their sums
    Kl,
    /// The mean KL divergence of p and of q from their mean
    #[strum(to_string = "jensen-shannon", serialize = "js")]
    JensenShannon,
    /// The KL divergence of p from 0.99·q + 0.01·p
    Skew,
}

impl Choice for Measure {}

const SKEW: f64 = 0.99;

/// What a measure needs of one vector.
#[derive(Clone, Copy)]
pub(super) struct Own {
    /// Σ |v|, or for the Euclidean distance Σ v².
    size: f64,
    nonzeros: u32,
}

/// The sum of a measure's terms over the shared features, and their number.
#[derive(Clone, Copy, Default)]
pub(super) struct Overlap {
    pub sum: f64,
    pub features: u32,
}

/// Runs `$body` with a constant `$measure`, so that its inner loops have no branch.
macro_rules! specialized {
    ($value:expr, $measure:ident => $body:expr) => {
        specialized!($value, $measure => $body, Cosine Jaccard Dice Manhattan Euclidean Kl JensenShannon Skew)
    };
    ($value:expr, $measure:ident => $body:expr, $($name:ident)*) => {
        match $value { $(Measure::$name => { const $measure: Measure = Measure::$name; $body })* }
    };
}
pub(super) use specialized;

impl Measure {
    /// Whether a smaller score means more alike.
    pub fn is_distance(self) -> bool {
        !matches!(self, Self::Cosine | Self::Jaccard | Self::Dice)
    }

    /// Whether two vectors can be near without sharing a feature.
    pub(super) fn is_geometric(self) -> bool {
        matches!(self, Self::Manhattan | Self::Euclidean)
    }

    /// The vectors as this measure takes them.
    pub(super) fn prepare(self, cells: &Cells) -> Result<Cells> {
        if self != Self::Cosine && !self.is_geometric() && cells.values.iter().any(|&value| value < 0.0) {
            return Err(Error::options(
                "this measure needs values of 0 or more, but the vectors have negative ones",
            )
            .with_hint("cosine, manhattan and euclidean take any sign"));
        }
        Ok(match self {
            Self::Cosine => cells.scaled(length),
            Self::Kl | Self::JensenShannon | Self::Skew => cells.scaled(|row| Self::Kl.own(row).size),
            _ => cells.clone(),
        })
    }

    pub(super) fn own(self, values: &[f32]) -> Own {
        let power = if self == Self::Euclidean { 2 } else { 1 };
        let size = values.iter().map(|&value| f64::from(value).abs().powi(power)).sum();
        Own { size, nonzeros: values.iter().filter(|&&value| value != 0.0).count() as u32 }
    }

    /// For two values that are not 0.
    #[inline(always)]
    pub(super) fn term(self, v: f32, w: f32) -> f64 {
        let (p, q) = (f64::from(v), f64::from(w));
        let ln =
            |ratio: f32| f64::from(crate::backend::ln_shifted(ratio.clamp(f32::MIN_POSITIVE, f32::MAX), 0));
        match self {
            Self::Cosine | Self::Euclidean => p * q,
            Self::Jaccard | Self::Dice => f64::from(v.min(w)),
            Self::Manhattan => p.abs() + q.abs() - (p - q).abs(),
            Self::Kl => p * ln(v / w),
            Self::JensenShannon => p * ln(v / (v + w)) + q * ln(w / (v + w)),
            Self::Skew => p * ln(v / (v + (SKEW / (1.0 - SKEW)) as f32 * w)),
        }
    }

    #[inline(always)]
    pub(super) fn finish(self, Overlap { sum, features }: Overlap, v: Own, w: Own) -> f32 {
        let score = match self {
            Self::Cosine => return sum.clamp(-1.0, 1.0) as f32,
            Self::Jaccard => sum / (v.size + w.size - sum),
            Self::Dice => 2.0 * sum / (v.size + w.size),
            Self::Manhattan => v.size + w.size - sum,
            Self::Euclidean => (v.size + w.size - 2.0 * sum).max(0.0).sqrt(),
            Self::Kl if features < v.nonzeros => f64::INFINITY,
            Self::Kl => sum,
            Self::JensenShannon => LN_2 + sum / 2.0,
            Self::Skew => sum - (1.0 - SKEW).ln(),
        };
        score.max(0.0) as f32
    }

    /// Of two dense vectors.
    #[inline(always)]
    pub(super) fn overlap(self, v: &[f32], w: &[f32]) -> Overlap {
        const LANES: usize = 16;
        let (mut sums, mut counts) = ([0.0; LANES], [0; LANES]);
        let mut add = |lane: usize, v: f32, w: f32| {
            let is_shared = (v != 0.0) & (w != 0.0);
            let term = self.term(v, w);
            sums[lane] += if is_shared { term } else { 0.0 };
            counts[lane] += u32::from(is_shared);
        };
        let ((v, v_rest), (w, w_rest)) = (v.as_chunks::<LANES>(), w.as_chunks::<LANES>());
        for (v, w) in v.iter().zip(w) {
            for lane in 0..LANES {
                add(lane, v[lane], w[lane]);
            }
        }
        v_rest.iter().zip(w_rest).for_each(|(&v, &w)| add(0, v, w));
        Overlap { sum: sums.iter().sum(), features: counts.iter().sum() }
    }
}
