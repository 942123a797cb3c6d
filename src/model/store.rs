//! The model file. `docs/formats.md` describes it.

use std::path::Path;

use ndarray::ArrayD;
use serde::{Deserialize, Serialize};

use super::{Core, Kind, Model, Training};
use crate::Result;
use crate::dense::RowMajor;
use crate::io::container::{Container, Contents, damaged};
use crate::io::source::Source;
use crate::tensor::Weigher;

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
        match &self.core {
            Some(core) => contents.add_matrix("core".into(), &core.cells),
            None => contents.add("weights".into(), &self.weights),
        }
        for (mode, rows) in self.weigher.rows.iter().enumerate() {
            contents.add(format!("weighting.{mode}"), rows);
            contents.add("weighting.size".into(), std::slice::from_ref(&self.weigher.size));
        }
        contents.add_labels(&self.modes);
        for (mode, (factor, totals)) in self.factors.iter().zip(&self.totals).enumerate() {
            contents.add_matrix(format!("factor.{mode}"), factor);
            contents.add(format!("totals.{mode}"), totals);
        }
        if let Some(scales) = &self.scales {
            contents.add_matrix("scales".into(), scales);
        }
        if !self.members.is_empty() {
            contents.add("members".into(), &self.members);
        }
        contents
    }

    pub(crate) fn checksum(&self) -> u32 {
        self.contents().checksum()
    }

    /// Whether a path names a safetensors file that is not a prepared tensor. A pipe is not looked at.
    pub fn is_model_file(path: impl AsRef<Path>) -> bool {
        let source = path.as_ref().is_file().then(|| Source::open(path.as_ref()).ok()).flatten();
        source.is_some_and(|source| {
            Container::is_at_start_of(&source) && !Container::new(source).is_ok_and(|file| file.has("values"))
        })
    }

    /// Reads a model, and refuses a file that is damaged.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = |file: Container| {
            let model = Self::read(&file)?;
            file.check_sum().and_then(|()| file.check_all_read()).map(|()| model)
        };
        Container::open(path).and_then(read).map_err(|error| error.in_file(path))
    }

    /// As [`Model::load`], but allows arrays that another program has changed, as for a start.
    pub fn load_edited(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Container::open(path).and_then(|file| Self::read(&file)).map_err(|error| error.in_file(path))
    }

    fn read(file: &Container) -> Result<Self> {
        let Header { modes, training } = file.header(FORMAT)?;
        let (rank, order) = (training.options.rank.saturating_mul(training.options.ensemble), modes.len());
        if !(1..=crate::limits::MAX_ENSEMBLE_RANK).contains(&rank) {
            return Err(damaged(format!("its rank is {rank}")));
        }
        let modes = file.modes(modes, "factor")?;
        let core = (training.options.model == Kind::Tucker).then(|| read_core(file, order)).transpose()?;
        let columns = |mode: usize| core.as_ref().map_or(rank, |core| core.cells.shape()[mode]);
        let factor = |at: usize| file.matrix(&format!("factor.{at}"), (modes[at].len(), columns(at)));
        let by_row = |name: &str, count: usize| -> Result<Vec<Vec<f64>>> {
            (0..count)
                .map(|at| Ok(file.array(&format!("{name}.{at}"), &[modes[at].len()])?.to_vec()))
                .collect()
        };
        let weighting = training.options.weight;
        let rows = by_row("weighting", Weigher::modes(weighting, order))?;
        let size = if rows.is_empty() { 0.0 } else { file.array("weighting.size", &[1])?[0] };
        let model = Self {
            weights: match &core {
                Some(core) => core.leading_cells(),
                None => file.array("weights", &[rank])?.to_vec(),
            },
            factors: (0..order).map(factor).collect::<Result<_>>()?,
            totals: by_row("totals", order)?,
            weigher: Weigher { weighting, rows, size },
            core,
            margins: Default::default(),
            scales: file.has("scales").then(|| file.matrix("scales", (order, rank))).transpose()?,
            members: if file.has("members") { file.array("members", &[rank])?.to_vec() } else { Vec::new() },
            modes,
            training,
        };
        let within = |cells: &[f32], least: f32| {
            cells.iter().fold(true, |all, cell| all & (least..=f32::MAX).contains(cell))
        };
        let least = if model.kind().is_non_negative() { 0.0 } else { f32::MIN };
        let mut matrices = model.factors.iter().chain(&model.scales);
        let mut members = model.members.clone();
        members.sort_unstable();
        let are_even = members
            .iter()
            .enumerate()
            .all(|(at, &member)| usize::from(member) == at / model.training.options.rank);
        if !are_even
            || !within(&model.weights, if model.core.is_some() { least } else { 0.0 })
            || !matrices.all(|matrix| within(matrix.cells(), least))
        {
            return Err(damaged("it holds a number that no such model can"));
        }
        Ok(model)
    }
}

fn read_core(file: &Container, order: usize) -> Result<Core> {
    let shape = file.shape("core")?;
    if shape.len() != order || shape.contains(&0) {
        return Err(damaged(format!("its core has the shape {shape:?}")));
    }
    Ok(Core::new(ArrayD::from_shape_vec(shape, file.array("core", shape)?.to_vec()).map_err(damaged)?))
}
