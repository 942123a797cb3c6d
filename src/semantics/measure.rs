//! The measures of thesis 2.2. Each is a sum over the features that two vectors share, finished
//! with what is known of each vector alone. So sparse vectors cost by their overlap.

use std::f64::consts::LN_2;

use serde::Serialize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::vectors::{Matrix, length};
use crate::{Choice, Error, Hint, Result, Setting};

/// How two vectors are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumMessage, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Measure {
    /// The similarity v·w / (|v|·|w|).
    #[default]
    Cosine,
    /// The similarity Σ min / Σ max.
    Jaccard,
    /// The similarity 2·Σ min / Σ (v + w).
    Dice,
    /// The distance Σ |v − w|.
    Manhattan,
    /// The distance √Σ (v − w)².
    Euclidean,
    /// The divergence Σ p·ln(p/q), with p the word's and q its neighbour's vector over their sums.
    Kl,
    /// The mean KL divergence of p and of q from their mean.
    #[strum(to_string = "jensen-shannon", serialize = "js")]
    JensenShannon,
    /// The KL divergence of p from 0.99·q + 0.01·p.
    Skew,
}

impl Choice for Measure {}

const SKEW: f64 = 0.99;

/// What a measure needs of one vector.
#[derive(Clone, Copy)]
pub(super) struct Magnitude {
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
        match self {
            Self::Cosine | Self::Jaccard | Self::Dice => false,
            Self::Manhattan | Self::Euclidean | Self::Kl | Self::JensenShannon | Self::Skew => true,
        }
    }

    /// Whether two vectors can be near without sharing a feature.
    pub(super) fn is_geometric(self) -> bool {
        match self {
            Self::Manhattan | Self::Euclidean => true,
            Self::Cosine | Self::Jaccard | Self::Dice | Self::Kl | Self::JensenShannon | Self::Skew => false,
        }
    }

    /// The vectors as this measure takes them.
    pub(super) fn prepare(self, matrix: &Matrix) -> Result<Matrix> {
        if self != Self::Cosine && !self.is_geometric() && matrix.values.iter().any(|&value| value < 0.0) {
            let mut error = Error::inapplicable(Setting::Measure.to(self), "vectors with negative values");
            for signed in [Self::Cosine, Self::Manhattan, Self::Euclidean] {
                error = error.with_hint(Hint::pass(Setting::Measure.to(signed)));
            }
            return Err(error);
        }
        Ok(match self {
            Self::Cosine => matrix.scaled(length),
            Self::Kl | Self::JensenShannon | Self::Skew => matrix.scaled(|row| Self::Kl.magnitude(row).size),
            Self::Jaccard | Self::Dice | Self::Manhattan | Self::Euclidean => matrix.clone(),
        })
    }

    pub(super) fn magnitude(self, values: &[f32]) -> Magnitude {
        let power = if self == Self::Euclidean { 2 } else { 1 };
        let size = values.iter().map(|&value| f64::from(value).abs().powi(power)).sum();
        Magnitude { size, nonzeros: values.iter().filter(|&&value| value != 0.0).count() as u32 }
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
    pub(super) fn finish(self, Overlap { sum, features }: Overlap, v: Magnitude, w: Magnitude) -> f32 {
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
        for (&v, &w) in v_rest.iter().zip(w_rest) {
            add(0, v, w);
        }
        Overlap { sum: sums.iter().sum(), features: counts.iter().sum() }
    }
}
