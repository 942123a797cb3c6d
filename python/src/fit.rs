//! What makes models.

use numpy::PyReadonlyArray2;
use polyad::cli::{DeviceArgs, ModelArgs, RunArgs};
use polyad::{Fit, Search};
use pyo3::prelude::*;

use crate::call::{Caller, briefly, json, run};
use crate::model::Model;
use crate::tensor::Tensor;
use crate::terms::parse;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Options {
    pub fn fit(&self, init: Option<polyad::Model>, caller: &Caller) -> polyad::Result<Fit> {
        let fit = self.run.apply(self.model.fit(init)?);
        Ok(fit.device(caller.device(&self.device)?))
    }
}

#[pyfunction]
pub fn fit(py: Python, tensor: &Tensor, options: Vec<String>, init: Option<&Model>) -> PyResult<Model> {
    let (tensor, options, init) =
        (tensor.0.clone(), parse::<Options>(options)?, init.map(|init| init.0.clone()));
    run(py, move |caller| {
        let fit = options.fit(init.map(|init| (*init).clone()), caller)?;
        let model = fit.run_with(&tensor, |_| caller.onward())?.model;
        caller.note(model.notes());
        Ok(model.into())
    })
}

#[pyfunction]
pub fn model_of(py: Python, factors: Vec<PyReadonlyArray2<f32>>, options: Vec<String>) -> PyResult<Model> {
    let (factors, options) =
        (factors.iter().map(|factor| factor.as_array().to_owned()).collect(), parse::<Options>(options)?);
    briefly(py, || Ok(options.fit(None, &Caller::default())?.model_of(factors)?.into()))
}

#[pyfunction]
pub fn tune(
    py: Python,
    tensor: &Tensor,
    ranks: Vec<usize>,
    smoothings: Vec<f64>,
    held_out: Option<f64>,
    options: Vec<String>,
) -> PyResult<String> {
    let (tensor, options) = (tensor.0.clone(), parse::<Options>(options)?);
    json(py, move |caller| {
        let search = Search { ranks, smoothings, held_out: held_out.unwrap_or(Search::default().held_out) };
        let tuning = search.run(&options.fit(None, caller)?, &tensor, |_| caller.onward())?;
        caller.note(tuning.notes());
        Ok(tuning)
    })
}
