//! The model file. `docs/formats.md` describes it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Kind, Model, Training};
use crate::io::container::{Container, Contents, damaged};
use crate::{Error, Result};

const FORMAT: &str = "model";

#[derive(Serialize, Deserialize)]
struct Header {
    modes: Vec<String>,
    #[serde(flatten)]
    training: Training,
}

impl Model {
    /// Writes a safetensors file. An existing one is replaced in one step, or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let header = Header {
            modes: self.modes.iter().map(|mode| mode.name().to_owned()).collect(),
            training: self.training.clone(),
        };
        self.contents().write(path.as_ref(), FORMAT, &header)
    }

    fn contents(&self) -> Contents<'_> {
        let mut contents = Contents::default();
        contents.add("weights".into(), &self.weights);
        contents.add_labels(&self.modes);
        for (mode, (factor, totals)) in self.factors.iter().zip(&self.totals).enumerate() {
            contents.add_matrix(format!("factor.{mode}"), factor);
            contents.add(format!("totals.{mode}"), totals);
        }
        self.scales.iter().for_each(|scales| contents.add_matrix("scales".into(), scales));
        contents
    }

    pub(crate) fn checksum(&self) -> u32 {
        self.contents().checksum()
    }

    /// Reads a model, and refuses a file that is damaged.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = |file: Container| Self::read(&file).and_then(|model| file.check_sum().map(|()| model));
        Container::open(path).and_then(read).map_err(|error| error.in_file(path))
    }

    /// As [`Model::load`], but allows arrays that another program has changed, as for a start.
    pub fn load_edited(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Container::open(path).and_then(|file| Self::read(&file)).map_err(|error| error.in_file(path))
    }

    fn read(file: &Container) -> Result<Self> {
        let Header { modes, training } = file.header(FORMAT)?;
        let (rank, order) = (training.options.rank, modes.len());
        if !(1..=crate::limits::MAX_RANK).contains(&rank) {
            return Err(damaged(format!("its rank is {rank}")));
        }
        let modes = file.modes(modes, "factor")?;
        let factors = modes
            .iter()
            .enumerate()
            .map(|(at, mode)| file.matrix(&format!("factor.{at}"), (mode.len(), rank)));
        let totals = modes
            .iter()
            .enumerate()
            .map(|(at, mode)| Ok(file.array(&format!("totals.{at}"), &[mode.len()])?.to_vec()));
        let model = Self {
            weights: file.array("weights", &[rank])?.to_vec(),
            factors: factors.collect::<Result<_>>()?,
            totals: totals.collect::<Result<_, Error>>()?,
            scales: file.has("scales").then(|| file.matrix("scales", (order, rank))).transpose()?,
            modes,
            training,
        };
        let within = |cells: &[f32], least: f32| {
            cells.iter().fold(true, |all, cell| all & (least..=f32::MAX).contains(cell))
        };
        let least = if model.kind() == Kind::Ntf { 0.0 } else { f32::MIN };
        let mut matrices = model.factors.iter().chain(&model.scales);
        if !within(&model.weights, 0.0)
            || !matrices.all(|matrix| within(matrix.as_slice().unwrap_or_default(), least))
        {
            return Err(damaged("it holds a number that no such model can"));
        }
        Ok(model)
    }
}
