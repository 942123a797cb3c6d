//! The one error type: a kind, a place, a cause and a way out.

use std::fmt;
use std::path::{Path, PathBuf};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system could not read or write a file.
    Io,
    /// The program at the other end of a pipe stopped reading.
    ClosedPipe,
    /// The data is malformed, or does not suit the model.
    Data,
    /// The file can be read in more than one way, and an option must settle it.
    Ambiguous,
    /// An option is out of range or conflicts with another.
    Options,
    /// The job is past a stated limit or the machine's memory.
    TooLarge,
    /// A device is missing or failed.
    Device,
    /// The caller asked the run to stop.
    Interrupted,
}

/// A file, and a line in it where one is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file as the caller named it.
    pub path: PathBuf,
    /// Counted from 1.
    pub line: Option<u64>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.line.map_or(Ok(()), |line| write!(f, ", line {line}"))
    }
}

/// A failure. It displays as its place and cause; [`Error::help`] has the way out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{cause}", place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct Error {
    kind: ErrorKind,
    place: Option<Place>,
    cause: String,
    help: Option<String>,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Where it went wrong.
    pub fn place(&self) -> Option<&Place> {
        self.place.as_ref()
    }

    /// What the user can do about it.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self { kind, place: None, cause: cause.to_string(), help: None }
    }

    pub(crate) fn io(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, cause)
    }

    pub(crate) fn data(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, cause)
    }

    pub(crate) fn ambiguous(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Ambiguous, cause)
    }

    pub(crate) fn options(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Options, cause)
    }

    pub(crate) fn too_large(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::TooLarge, cause)
    }

    pub(crate) fn device(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Device, cause)
    }

    /// For a watcher's answer.
    pub(crate) fn unless_onward(flow: std::ops::ControlFlow<()>) -> Result<()> {
        flow.continue_value().ok_or_else(|| Self::new(ErrorKind::Interrupted, "stopped on request"))
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Puts some words before the cause.
    pub(crate) fn in_context(self, words: impl fmt::Display) -> Self {
        Self { cause: format!("{words} {}", self.cause), ..self }
    }

    /// Names the file, unless one is named already.
    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        let place = self.place_mut();
        if place.path.as_os_str().is_empty() {
            place.path = path.to_owned();
        }
        self
    }

    pub(crate) fn on_line(mut self, line: u64) -> Self {
        self.place_mut().line = Some(line);
        self
    }

    pub(crate) fn at(mut self, place: Option<Place>) -> Self {
        self.place = place;
        self
    }

    fn place_mut(&mut self) -> &mut Place {
        self.place.get_or_insert(Place { path: PathBuf::new(), line: None })
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let is_closed_pipe = error.kind() == std::io::ErrorKind::BrokenPipe;
        Self::new(if is_closed_pipe { ErrorKind::ClosedPipe } else { ErrorKind::Io }, error)
    }
}
