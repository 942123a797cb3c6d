//! Word vectors, and what is made of them.

use std::path::PathBuf;
use std::sync::Arc;

use polyad::cli::{ClusterArgs, SelectionArgs, SenseArgs};
use polyad::eval::{self, WordClass, WordNet};
use polyad::semantics::{self, ChosenMode, Clustering, SenseMethod, SenseSpace};

use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::call::{briefly, json, run, warn};
use crate::fit::Options;
use crate::model::Model;
use crate::tensor::Tensor;
use crate::terms::{choice, parse};

#[pyclass(frozen, module = "polyad._native")]
pub struct Vectors(pub Arc<semantics::Vectors>);

#[pymethods]
impl Vectors {
    #[staticmethod]
    fn of_model(py: Python, model: &Model, mode: usize) -> PyResult<Self> {
        briefly(py, || Ok(Self(semantics::Vectors::of_model(&model.0, mode)?.into())))
    }

    #[staticmethod]
    fn of_tensor(py: Python, tensor: &Tensor, mode: usize, weight: &str) -> PyResult<Self> {
        let (tensor, weighting) = (tensor.0.clone(), choice(weight)?);
        run(py, move |_| Ok(Self(semantics::Vectors::of_tensor(&tensor, mode, weighting)?.into())))
    }

    fn similarity(&self, py: Python, word: &str, other: &str, measure: &str) -> PyResult<f32> {
        let measure = choice(measure)?;
        briefly(py, || self.0.similarity(self.0.find(word)?, self.0.find(other)?, measure))
    }

    fn has(&self, word: &str) -> bool {
        self.0.find(word).is_ok()
    }

    fn similar(&self, py: Python, word: &str, count: usize, measure: &str) -> PyResult<Vec<(String, f32)>> {
        let measure = choice(measure)?;
        let neighbours = briefly(py, || self.0.neighbours(self.0.find(word)?, count, measure))?;
        warn(py, &neighbours.notes)?;
        Ok(neighbours.into_iter().map(|near| (self.0.label(near.word).into_owned(), near.score)).collect())
    }

    fn cluster(
        &self,
        py: Python,
        count: Option<usize>,
        options: Vec<String>,
    ) -> PyResult<Vec<Vec<(String, f32)>>> {
        let (vectors, clusterer) = (self.0.clone(), parse::<ClusterArgs>(options)?.clusterer());
        run(py, move |_| Ok(clusterer.run(&vectors, count)?.clusters))
    }
}

/// The mode of a word that a model was asked about. Only Python can spell a label for each mode, so it
/// says which have the word.
#[pyfunction]
pub fn choose_mode(py: Python, model: &Model, has_word: Vec<bool>) -> PyResult<usize> {
    let chosen = ChosenMode::knowing(model.0.modes(), |mode| usize::from(has_word.get(mode) == Some(&true)));
    warn(py, &chosen.notes)?;
    Ok(chosen.mode)
}

pub fn clustering(clusters: Vec<Vec<String>>) -> Clustering {
    let members = |words: Vec<String>| words.into_iter().map(|word| (word, 1.0)).collect();
    Clustering { clusters: clusters.into_iter().map(members).collect() }
}

#[pyfunction]
pub fn expressions(
    py: Python,
    pairs: &Tensor,
    clusters: Option<Vec<Vec<String>>>,
    min_frequency: f64,
    options: Vec<String>,
) -> PyResult<String> {
    let (pairs, clusters) = (pairs.0.clone(), clusters.map(clustering));
    let selection = parse::<SelectionArgs>(options)?.selection();
    json(py, move |caller| {
        let selected = semantics::expressions(&pairs, clusters.as_ref(), min_frequency)?.select(&selection);
        caller.note(selected.notes);
        Ok(selected.candidates)
    })
}

#[pyclass(frozen, module = "polyad._native")]
pub struct Senses(Arc<SenseSpace>);

#[pymethods]
impl Senses {
    #[staticmethod]
    fn interleave(py: Python, matrices: [PyRef<Tensor>; 3], options: Vec<String>) -> PyResult<Model> {
        let (matrices, options) = (matrices.map(|matrix| matrix.0.clone()), parse::<Options>(options)?);
        run(py, move |caller| {
            Ok(options.fit(None, caller)?.interleave(matrices.each_ref(), |_| caller.onward())?.into())
        })
    }

    #[new]
    fn new(py: Python, counts: &Tensor, model: &Model) -> PyResult<Self> {
        briefly(py, || Ok(Self(SenseSpace::new(&counts.0, &model.0)?.into())))
    }

    /// Each noun's senses as their members, or with a wordnet their evaluation.
    fn find(
        &self,
        py: Python,
        method: &str,
        options: Vec<String>,
        wordnet: Option<PathBuf>,
        thresholds: Vec<f64>,
    ) -> PyResult<String> {
        let (space, method, options) =
            (self.0.clone(), choice::<SenseMethod>(method)?, parse::<SenseArgs>(options)?.options());
        json(py, move |_| {
            let (nouns, inventory) = (space.nouns(), space.inventories(&[method], &options)?.remove(0));
            if let Some(path) = wordnet {
                return Ok(json!(eval::senses(
                    nouns,
                    &inventory,
                    &WordNet::read(path, WordClass::Noun)?,
                    &thresholds,
                    options.seed
                )?));
            }
            let members = |word, sense| {
                inventory.members(word, sense).map(|member| nouns.label(member)).collect::<Value>()
            };
            let of_word = |word: usize| {
                (
                    nouns.label(word),
                    inventory.senses[word].iter().map(|&sense| members(word, sense)).collect::<Value>(),
                )
            };
            Ok((0..nouns.len()).map(of_word).collect())
        })
    }
}
