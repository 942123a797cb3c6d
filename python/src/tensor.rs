//! Tensors, from files, corpora and arrays.

use std::path::PathBuf;

use numpy::{PyArray1, PyReadonlyArray1};
use polyad::cli::{CountArgs, ReadArgs, Treatment, column, value_column};
use polyad::{Column, Mode, ReadOptions, TableColumn, TensorFormat};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::{briefly, run, warn};
use crate::fit::Options;
use crate::terms::{choice, exception, parse};

#[pyclass(frozen, module = "polyad._native")]
pub struct Tensor(pub polyad::Tensor);

/// A mode's name, length and labels.
pub type Described = (String, usize, Option<Vec<String>>);

pub fn described(modes: &[Mode]) -> Vec<Described> {
    let labels = |mode: &Mode| mode.labels().map(|labels| labels.iter().map(str::to_owned).collect());
    modes.iter().map(|mode| (mode.name().to_owned(), mode.len(), labels(mode))).collect()
}

/// A column's name, rows, length and labels.
type Given<'py> = (Option<String>, PyReadonlyArray1<'py, u32>, usize, Option<Vec<String>>);

/// A column by its position from 0, or by a word as the command takes it.
#[derive(FromPyObject)]
pub enum GivenColumn {
    Position(usize),
    Word(String),
}

impl From<GivenColumn> for TableColumn {
    fn from(given: GivenColumn) -> Self {
        match given {
            GivenColumn::Position(position) => Self::Position(position),
            GivenColumn::Word(word) => column(&word),
        }
    }
}

/// The options of reading: the modes, the column of values, and the others as the command's words.
#[derive(FromPyObject)]
pub struct Reading(Vec<GivenColumn>, Option<GivenColumn>, Vec<String>);

impl Reading {
    fn options(self) -> PyResult<ReadOptions> {
        let Self(modes, value, others) = self;
        let mut options = parse::<ReadArgs>(others)?.options();
        for mode in modes {
            match mode {
                GivenColumn::Position(position) => options.modes.push(TableColumn::Position(position)),
                GivenColumn::Word(words) => options.modes.extend(words.split(',').map(column)),
            }
        }
        match value {
            Some(GivenColumn::Position(position)) => options.value = position.into(),
            Some(GivenColumn::Word(word)) => options.value = value_column(&word),
            None => {}
        }
        Ok(options)
    }
}

#[pyfunction]
pub fn choose_columns(
    py: Python,
    header: Vec<String>,
    rows: Vec<Vec<String>>,
    options: Reading,
) -> PyResult<(Vec<usize>, Option<usize>)> {
    let chosen = options.options()?.choose_columns(&header, &rows).map_err(exception)?;
    warn(py, &[chosen.note])?;
    Ok((chosen.modes, chosen.value))
}

#[pymethods]
impl Tensor {
    /// With the options of the fit that follows, that fit's GPU starts meanwhile.
    #[staticmethod]
    fn read(py: Python, paths: Vec<PathBuf>, options: Reading, fit: Option<Vec<String>>) -> PyResult<Self> {
        let (options, fit) = (options.options()?, fit.map(parse::<Options>).transpose()?);
        run(py, move |caller| {
            let warm_up = |reports| {
                // The fit itself reports what is wrong with its options.
                if let Some(Ok(fit)) = fit.map(|options| options.fit(None, caller)) {
                    fit.warm_up(reports);
                }
            };
            let tensor = options.with_progress(|options| options.read(&paths), warm_up).0?;
            caller.note(tensor.notes().iter().cloned());
            Ok(Self(tensor))
        })
    }

    #[staticmethod]
    fn count(py: Python, paths: Vec<PathBuf>, options: Vec<String>) -> PyResult<Vec<Self>> {
        let count = parse::<CountArgs>(options)?.count();
        run(py, move |caller| {
            Ok(count.run_with(&paths, |_| caller.onward())?.tensors.into_iter().map(Self).collect())
        })
    }

    #[staticmethod]
    fn from_columns(py: Python, given: Vec<Given>, values: PyReadonlyArray1<f64>) -> PyResult<Self> {
        let (mut columns, values) = (Vec::new(), values.as_slice()?);
        for (name, rows, len, labels) in &given {
            columns.push(Column {
                name: name.as_deref(),
                rows: rows.as_slice()?,
                len: *len,
                labels: labels.as_deref(),
            });
        }
        briefly(py, || polyad::Tensor::from_columns(&columns, values)).map(Self)
    }

    fn modes(&self) -> Vec<Described> {
        described(self.0.modes())
    }

    fn nonzeros(&self) -> usize {
        self.0.nonzeros()
    }

    fn indices<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyArray1<u32>>> {
        (0..self.0.order()).map(|mode| PyArray1::from_slice(py, self.0.indices(mode))).collect()
    }

    fn values<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.values())
    }

    fn treated(&self, py: Python, options: Vec<String>) -> PyResult<Self> {
        let (tensor, treatment) = (self.0.clone(), parse::<Treatment>(options)?);
        run(py, move |_| treatment.apply(&tensor)).map(Self)
    }

    fn regroup(&self, py: Python, groups: Vec<Vec<usize>>) -> PyResult<Self> {
        let tensor = self.0.clone();
        run(py, move |_| tensor.regroup(&groups)).map(Self)
    }

    fn write(&self, py: Python, path: PathBuf, format: Option<&str>) -> PyResult<()> {
        let format = format.map(choice).transpose()?.or_else(|| TensorFormat::of_path(&path));
        let format = format
            .ok_or_else(|| PyValueError::new_err("the file's name does not tell a format, so pass one"))?;
        briefly(py, || self.0.write(path, format).map(drop))
    }
}
