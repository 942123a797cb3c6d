//! Word vectors, and what is made of them.

use std::path::PathBuf;
use std::sync::Arc;

use polyad::ReadOptions;
use polyad::eval::{self, Domains, FILLERS, Idioms, Neighbourhood, Norms, WordClass, WordNet};
use polyad::semantics::{self, Clusterer, Clustering, Expression, SenseMethod, SenseOptions, SenseSpace};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::call::{briefly, json, run};
use crate::fit::Options;
use crate::model::Model;
use crate::tensor::Tensor;
use crate::terms::{choice, parse};

#[pyclass(frozen, module = "polyad._native")]
pub struct Vectors(Arc<semantics::Vectors>);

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

    fn similar(&self, py: Python, word: &str, count: usize, measure: &str) -> PyResult<Vec<(String, f32)>> {
        let measure = choice(measure)?;
        let near = briefly(py, || self.0.neighbours(self.0.find(word)?, count, measure))?;
        Ok(near.iter().map(|near| (self.0.label(near.word).into_owned(), near.score)).collect())
    }

    fn cluster(&self, py: Python, count: usize, options: Vec<String>) -> PyResult<Vec<Vec<(String, f32)>>> {
        let (vectors, clusterer) = (self.0.clone(), parse::<Clusterer>(options)?);
        run(py, move |_| Ok(clusterer.run(&vectors, count)?.clusters))
    }

    fn ratings(&self, py: Python, paths: Vec<PathBuf>, options: Vec<String>) -> PyResult<String> {
        let (vectors, options) = (self.0.clone(), parse(options)?);
        json(py, move |_| eval::similarity_ratings(&vectors, &paths, &options))
    }

    fn wordnet(
        &self,
        py: Python,
        path: PathBuf,
        class: &str,
        counts: Vec<usize>,
        options: Vec<String>,
    ) -> PyResult<String> {
        let (vectors, class, words) = (self.0.clone(), choice(class)?, parse::<Neighbourhood>(options)?);
        json(py, move |_| words.wordnet(&vectors, &WordNet::read(path, class)?, &counts))
    }

    fn domains(
        &self,
        py: Python,
        path: PathBuf,
        class: &str,
        count: usize,
        options: Vec<String>,
    ) -> PyResult<String> {
        let (vectors, class, words) = (self.0.clone(), choice(class)?, parse::<Neighbourhood>(options)?);
        json(py, move |_| words.domains(&vectors, &Domains::read(path, class, None)?, count))
    }

    fn clusters(&self, py: Python, path: PathBuf, options: Vec<String>) -> PyResult<String> {
        let (vectors, clusterer) = (self.0.clone(), parse(options)?);
        let judge = move |(name, classes)| Ok((name, json!(eval::clusters(&vectors, &classes, &clusterer)?)));
        json(py, move |_| {
            Clustering::read(path, &ReadOptions::default())?
                .into_iter()
                .map(judge)
                .collect::<polyad::Result<serde_json::Map<_, _>>>()
        })
    }

    fn associations(&self, py: Python, path: PathBuf, least: f64, seed: u64) -> PyResult<String> {
        let vectors = self.0.clone();
        json(py, move |_| Norms::read(path, None)?.judge(&vectors, least, seed))
    }
}

/// The ranked candidates, or with a list of idioms their evaluation.
#[pyfunction]
pub fn expressions(
    py: Python,
    pairs: &Tensor,
    clusters: Vec<Vec<String>>,
    least: f64,
    by: &str,
    idioms: Option<PathBuf>,
) -> PyResult<String> {
    let (pairs, by) = (pairs.0.clone(), choice(by)?);
    let clusters =
        clusters.into_iter().map(|words| words.into_iter().map(|word| (word, 1.0)).collect()).collect();
    json(py, move |_| {
        let mut found = semantics::expressions(&pairs, &Clustering { clusters }, least)?;
        Expression::rank(&mut found, by);
        idioms.map_or_else(
            || Ok(json!(found)),
            |path| Ok(json!(Idioms::read(path, &[FILLERS], None)?.judge(&pairs, &found)?)),
        )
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
            (self.0.clone(), choice::<SenseMethod>(method)?, parse::<SenseOptions>(options)?);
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
