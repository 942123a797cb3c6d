//! Saves a fit in mid-run, so that it can go on to the same bytes as an unbroken one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::driver::Worker;
use super::job::Job;
use crate::io::container::{Container, Contents, damaged};
use crate::{Error, Hint, OptionsV1, Result, Setting, message};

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
    /// The file that the command keeps beside a model until that is written.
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
    options: OptionsV1,
    /// The tensor's checksum.
    data: u32,
    /// One for each run that has begun, in its method's own form. Its arrays' names begin with its number.
    records: Vec<Value>,
}

/// The processes of a group decide together when to save and whether to resume. Only the first writes.
pub(super) struct Checkpointer<'a> {
    checkpoints: &'a Checkpoints,
    job: &'a Job,
    /// The tensor's checksum, once it has been needed.
    data: Option<u32>,
    last_saved: Instant,
}

impl<'a> Checkpointer<'a> {
    pub fn of(job: &'a Job) -> Option<Self> {
        // A state is `f32`, so the reference could not go on to the same bytes. It starts again.
        if job.plan.device.is_reference() {
            return None;
        }
        Some(Self {
            checkpoints: job.plan.checkpoints.as_ref()?,
            job,
            data: None,
            last_saved: Instant::now(),
        })
    }

    fn data(&mut self) -> u32 {
        *self.data.get_or_insert_with(|| self.job.problem.checksum())
    }

    /// The runs of the checkpoint by their numbers, if there is one to go on from.
    pub fn resume<W: Worker>(&mut self, worker: &W) -> Result<BTreeMap<usize, W::State>> {
        let Checkpoints { path, resume, .. } = self.checkpoints;
        let mut states = BTreeMap::new();
        if self.job.problem.data.processes().any(*resume && path.exists()) {
            states = self.read(worker).map_err(|error| error.in_file(path))?;
        }
        self.last_saved = Instant::now();
        Ok(states)
    }

    fn read<W: Worker>(&mut self, worker: &W) -> Result<BTreeMap<usize, W::State>> {
        let file = Container::open(&self.checkpoints.path)?;
        let header: Header = file.header(FORMAT)?;
        file.check_sum()?;
        let options = self.job.plan.record();
        if header.data != self.data() {
            return Err(mismatch("the checkpoint was made from other data".into()));
        }
        if header.options != options {
            let changes = differences(&header.options, &options).join(", ");
            return Err(mismatch(format!("the checkpoint was made with other options: {changes}")));
        }
        if header.records.len() > self.job.plan.run_options.run_count() {
            return Err(damaged("it has more runs than the fit"));
        }
        let read = |(number, record)| Ok((number, worker.read(&file, &format!("{number}."), record)?));
        header.records.into_iter().enumerate().map(read).collect()
    }

    pub fn is_due(&self) -> bool {
        self.job.problem.data.processes().any(self.last_saved.elapsed() >= self.checkpoints.every)
    }

    /// `states` are those of the first runs, in order.
    pub fn save<'s, W: Worker<State: 's>>(
        &mut self,
        states: impl Iterator<Item = &'s W::State>,
    ) -> Result<()> {
        if self.job.problem.is_first() {
            let (mut contents, mut records) = (Contents::default(), Vec::new());
            for (number, state) in states.enumerate() {
                records.push(W::write(state, &format!("{number}."), &mut contents)?);
            }
            let header = Header { options: self.job.plan.record(), data: self.data(), records };
            contents.write(&self.checkpoints.path, FORMAT, &header)?;
        }
        self.last_saved = Instant::now();
        Ok(())
    }
}

fn mismatch(cause: String) -> Error {
    Error::options(cause)
        .with_hint(message!["repeat the first fit with ", Setting::Resume])
        .with_hint(Hint::LeaveOut(Setting::Resume).when("to start again"))
}

fn differences(then: &OptionsV1, now: &OptionsV1) -> Vec<String> {
    let [then, now] = [then, now].map(|options| serde_json::json!(options));
    let changed = then.as_object().into_iter().flatten().filter(|(name, value)| now[name] != **value);
    changed.map(|(name, value)| format!("{name} was {value} and is now {}", now[name])).collect()
}
