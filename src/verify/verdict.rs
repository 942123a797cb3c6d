//! What a comparison with the reference found, and how errors are measured.

use ndarray::{Array1, Array2, Axis};
use serde::Serialize;

/// The largest difference in a row of a kernel's output, over that row's largest value.
pub(super) const KERNEL_LIMIT: f64 = 1e-5;
pub(super) const GAIN_LIMIT: f64 = 1e-4;

/// The largest error of one kind, beside its limit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was compared.
    pub name: String,
    /// What sort of thing that is.
    pub subject: Subject,
    /// Relative to the reference. Not a number if the device's result was not.
    pub error: f64,
    /// The most that rounding explains.
    pub limit: f64,
    /// Whether the error is within the limit.
    pub passed: bool,
}

/// What a [`Check`] compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Subject {
    /// One operation, from the same input.
    Kernel,
    /// How well a whole run fits.
    Fit,
    /// The factors along a whole run.
    Factor,
}

impl Check {
    pub(super) fn new(subject: Subject, name: String, error: f64, limit: f64) -> Self {
        Self { name, subject, error, limit, passed: error <= limit }
    }
}

/// How a device compares with the reference.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The kernels first, then the whole run.
    pub checks: Vec<Check>,
}

impl Verdict {
    /// Whether every error is within its limit.
    pub fn passed(&self) -> bool {
        self.checks.iter().all(|check| check.passed)
    }

    pub(super) fn add(&mut self, subject: Subject, name: String, error: f64, limit: f64) {
        self.checks.push(Check::new(subject, name, error, limit));
    }
}

pub(super) fn row_sizes(matrix: &Array2<f32>) -> Array1<f32> {
    matrix.map_axis(Axis(1), |row| row.fold(0.0, |size: f32, cell| size.max(cell.abs())))
}

/// The largest difference in a row over that row's size, in the worst row.
pub(super) fn row_error(found: &Array2<f32>, expected: &Array2<f32>, sizes: &Array1<f32>) -> f64 {
    if !found.iter().all(|cell| cell.is_finite()) {
        return f64::NAN;
    }
    let differences = row_sizes(&(found - expected));
    differences
        .iter()
        .zip(sizes)
        .map(|(&difference, &size)| f64::from(difference) / f64::from(size.max(f32::MIN_POSITIVE)))
        .fold(0.0, f64::max)
}
