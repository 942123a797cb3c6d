//! A fitted model.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayDyn, PyReadonlyArray1, ToPyArray};
use polyad::cli::DeviceArgs;
use polyad::{Completion, Score, eval};
use pyo3::prelude::*;

use crate::call::{briefly, json, run, warn};
use crate::tensor::{Described, Tensor, described};
use crate::terms::{choice, parse};

#[pyclass(frozen, module = "polyad._native")]
pub struct Model(pub Arc<polyad::Model>);

impl From<polyad::Model> for Model {
    fn from(model: polyad::Model) -> Self {
        Self(Arc::new(model))
    }
}

type Tuple = Vec<Option<String>>;
type Matrix<'py> = Bound<'py, PyArray2<f32>>;

fn slots(tuple: &Tuple) -> Vec<Option<&str>> {
    tuple.iter().map(Option::as_deref).collect()
}

/// Value, probability and association, each of which may be missing.
fn parts(score: Score) -> [f64; 3] {
    [Some(score.value), score.probability, score.association].map(|part| part.unwrap_or(f64::NAN))
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        briefly(py, || polyad::Model::load(path).map(Self::from))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        briefly(py, || self.0.save(path))
    }

    fn report(&self, py: Python, path: PathBuf, title: &str) -> PyResult<()> {
        briefly(py, || self.0.write_report(path, title))
    }

    fn modes(&self) -> Vec<Described> {
        described(self.0.modes())
    }

    fn training(&self) -> String {
        serde_json::json!(self.0.training()).to_string()
    }

    fn weights<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        self.0.weights().to_pyarray(py)
    }

    fn factors<'py>(&self, py: Python<'py>) -> Vec<Matrix<'py>> {
        (0..self.0.order()).map(|mode| self.0.factor(mode).to_pyarray(py)).collect()
    }

    fn scaled_factors<'py>(&self, py: Python<'py>) -> Vec<Matrix<'py>> {
        self.0.scaled_factors().into_iter().flatten().map(|factor| factor.into_pyarray(py)).collect()
    }

    fn core<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArrayDyn<f32>>> {
        self.0.core().map(|core| core.to_pyarray(py))
    }

    /// By mode, then by live component.
    fn top_rows(&self, count: usize) -> Vec<Vec<Vec<(usize, f32)>>> {
        (0..self.0.order())
            .map(|mode| self.0.top_rows(mode, count)[..self.0.live_components()].to_vec())
            .collect()
    }

    fn score(&self, py: Python, tuple: Tuple) -> PyResult<[f64; 3]> {
        briefly(py, || self.0.score(&slots(&tuple)).map(parts))
    }

    /// Each mode has its distinct labels, and each tuple's place among them.
    fn score_all<'py>(
        &self,
        py: Python<'py>,
        labels: Vec<Tuple>,
        places: Vec<PyReadonlyArray1<u32>>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (labels, mut columns): (Vec<_>, Vec<_>) = (labels.iter().map(slots).collect(), Vec::new());
        for (labels, places) in labels.iter().zip(&places) {
            columns.push((&labels[..], places.as_slice()?));
        }
        let (scores, summary) = briefly(py, || self.0.score_columns(&columns))?;
        warn(py, &summary.notes)?;
        Ok(PyArray1::from_iter(py, scores.into_iter().flat_map(|score| score.map_or([f64::NAN; 3], parts))))
    }

    /// The slot that was filled, and its fillers.
    fn complete(
        &self,
        py: Python,
        tuple: Tuple,
        mode: Option<usize>,
        by: &str,
        known: Option<&Tensor>,
        count: usize,
    ) -> PyResult<(usize, Vec<(String, f64)>)> {
        let (tuple, how) =
            (slots(&tuple), Completion { mode, by: choice(by)?, known: known.map(|known| &known.0) });
        briefly(py, || {
            let fillers = self.0.complete_with(&tuple, how)?.take(count);
            Ok((
                how.open_slot(&tuple)?,
                fillers.map(|(label, score)| (label.into_owned(), score.by(how.by))).collect(),
            ))
        })
    }

    fn transform<'py>(
        &self,
        py: Python<'py>,
        tensor: &Tensor,
        mode: Option<usize>,
        options: Vec<String>,
    ) -> PyResult<(Described, Matrix<'py>)> {
        let (model, tensor, device) = (self.0.clone(), tensor.0.clone(), parse::<DeviceArgs>(options)?);
        let folded = run(py, move |caller| {
            let mode = mode.map_or_else(|| model.newest_mode(&tensor), Ok)?;
            let folded = model.transform(&tensor, mode, &caller.device(&device)?)?;
            caller.note(folded.notes());
            Ok(folded)
        })?;
        Ok((described(&[folded.mode]).remove(0), folded.rows.into_pyarray(py)))
    }

    fn compare(&self, py: Python, other: &Self) -> PyResult<String> {
        let (model, other) = (self.0.clone(), other.0.clone());
        json(py, move |_| model.compare(&other))
    }

    fn ranking(
        &self,
        py: Python,
        test: &Tensor,
        known: Option<&Tensor>,
        modes: Vec<usize>,
    ) -> PyResult<String> {
        let (model, test, known) = (self.0.clone(), test.0.clone(), known.map(|known| known.0.clone()));
        json(py, move |caller| {
            let report = eval::ranking(&model, &test, known.as_ref(), &modes)?;
            caller.note(report.notes.clone());
            Ok(report)
        })
    }
}
