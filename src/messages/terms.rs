//! The options and operations that a message can mention.

use strum::{IntoStaticStr, VariantArray};

use crate::Choice;

/// Something that each interface has its own spelling for.
#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// An option, whatever its value.
    Setting(Setting),
    /// An option with a value.
    Set(Setting, Value),
    /// Something else that polyad can do.
    Operation(Operation),
    /// The position of a mode or a column, counted from 0. The command counts them from 1.
    Position(usize),
    /// What stands in a tuple for a slot that has no label.
    OpenSlot,
}

/// An option. Its [name](Setting::name) is that of a field or method in Rust, of a keyword in Python,
/// and with hyphens of an option of the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is described where it is set")]
pub enum Setting {
    // Reading.
    Modes,
    Value,
    Header,
    Separator,
    Decimal,
    Encoding,
    IndexBase,
    Labels,

    // Counting.
    Context,
    Window,
    Side,
    By,
    With,
    Tensor,
    Relations,
    Pos,
    ContextPos,
    Pronouns,
    StopList,
    MinWordCount,

    // Cuts and weighting.
    MinCount,
    Keep,
    Weight,

    // Fitting.
    Model,
    Rank,
    Loss,
    Solver,
    Smoothing,
    L1,
    L2,
    PenaltyShares,
    Precision,
    Init,
    Fix,
    Iterations,
    Tolerance,
    Restarts,
    Ensemble,
    Resume,
    HeldOut,
    Device,
    GpuMemory,

    // Answers and evaluations.
    Mode,
    To,
    Top,
    Folds,
    Slots,
    Rating,
    Wordnet,
    Known,
    Predict,
    Measure,
    Clusters,
    MinFrequency,
    Thresholds,
    Word,
    Subtract,
}

impl Setting {
    /// Every option.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Its name, in snake case.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub(crate) fn to(self, value: impl Into<Value>) -> Term {
        Term::Set(self, value.into())
    }
}

/// A value that a message suggests or quotes.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// One of a fixed set, by its name and by its expression in Rust.
    Named {
        /// Such as `parafac`.
        name: &'static str,
        /// Such as `Kind::Parafac`.
        in_rust: String,
    },
    /// A count or an amount.
    Number(f64),
    /// Free text, such as a column's name.
    Text(String),
    /// A mode or a column, counted from 0. The command counts them from 1.
    Position(usize),
    /// The answer to an option that asks a question.
    Answer(bool),
    /// A switch that is on.
    On,
    /// Several values of one option.
    List(Vec<Value>),
}

impl Value {
    pub(crate) fn cpu() -> Self {
        Self::Named { name: "cpu", in_rust: "Device::cpu()".into() }
    }

    fn in_rust(&self) -> String {
        match self {
            Self::Named { in_rust, .. } => in_rust.clone(),
            Self::Number(number) => number.to_string(),
            Self::Text(text) => format!("{text:?}"),
            Self::Position(position) => position.to_string(),
            Self::Answer(answer) => answer.to_string(),
            Self::On => "true".into(),
            Self::List(values) => {
                format!("[{}]", values.iter().map(Self::in_rust).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

impl<C: Choice> From<C> for Value {
    fn from(choice: C) -> Self {
        let path = std::any::type_name::<C>();
        let type_name = path.rsplit("::").next().unwrap_or(path);
        Self::Named { name: choice.name(), in_rust: format!("{type_name}::{choice:?}") }
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

/// Something that polyad can do, which a message may send its reader to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Counting tuples in a corpus.
    Count,
    /// Picking or reordering a tensor's modes.
    Select,
    /// Unfolding a tensor into a matrix.
    Unfold,
    /// Writing a tensor to a file.
    Write,
    /// Fitting a model.
    Fit,
    /// Checking a device against the reference.
    Verify,
    /// Listing the devices.
    ListDevices,
}

impl Term {
    /// Its spelling for a Rust caller.
    pub fn in_rust(&self) -> String {
        let code = match self {
            Self::Position(position) => return position.to_string(),
            Self::Setting(setting) => setting.name(),
            Self::Set(setting, value) => &format!("{}: {}", setting.name(), value.in_rust()),
            Self::Operation(Operation::Count) => "Count::run",
            Self::Operation(Operation::Select | Operation::Unfold) => "Tensor::regroup",
            Self::Operation(Operation::Write) => "Tensor::write",
            Self::Operation(Operation::Fit) => "Fit::run",
            Self::Operation(Operation::Verify) => "verify::fit",
            Self::Operation(Operation::ListDevices) => "devices()",
            Self::OpenSlot => "None",
        };
        format!("`{code}`")
    }
}

impl From<Setting> for Term {
    fn from(setting: Setting) -> Self {
        Self::Setting(setting)
    }
}
