//! What makes models.

use numpy::PyReadonlyArray2;
use polyad::cli::{DeviceArgs, MethodArgs, ModelArgs, RunArgs, SearchArgs};
use polyad::{Fit, Search};
use pyo3::prelude::*;

use crate::call::{Caller, briefly, run};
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

#[derive(clap::Args)]
struct TuneOptions {
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    method: MethodArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

/// The best setting's model of all the data, and the outcome as JSON.
#[pyfunction]
pub fn tune(
    py: Python,
    tensor: &Tensor,
    validation: Option<&Tensor>,
    options: Vec<String>,
) -> PyResult<(Model, String)> {
    let (tensor, options) = (tensor.0.clone(), parse::<TuneOptions>(options)?);
    let search =
        Search { validation: validation.map(|validation| validation.0.clone()), ..options.search.search() };
    run(py, move |caller| {
        let fit = options.run.apply(options.method.fit()).device(caller.device(&options.device)?);
        let tuning = search.run(&fit, &tensor, |_| caller.onward())?;
        let model = tuning.fit.run_with(&tensor, |_| caller.onward())?.model;
        caller.note(tuning.notes().into_iter().chain(model.notes()));
        Ok((model.into(), serde_json::json!(tuning).to_string()))
    })
}
