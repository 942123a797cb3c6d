//! The columns and separators that a caller can choose.

use crate::tensor::position_of_name;
use crate::{Error, Result, Setting, Term, Value, message};

/// One column of a table, or of a file of coordinates.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableColumn {
    /// The column with this name in the header, in any letter case.
    Name(String),
    /// The column at this position, counted from 0.
    Position(usize),
    /// The column with this name if there is one, and otherwise the one at this position. It is for
    /// text that a person typed, in which `2020` may be either.
    NameOrPosition(String, usize),
}

impl From<&str> for TableColumn {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl From<usize> for TableColumn {
    fn from(position: usize) -> Self {
        Self::Position(position)
    }
}

impl TableColumn {
    /// Its position in a header. A column without a name has an empty one there.
    pub(crate) fn find(&self, header: &[impl AsRef<str>]) -> Result<usize> {
        let names: Vec<&str> = header.iter().map(AsRef::as_ref).collect();
        let within = |position: usize| (position < names.len()).then_some(position);
        let (found, wanted) = match self {
            Self::Name(name) => (position_of_name(name, &names), message![format!("{name:?}")]),
            Self::Position(position) => (within(*position), message![Term::Position(*position)]),
            Self::NameOrPosition(name, position) => {
                (position_of_name(name, &names).or(within(*position)), message![format!("{name:?}")])
            }
        };
        found.ok_or_else(|| {
            let last = names.len().saturating_sub(1);
            let mut hint = message!["give a number from ", Term::Position(0), " to ", Term::Position(last)];
            let named: Vec<&str> = names.iter().copied().filter(|name| !name.is_empty()).collect();
            if !named.is_empty() {
                hint = hint.then(format!(", or one of: {}", named.join(", ")));
            }
            Error::options(message!["there is no column ", wanted]).with_hint(hint)
        })
    }
}

/// Where a table's values are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueColumn {
    /// The reader tells by the columns' names and numbers, and stops if they leave doubt.
    #[default]
    Auto,
    /// No column has values, so each row counts 1.
    None,
    /// This column has them.
    Column(TableColumn),
}

impl From<&str> for ValueColumn {
    fn from(name: &str) -> Self {
        Self::Column(name.into())
    }
}

impl From<usize> for ValueColumn {
    fn from(position: usize) -> Self {
        Self::Column(position.into())
    }
}

/// [`ValueColumn::None`], for a message.
pub(super) fn no_value_column() -> Term {
    Setting::Value.to(Value::Named { name: "none", in_rust: "ValueColumn::None".into() })
}

pub(super) fn column_named_twice() -> Error {
    Error::options(message![Setting::Modes, " and ", Setting::Value, " name a column twice"])
}

/// What stands between a table's cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Separator {
    /// One tab.
    Tab,
    /// Any run of spaces and tabs.
    Spaces,
    /// One comma.
    Comma,
    /// One semicolon.
    Semicolon,
    /// Any ASCII character but a quote or a line end.
    Character(char),
}

impl Separator {
    /// The byte by which a [`Dialect`](super::dialect::Dialect) knows it.
    pub(super) fn byte(self) -> Result<u8> {
        match self {
            Self::Tab => Ok(b'\t'),
            Self::Spaces => Ok(b' '),
            Self::Comma => Ok(b','),
            Self::Semicolon => Ok(b';'),
            Self::Character(one) if one.is_ascii() && !matches!(one, '"' | '\n' | '\r') => Ok(one as u8),
            Self::Character(other) => Err(Error::out_of_range(
                Setting::Separator,
                format!("{other:?}"),
                "an ASCII character, and neither a quote nor a line end",
            )),
        }
    }
}
