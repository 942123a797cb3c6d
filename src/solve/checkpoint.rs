//! Saves a fit in mid-run, so that it can go on to the same bytes as an unbroken one.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::run::{Record, Run};
use crate::backend::{Device, DeviceKind, State};
use crate::io::container::{Container, Contents};
use crate::model::Options;
use crate::{Error, Result};

const FORMAT: &str = "checkpoint";

/// Where and how often a fit saves its state.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    /// The file. Each checkpoint replaces the last in one step.
    pub path: PathBuf,
    /// The least time between two.
    pub every: Duration,
    /// Whether to go on from the file, if there is one.
    pub resume: bool,
}

impl Checkpoints {
    /// The file that the `polyad` command keeps beside a model until that is written.
    pub fn path_for(model: &Path) -> PathBuf {
        let mut path = model.as_os_str().to_owned();
        path.push(".checkpoint");
        path.into()
    }

    /// Removes the checkpoint, once the model is safe, and any half-written one of a killed run.
    pub fn discard(&self) -> Result<()> {
        crate::io::output::remove_with_drafts(&self.path)
            .map_err(|error| Error::io(error).in_file(&self.path))
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    options: Options,
    /// The tensor's checksum.
    data: u32,
    /// One per run. Only the last is unfinished.
    records: Vec<Record>,
}

type Saved = (State, Record);

pub(super) struct Keeper<'a> {
    checkpoints: Option<&'a Checkpoints>,
    job: &'a Job<'a>,
    data: Option<u32>,
    due: Option<Instant>,
}

impl<'a> Keeper<'a> {
    pub fn new(checkpoints: Option<&'a Checkpoints>, job: &'a Job, device: &Device) -> Self {
        // A state is `f32`, so the reference could not go on to the same bytes. It starts again.
        let checkpoints = checkpoints.filter(|_| device.kind() != DeviceKind::Reference);
        Self {
            checkpoints,
            job,
            data: None,
            due: checkpoints.and_then(|checkpoints| Instant::now().checked_add(checkpoints.every)),
        }
    }

    fn data(&mut self) -> u32 {
        *self.data.get_or_insert_with(|| self.job.problem.tensor.checksum())
    }

    /// The finished runs and the unfinished one of the checkpoint, if there is one to go on from.
    pub fn resume(&mut self) -> Result<(Vec<Saved>, Option<Saved>)> {
        let found = self.checkpoints.filter(|checkpoints| checkpoints.resume && checkpoints.path.exists());
        // Processes that share a fit all go on, or none does.
        let is_found = self.job.problem.tensor.in_all(found.is_some().into()) > 0.0;
        let Some(Checkpoints { path, .. }) = self.checkpoints.filter(|_| is_found) else {
            return Ok((Vec::new(), None));
        };
        let mut runs = self.read(path).map_err(|error| error.in_file(path))?;
        let unfinished = runs.pop();
        Ok((runs, unfinished))
    }

    fn read(&mut self, path: &Path) -> Result<Vec<Saved>> {
        let file = Container::open(path)?;
        let header: Header = file.header(FORMAT)?;
        file.check_sum()?;
        let refuse = |cause: String| {
            Err(Error::options(cause)
                .with_hint("repeat the first command with --resume, or leave out --resume to start again"))
        };
        if header.data != self.data() {
            return refuse("the checkpoint was made from other data".into());
        }
        if header.options != *self.job.options {
            let [then, now] = [&header.options, self.job.options].map(|options| serde_json::json!(options));
            let changes = then.as_object().into_iter().flatten().filter(|(name, value)| now[name] != **value);
            let changes: Vec<String> =
                changes.map(|(name, value)| format!("{name} was {value} and is now {}", now[name])).collect();
            return refuse(format!("the checkpoint was made with other options: {}", changes.join(", ")));
        }
        let (shape, setup) = (self.job.problem.shape(), &self.job.setup);
        let read_run = |(run, record): (usize, Record)| {
            let matrices = |name: &str, rows: &mut dyn Iterator<Item = usize>| -> Result<Vec<Array2<f32>>> {
                let names = (0..).map(|at| format!("{run}.{name}.{at}"));
                let present = names.zip(rows).filter(|(key, _)| name == "factor" || file.has(key));
                present.map(|(key, rows)| file.matrix(&key, (rows, setup.rank))).collect()
            };
            let state = State {
                factors: matrices("factor", &mut shape.iter().copied())?,
                weights: file.array(&format!("{run}.weights"), &[setup.rank])?.to_vec(),
                scales: file.matrix(&format!("{run}.scales"), (shape.len(), setup.rank))?,
                grams: matrices("gram", &mut shape.iter().map(|_| setup.rank))?,
                previous: matrices("previous", &mut setup.free.iter().map(|&mode| shape[mode]))?,
            };
            Ok((state, record))
        };
        header.records.into_iter().enumerate().map(read_run).collect()
    }

    pub fn save_if_due(&mut self, finished: &[Saved], run: &mut Run, is_last_chance: bool) -> Result<()> {
        let is_due = self.checkpoints.is_some()
            && (is_last_chance || self.due.is_some_and(|due| Instant::now() >= due));
        if self.job.problem.tensor.in_all(is_due.into()) == 0.0 {
            return Ok(());
        }
        run.read_measures(run.record.iterations)?;
        let current = (run.backend.state(true)?, run.record.clone());
        let Some(checkpoints) = self.checkpoints else { return Ok(()) };
        if self.job.problem.is_first() {
            self.write(&checkpoints.path, finished, current)?;
        }
        self.due = Instant::now().checked_add(checkpoints.every);
        Ok(())
    }

    fn write(&mut self, path: &Path, finished: &[Saved], current: Saved) -> Result<()> {
        let (mut contents, mut records) = (Contents::default(), Vec::new());
        for (run, (state, record)) in finished.iter().chain([&current]).enumerate() {
            contents.add(format!("{run}.weights"), &state.weights);
            contents.add_matrix(format!("{run}.scales"), &state.scales);
            for (name, matrices) in
                [("factor", &state.factors), ("gram", &state.grams), ("previous", &state.previous)]
            {
                matrices
                    .iter()
                    .enumerate()
                    .for_each(|(at, matrix)| contents.add_matrix(format!("{run}.{name}.{at}"), matrix));
            }
            records.push(record.clone());
        }
        contents.write(
            path,
            FORMAT,
            &Header { options: self.job.options.clone(), data: self.data(), records },
        )
    }
}
