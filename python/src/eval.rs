//! The evaluations of counts and of word vectors.

use std::path::PathBuf;
use std::sync::Arc;

use polyad::cli::{
    AssociationArgs, ClusterArgs, CutArgs, DeviceArgs, NeighbourhoodArgs, PseudoArgs, RatingArgs,
};
use polyad::eval::{self, Domains, Idioms, Norms, WordClass, WordNet};
use polyad::semantics::{self, ChosenMode, Clustering};
use polyad::{Mode, ReadOptions};
use pyo3::prelude::*;

use crate::call::{Caller, json};
use crate::model::Model;
use crate::tensor::{GivenColumn, Tensor};
use crate::terms::{choice, parse};
use crate::words::{Vectors, clustering};

#[derive(clap::Args)]
struct PseudoOptions {
    #[command(flatten)]
    pseudo: PseudoArgs,
    #[command(flatten)]
    cuts: CutArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

#[pyfunction]
pub fn pseudo(py: Python, tensor: &Tensor, options: Vec<String>) -> PyResult<String> {
    let (tensor, PseudoOptions { pseudo, cuts, device }) = (tensor.0.clone(), parse(options)?);
    json(py, move |caller| {
        pseudo.pseudo().run(&tensor.cut(&cuts.cuts())?, &caller.device(&device)?, |_, _, _| caller.onward())
    })
}

#[pyfunction]
pub fn mwe(
    py: Python,
    pairs: &Tensor,
    clusters: Option<Vec<Vec<String>>>,
    min_frequency: f64,
    idioms: PathBuf,
    fillers: Vec<String>,
    encoding: Option<String>,
) -> PyResult<String> {
    let (pairs, clusters) = (pairs.0.clone(), clusters.map(clustering));
    json(py, move |caller| {
        let idioms = Idioms::read(idioms, &fillers, encoding.as_deref())?;
        let expressions = semantics::expressions(&pairs, clusters.as_ref(), min_frequency)?;
        caller.note(expressions.notes);
        idioms.evaluate(&pairs, &expressions.candidates)
    })
}

/// The words to evaluate: one mode's vectors, or a model, of which the library chooses the mode.
enum Words {
    Vectors(Arc<semantics::Vectors>),
    Model(Arc<polyad::Model>),
}

impl Words {
    fn of(source: &Bound<PyAny>) -> PyResult<Self> {
        match source.extract::<PyRef<Model>>() {
            Ok(model) => Ok(Self::Model(model.0.clone())),
            Err(_) => Ok(Self::Vectors(source.extract::<PyRef<Vectors>>()?.0.clone())),
        }
    }

    fn vectors(
        self,
        caller: &Caller,
        choose: impl FnOnce(&[Mode]) -> ChosenMode,
    ) -> polyad::Result<Arc<semantics::Vectors>> {
        match self {
            Self::Vectors(vectors) => Ok(vectors),
            Self::Model(model) => {
                let chosen = choose(model.modes());
                caller.note(chosen.notes);
                Ok(semantics::Vectors::of_model(&model, chosen.mode)?.into())
            }
        }
    }
}

#[pyfunction]
pub fn ratings(
    py: Python,
    source: &Bound<PyAny>,
    paths: Vec<PathBuf>,
    rating: Option<GivenColumn>,
    encoding: Option<&str>,
    options: Vec<String>,
) -> PyResult<String> {
    let (words, mut options) = (Words::of(source)?, parse::<RatingArgs>(options)?.options(encoding));
    options.rating = rating.map(Into::into);
    json(py, move |caller| {
        let report = match words {
            Words::Model(model) => eval::ratings(&model, &paths, &options)?,
            Words::Vectors(vectors) => eval::similarity_ratings(&vectors, &paths, &options)?,
        };
        caller.note(report.notes.clone());
        Ok(report)
    })
}

#[pyfunction]
pub fn wordnet(
    py: Python,
    source: &Bound<PyAny>,
    path: PathBuf,
    pos: &str,
    top: Vec<usize>,
    options: Vec<String>,
) -> PyResult<String> {
    let (words, pos) = (Words::of(source)?, choice::<WordClass>(pos)?);
    let neighbourhood = parse::<NeighbourhoodArgs>(options)?.neighbourhood();
    json(py, move |caller| {
        let wordnet = WordNet::read(path, pos)?;
        let vectors = words.vectors(caller, |modes| pos.mode_among(modes))?;
        neighbourhood.wordnet(&vectors, &wordnet, &top)
    })
}

#[pyfunction]
pub fn domains(
    py: Python,
    source: &Bound<PyAny>,
    path: PathBuf,
    encoding: Option<String>,
    pos: &str,
    top: usize,
    options: Vec<String>,
) -> PyResult<String> {
    let (words, pos) = (Words::of(source)?, choice::<WordClass>(pos)?);
    let neighbourhood = parse::<NeighbourhoodArgs>(options)?.neighbourhood();
    json(py, move |caller| {
        let domains = Domains::read(path, pos, encoding.as_deref())?;
        let vectors = words.vectors(caller, |modes| pos.mode_among(modes))?;
        neighbourhood.domains(&vectors, &domains, top)
    })
}

#[pyfunction]
pub fn clusters(
    py: Python,
    source: &Bound<PyAny>,
    path: PathBuf,
    encoding: Option<String>,
    options: Vec<String>,
) -> PyResult<String> {
    let (words, clusterer) = (Words::of(source)?, parse::<ClusterArgs>(options)?.clusterer());
    let mut reading = ReadOptions::default();
    reading.encoding = encoding;
    json(py, move |caller| {
        let lists = Clustering::read(path, &reading)?;
        let vectors = words.vectors(caller, |modes| eval::mode_of_classes(modes, &lists))?;
        let mut reports = serde_json::Map::new();
        for (name, classes) in lists {
            reports.insert(name, serde_json::json!(eval::clusters(&vectors, &classes, &clusterer)?));
        }
        Ok(reports)
    })
}

#[pyfunction]
pub fn associations(
    py: Python,
    source: &Bound<PyAny>,
    path: PathBuf,
    encoding: Option<String>,
    options: Vec<String>,
) -> PyResult<String> {
    let (words, options) = (Words::of(source)?, parse::<AssociationArgs>(options)?.options());
    json(py, move |caller| {
        let norms = Norms::read(path, encoding.as_deref())?;
        let vectors = words.vectors(caller, ChosenMode::first)?;
        norms.evaluate(&vectors, &options)
    })
}
