//! The library's errors and options, as Python spells them.

use clap::error::{ContextKind, ErrorKind as ClapKind};
use polyad::{Choice, ErrorKind, Operation, Term, Value};
use pyo3::exceptions::{
    PyKeyboardInterrupt, PyMemoryError, PyOSError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;

pub fn spell(term: &Term) -> String {
    match term {
        Term::Setting(setting) => format!("`{}`", setting.name()),
        Term::Set(setting, value) => format!("{}={}", setting.name(), literal(value)),
        Term::Operation(operation) => function(*operation).into(),
        Term::Position(position) => position.to_string(),
        Term::OpenSlot => "None".into(),
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::Named { name, .. } => format!("{name:?}"),
        Value::Number(number) => number.to_string(),
        // A JSON string is a Python string too.
        Value::Text(text) => serde_json::json!(text).to_string(),
        Value::Position(position) => position.to_string(),
        Value::Answer(true) | Value::On => "True".into(),
        Value::Answer(false) => "False".into(),
        Value::List(values) => format!("[{}]", values.iter().map(literal).collect::<Vec<_>>().join(", ")),
    }
}

fn function(operation: Operation) -> &'static str {
    match operation {
        Operation::Count => "polyad.count",
        Operation::Select | Operation::Unfold => "Tensor.select",
        Operation::Write => "Tensor.write",
        Operation::Fit => "polyad.fit",
        Operation::Verify => "the command `polyad verify`",
        Operation::ListDevices => "polyad.devices()",
    }
}

pub fn exception(error: polyad::Error) -> PyErr {
    let mut message = error.message().spell(spell);
    if let Some(help) = error.help() {
        message = format!("{message}; {}", help.spell(spell));
    }
    match error.kind() {
        ErrorKind::Io | ErrorKind::ClosedPipe => PyOSError::new_err(message),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        ErrorKind::Device => PyRuntimeError::new_err(message),
        ErrorKind::Interrupted => PyKeyboardInterrupt::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// Keywords arrive as the command's words, so that each is defined and parsed once.
pub fn parse<A: clap::Args>(words: Vec<String>) -> PyResult<A> {
    let command = A::augment_args(clap::Command::new("polyad").no_binary_name(true).disable_help_flag(true));
    let parsed = command.try_get_matches_from(words).and_then(|matches| A::from_arg_matches(&matches));
    parsed.map_err(|error| keyword_error(&error))
}

fn keyword_error(error: &clap::Error) -> PyErr {
    let fact = |kind| error.get(kind).map(ToString::to_string);
    // clap names an option as in `--min-count <COUNT>`.
    let keyword_of = |kind| {
        let option = fact(kind)?;
        Some(option.trim_start_matches('-').split([' ', '=']).next()?.replace('-', "_"))
    };
    let keyword = keyword_of(ContextKind::InvalidArg).unwrap_or_default();
    if error.kind() == ClapKind::UnknownArgument {
        let similar =
            keyword_of(ContextKind::SuggestedArg).map(|similar| format!("; did you mean `{similar}`?"));
        return PyTypeError::new_err(format!(
            "there is no option `{keyword}`{}",
            similar.unwrap_or_default()
        ));
    }
    let reason = match (fact(ContextKind::ValidValue), std::error::Error::source(error)) {
        (Some(values), _) if !values.is_empty() => format!("it must be one of {values}"),
        (_, Some(source)) => source.to_string(),
        _ => match keyword_of(ContextKind::PriorArg) {
            Some(other) if other == keyword => "it takes one value".into(),
            Some(other) => format!("it cannot go together with `{other}`"),
            None => error.kind().to_string(),
        },
    };
    match fact(ContextKind::InvalidValue) {
        // `True` crosses as an option without a value.
        Some(value) if value.is_empty() => PyValueError::new_err(format!("`{keyword}` needs a value")),
        Some(value) => PyValueError::new_err(format!("`{keyword}` cannot be {value:?}: {reason}")),
        None => PyValueError::new_err(format!("`{keyword}` is not valid: {reason}")),
    }
}

/// One value of an option that has a fixed set.
pub fn choice<C: Choice>(name: &str) -> PyResult<C> {
    C::named(&name.replace('_', "-")).ok_or_else(|| {
        let names: Vec<&str> = C::all().iter().map(|choice| choice.name()).collect();
        PyValueError::new_err(format!("{name:?} is none of {}", names.join(", ")))
    })
}
