//! What the library tells its caller: errors, hints and notes.
//!
//! The command, Rust and Python spell an option in different ways. So a message holds the options that
//! it mentions as [`Term`]s, and each interface spells them for itself.

mod cause;
mod error;
mod hint;
mod note;
mod terms;

use std::fmt::Display;

pub use cause::Cause;
pub use error::{Error, ErrorKind, Place, Result};
pub use hint::Hint;
pub use note::Note;
pub use terms::{Operation, Setting, Term, Value};

/// A sentence that may mention options and operations.
///
/// It does not implement `Display`, so that it cannot become a string before its reader is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Term(Term),
}

impl Message {
    /// The sentence, with each term as `spell` gives it. Other text, such as a label, stays as it is.
    pub fn spell(&self, spell: impl Fn(&Term) -> String) -> String {
        let mut sentence = String::new();
        for part in &self.0 {
            match part {
                Part::Text(text) => sentence += text,
                Part::Term(term) => sentence += &spell(term),
            }
        }
        sentence
    }

    /// The sentence for a Rust caller.
    pub fn in_rust(&self) -> String {
        self.spell(Term::in_rust)
    }

    pub(crate) fn then(mut self, next: impl Into<Self>) -> Self {
        self.0.extend(next.into().0);
        self
    }

    pub(crate) fn join(items: impl IntoIterator<Item = impl Into<Self>>, separator: &str) -> Self {
        let mut joined = Self::default();
        for (at, item) in items.into_iter().enumerate() {
            if at > 0 {
                joined = joined.then(separator);
            }
            joined = joined.then(item);
        }
        joined
    }
}

impl<T: Display> From<T> for Message {
    fn from(text: T) -> Self {
        Self(vec![Part::Text(text.to_string())])
    }
}

impl From<Term> for Message {
    fn from(term: Term) -> Self {
        Self(vec![Part::Term(term)])
    }
}

impl From<Setting> for Message {
    fn from(setting: Setting) -> Self {
        Term::from(setting).into()
    }
}

impl From<Operation> for Message {
    fn from(operation: Operation) -> Self {
        Term::Operation(operation).into()
    }
}

/// Joins text, settings, terms and other messages: `message!["name the modes with ", Setting::Modes]`.
macro_rules! message {
    ($($part:expr),+ $(,)?) => { $crate::Message::default()$(.then($part))+ };
}
pub(crate) use message;
