//! A tensor's size, in words and as JSON.

use polyad::{Mode, Model, Tensor};
use serde_json::{Value, json};

use super::print;

pub struct Size<'a> {
    modes: &'a [Mode],
    nonzeros: usize,
    total: f64,
}

impl<'a> Size<'a> {
    pub fn of(tensor: &'a Tensor) -> Self {
        Self { modes: tensor.modes(), nonzeros: tensor.nonzeros(), total: tensor.summary().total }
    }

    /// Of the tensor that a model was fitted to, after its cuts and weighting.
    pub fn of_model(model: &'a Model) -> Self {
        Self {
            modes: model.modes(),
            nonzeros: model.training().nonzeros as usize,
            total: model.training().total,
        }
    }

    pub fn text(&self) -> String {
        let entries = print::counted(self.nonzeros, "entry", "entries");
        format!("{}; {entries}, total {}", print::shape(self.modes), print::number(self.total))
    }

    pub fn json(&self) -> Value {
        let (modes, shape): (Vec<_>, Vec<_>) =
            self.modes.iter().map(|mode| (mode.name(), mode.len())).unzip();
        json!({ "shape": shape, "modes": modes, "nonzeros": self.nonzeros, "total": self.total })
    }
}
