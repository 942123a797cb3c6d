//! The one error type: a kind, a place, a cause and the ways out.

use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::{Cause, Hint, Message, Setting, Term};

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
    /// The job is past a stated limit.
    TooLarge,
    /// The job does not fit the memory of the machine or of its GPU.
    OutOfMemory,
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
        match self.line {
            Some(line) => write!(f, ", line {line}"),
            None => Ok(()),
        }
    }
}

/// A failure. It displays as its place and cause; [`Error::hints`] has the ways out.
#[derive(Clone)]
pub struct Error(Box<Details>);

/// Behind a pointer, so that a `Result` in an inner loop stays small.
#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    place: Option<Place>,
    /// Words that come before the cause.
    context: String,
    cause: Cause,
    hints: Vec<Hint>,
}

impl Error {
    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where it went wrong.
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    /// Why it went wrong.
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// What the caller can do about it. Any one of these may be enough.
    pub fn hints(&self) -> &[Hint] {
        &self.0.hints
    }

    /// The place and the cause in words.
    pub fn message(&self) -> Message {
        let place = self.place().map(|place| format!("{place}: ")).unwrap_or_default();
        Message::from(place + &self.0.context).then(self.cause().message())
    }

    /// The hints in words, if there are any.
    pub fn help(&self) -> Option<Message> {
        (!self.hints().is_empty()).then(|| Message::join(self.hints().iter().map(Hint::message), ", or "))
    }

    pub(crate) fn new(kind: ErrorKind, cause: Cause) -> Self {
        Self(Box::new(Details { kind, place: None, context: String::new(), cause, hints: Vec::new() }))
    }

    pub(crate) fn io(cause: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Io, Cause::Other(cause.into()))
    }

    pub(crate) fn data(cause: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Data, Cause::Other(cause.into()))
    }

    pub(crate) fn ambiguous(cause: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Ambiguous, Cause::Other(cause.into()))
    }

    pub(crate) fn options(cause: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Options, Cause::Other(cause.into()))
    }

    pub(crate) fn too_large(cause: impl Into<Message>) -> Self {
        Self::new(ErrorKind::TooLarge, Cause::Other(cause.into()))
    }

    pub(crate) fn out_of_memory(cause: impl Into<Message>) -> Self {
        Self::new(ErrorKind::OutOfMemory, Cause::Other(cause.into()))
    }

    pub(crate) fn device(cause: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Device, Cause::Other(cause.into()))
    }

    pub(crate) fn out_of_range(
        setting: Setting,
        found: impl fmt::Display,
        allowed: impl Into<String>,
    ) -> Self {
        let cause = Cause::OutOfRange { setting, found: found.to_string(), allowed: allowed.into() };
        Self::new(ErrorKind::Options, cause)
    }

    pub(crate) fn inapplicable(given: impl Into<Term>, to: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Options, Cause::Inapplicable { given: given.into(), to: to.into() })
    }

    pub(crate) fn conflict(first: impl Into<Term>, second: impl Into<Term>, reason: &'static str) -> Self {
        Self::new(ErrorKind::Options, Cause::Conflict { first: first.into(), second: second.into(), reason })
    }

    pub(crate) fn wrong_length(setting: Setting, found: usize, order: usize) -> Self {
        Self::new(ErrorKind::Options, Cause::WrongLength { setting, found, order })
    }

    /// Fails if a watcher has asked to stop.
    pub(crate) fn unless_onward(flow: ControlFlow<()>) -> Result<()> {
        match flow {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => {
                Err(Self::new(ErrorKind::Interrupted, Cause::Other("stopped on request".into())))
            }
        }
    }

    /// Adds one more way out.
    pub(crate) fn with_hint(mut self, hint: impl Into<Hint>) -> Self {
        self.0.hints.push(hint.into());
        self
    }

    /// For a caller to whose options the hints do not apply.
    pub(crate) fn without_hints(mut self) -> Self {
        self.0.hints.clear();
        self
    }

    /// Puts some words before the cause.
    pub(crate) fn in_context(mut self, words: impl fmt::Display) -> Self {
        self.0.context = format!("{words} {}", self.0.context);
        self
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
        self.0.place = place;
        self
    }

    fn place_mut(&mut self) -> &mut Place {
        self.0.place.get_or_insert(Place { path: PathBuf::new(), line: None })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message().in_rust())
    }
}

/// This is what `main` and `unwrap` print, so it is a sentence, with the hints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.help() {
            Some(help) => write!(f, "{self}; {}", help.in_rust()),
            None => write!(f, "{self}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let is_closed_pipe = error.kind() == std::io::ErrorKind::BrokenPipe;
        Self::new(
            if is_closed_pipe { ErrorKind::ClosedPipe } else { ErrorKind::Io },
            Cause::Other(error.into()),
        )
    }
}
