//! Saves a fit in mid-run, so that it can go on to the same bytes as an unbroken one.
//!
//! A fit replaces or removes only the very file that it wrote or went on from. If another has the name that
//! it wants, it takes the next number. So no rerun, and no second run at the same time, costs anyone's work.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use same_file::Handle;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::driver::Worker;
use super::job::Job;
use crate::io::container::{Container, Contents, damaged};
use crate::io::output::{cannot_write, folder_of, write_draft};
use crate::pages::Frozen;
use crate::{Error, ErrorKind, Hint, OptionsV1, Result, Setting, message};

const FORMAT: &str = "checkpoint";

/// Where and how often a fit saves its state.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    /// The file, unless another fit's is there: then `.2`, `.3` and so on are added to its name. Each
    /// checkpoint of a fit replaces its last in one step.
    pub path: PathBuf,
    /// The least time between two.
    pub every: Duration,
    /// Whether to go on from the furthest of those files that is this fit's, if there are any.
    pub resume: bool,
}

impl Checkpoints {
    /// The file that the command keeps beside a model until that is written.
    pub fn path_for(model: &Path) -> PathBuf {
        let mut path = model.as_os_str().to_owned();
        path.push(".checkpoint");
        path.into()
    }

    /// The files that are there now, in the order of their numbers.
    pub fn existing(&self) -> Vec<PathBuf> {
        let number = |entry: std::fs::DirEntry| {
            let name = PathBuf::from(entry.file_name());
            let number: usize = name.extension()?.to_str()?.parse().ok()?;
            (name.file_stem() == self.path.file_name() && number > 1).then_some(number)
        };
        let entries = std::fs::read_dir(folder_of(&self.path)).into_iter().flatten().flatten();
        let numbers: BTreeSet<usize> = entries.filter_map(number).chain([1]).collect();
        numbers.into_iter().map(|number| self.numbered(number)).filter(|path| path.is_file()).collect()
    }

    fn numbered(&self, number: usize) -> PathBuf {
        if number == 1 { self.path.clone() } else { self.path.with_added_extension(number.to_string()) }
    }
}

/// The file that a fit has written or gone on from.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    /// Tells it from any file that takes its name later.
    handle: Handle,
}

impl Checkpoint {
    fn new(file: File, path: PathBuf) -> std::io::Result<Self> {
        Ok(Self { path, handle: Handle::from_file(file)? })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn is_in_place(&self) -> bool {
        Handle::from_path(&self.path).is_ok_and(|handle| handle == self.handle)
    }

    /// Removes the file. Call it once the model is safe.
    pub fn discard(self) -> Result<()> {
        match self.is_in_place().then(|| std::fs::remove_file(&self.path)) {
            Some(Err(error)) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(Error::from(error).in_file(&self.path))
            }
            _ => Ok(()),
        }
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
    pub own: Option<Checkpoint>,
}

impl<'a> Checkpointer<'a> {
    pub fn of(job: &'a Job) -> Option<Self> {
        Some(Self {
            checkpoints: job.plan.checkpoints.as_ref()?,
            job,
            data: None,
            last_saved: Instant::now(),
            own: None,
        })
    }

    fn data(&mut self) -> u32 {
        *self.data.get_or_insert_with(|| self.job.problem.checksum())
    }

    /// The runs of the checkpoint by their numbers, if there is one to go on from.
    pub fn resume<W: Worker>(&mut self, worker: &W) -> Result<BTreeMap<usize, W::State>> {
        let paths = if self.checkpoints.resume { self.checkpoints.existing() } else { Vec::new() };
        let (mut furthest, mut most_progress, mut first_error) = (None, None, None);
        for path in paths {
            match self.open(&path) {
                Ok((file, header, own)) => {
                    // A run's record grows with each iteration.
                    let progress =
                        (header.records.len(), header.records.last().map(|record| record.to_string().len()));
                    if Some(progress) > most_progress {
                        (furthest, most_progress) = (Some((file, header, own)), Some(progress));
                    }
                }
                Err(error) => drop(first_error.get_or_insert(error.in_file(&path))),
            }
        }
        let is_found_anywhere = self.job.problem.data.processes().any(furthest.is_some());
        self.last_saved = Instant::now();
        let Some((file, header, own)) = furthest else {
            let unseen =
                || Error::io("only some of the processes can see it").in_file(&self.checkpoints.path);
            return first_error.or(is_found_anywhere.then(unseen)).map_or(Ok(BTreeMap::new()), Err);
        };
        let read = |(number, record)| Ok((number, worker.read(&file, &format!("{number}."), record)?));
        let states: Result<_> = header.records.into_iter().enumerate().map(read).collect();
        let states = states.map_err(|error| error.in_file(&own.path))?;
        self.own = Some(own);
        Ok(states)
    }

    /// Refuses a file that is not a checkpoint of this fit.
    fn open(&mut self, path: &Path) -> Result<(Container, Header, Checkpoint)> {
        let opened = File::open(path)?;
        let file = Container::of_bytes(Frozen::map(&opened)?)?;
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
        Ok((file, header, Checkpoint::new(opened, path.to_owned())?))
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
            self.write(&contents, &header).map_err(|error| {
                if error.kind() == ErrorKind::Io {
                    cannot_write(&self.checkpoints.path, error)
                } else {
                    error
                }
            })?;
        }
        self.last_saved = Instant::now();
        Ok(())
    }

    fn write(&mut self, contents: &Contents, header: &Header) -> Result<()> {
        // A checkpoint is never compressed, whatever its name.
        let draft = write_draft(Path::new(""), &self.checkpoints.path, |file| {
            contents.write_to(file, FORMAT, header)
        })?;
        let (file, path) = match self.own.take().filter(Checkpoint::is_in_place).map(|own| own.path) {
            Some(path) => (draft.replace(&path)?, path),
            None => draft.take_free_name((1..).map(|number| self.checkpoints.numbered(number)))?,
        };
        self.own = Some(Checkpoint::new(file, path)?);
        Ok(())
    }
}

fn mismatch(cause: String) -> Error {
    Error::options(cause)
        .with_hint(message!["repeat the first fit with ", Setting::Resume])
        .with_hint(Hint::LeaveOut(Setting::Resume).when("to start again and leave it as it is"))
}

fn differences(then: &OptionsV1, now: &OptionsV1) -> Vec<String> {
    let [then, now] = [then, now].map(|options| serde_json::json!(options));
    let changed = then.as_object().into_iter().flatten().filter(|(name, value)| now[name] != **value);
    changed.map(|(name, value)| format!("{name} was {value} and is now {}", now[name])).collect()
}
