//! The ways out of an error.

use super::{Message, Setting, Term, Value, message};

/// One thing that the caller can do about an error.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Hint {
    /// Give this option, or this value of it.
    Pass(Term),
    /// Leave this option at its default.
    LeaveOut(Setting),
    /// Make this option smaller.
    Lower(Setting),
    /// Make this option larger.
    Raise(Setting),
    /// Another hint, which helps only in some cases.
    Conditional {
        /// The case, such as "if they start at 0".
        clause: String,
        /// What to do then.
        hint: Box<Hint>,
    },
    /// Anything else.
    Advice(Message),
}

impl Hint {
    /// The hint in words.
    pub fn message(&self) -> Message {
        match self {
            Self::Pass(term) => message!["pass ", term.clone()],
            Self::LeaveOut(setting) => message!["leave out ", *setting],
            Self::Lower(setting) => message!["lower ", *setting],
            Self::Raise(setting) => message!["raise ", *setting],
            Self::Conditional { clause, hint } => message![clause, ", ", hint.message()],
            Self::Advice(advice) => advice.clone(),
        }
    }

    pub(crate) fn pass(term: impl Into<Term>) -> Self {
        Self::Pass(term.into())
    }

    pub(crate) fn use_the_cpu() -> Self {
        Self::pass(Setting::Device.to(Value::cpu()))
    }

    pub(crate) fn when(self, clause: impl Into<String>) -> Self {
        Self::Conditional { clause: clause.into(), hint: Box::new(self) }
    }
}

impl From<Message> for Hint {
    fn from(advice: Message) -> Self {
        Self::Advice(advice)
    }
}

impl From<&str> for Hint {
    fn from(advice: &str) -> Self {
        Self::Advice(advice.into())
    }
}

impl From<String> for Hint {
    fn from(advice: String) -> Self {
        Self::Advice(advice.into())
    }
}
