//! Why something failed.

use std::path::PathBuf;

use bytesize::ByteSize;

use super::{Message, Setting, Term, message};

/// Why something failed, with the facts that a caller may act on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cause {
    /// An option has a value that it never can.
    OutOfRange {
        /// The option.
        setting: Setting,
        /// Its value.
        found: String,
        /// What it can be, in words.
        allowed: String,
    },
    /// An option would have no effect, or a value of it does not suit the rest.
    Inapplicable {
        /// The option, or the option with its value.
        given: Term,
        /// What it was given for.
        to: Message,
    },
    /// Two options rule each other out.
    Conflict {
        /// One option.
        first: Term,
        /// The other.
        second: Term,
        /// Why, in words.
        reason: &'static str,
    },
    /// An option with one number per mode has too many or too few.
    WrongLength {
        /// The option.
        setting: Setting,
        /// The numbers that it has.
        found: usize,
        /// The number of modes.
        order: usize,
    },
    /// A non-negative model was given a value below 0.
    NegativeValue(f64),
    /// The job needs more memory than the machine has.
    OutOfMemory {
        /// The job, in words.
        job: String,
        /// In bytes.
        needed: u64,
        /// In bytes.
        present: u64,
    },
    /// The caller asked a fit to stop.
    Interrupted {
        /// The iterations that its current run had done.
        iterations: usize,
        /// Where it saved its state, if it did.
        checkpoint: Option<PathBuf>,
    },
    /// A model or a tensor has no data for a label.
    UnknownLabel {
        /// The label.
        label: String,
        /// The name of the mode, if only one was searched.
        mode: Option<String>,
        /// Labels with nearly the same spelling, the likeliest first.
        suggestions: Vec<String>,
    },
    /// Anything that only a person can act on, such as a malformed line.
    Other(Message),
}

impl Cause {
    /// The cause in words.
    pub fn message(&self) -> Message {
        match self {
            Self::OutOfRange { setting, found, allowed } => {
                message![*setting, format!(" is {found}, but it must be {allowed}")]
            }
            Self::Inapplicable { given, to } => message![given.clone(), " does not apply to ", to.clone()],
            Self::Conflict { first, second, reason } => {
                message![first.clone(), " and ", second.clone(), " cannot go together: ", reason]
            }
            Self::WrongLength { setting, found, order } => {
                message![*setting, format!(" has {found} numbers, but there are {order} modes")]
            }
            Self::NegativeValue(value) => {
                format!("the value is {value}, but a non-negative model needs values of 0 or more").into()
            }
            Self::OutOfMemory { job, needed, present } => {
                let (needed, present) = (ByteSize(*needed), ByteSize(*present));
                format!("{job} needs {needed} of memory, but this machine has {present} for it").into()
            }
            Self::Interrupted { iterations, checkpoint: None } => {
                format!("stopped after {iterations} iterations").into()
            }
            Self::Interrupted { iterations, checkpoint: Some(path) } => message![
                format!(
                    "stopped after {iterations} iterations, and saved {}. Repeat the fit with ",
                    path.display()
                ),
                Setting::Resume,
                " to go on"
            ],
            Self::UnknownLabel { label, mode, .. } => {
                format!("there is no {} {label:?}", mode.as_deref().unwrap_or("label")).into()
            }
            Self::Other(message) => message.clone(),
        }
    }
}
