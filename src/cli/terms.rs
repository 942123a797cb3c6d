//! The library's options and choices, as the command spells them.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use polyad::{Choice, Operation, Setting, Term, Value};

/// Parses one of a fixed set of values, and lists them in the help.
pub fn choice<C: Choice>() -> impl TypedValueParser<Value = C> {
    let possible = |choice: &C| {
        let help = choice.description().replace('\n', " ");
        PossibleValue::new(choice.name())
            .aliases(choice.aliases())
            .help(help.trim_end_matches('.').to_owned())
    };
    PossibleValuesParser::new(C::all().iter().map(possible))
        .try_map(|name| C::named(&name).ok_or("there is no such value"))
}

pub fn spell(term: &Term) -> String {
    match term {
        Term::Setting(setting) | Term::Set(setting, Value::On) => flag(*setting),
        Term::Set(setting, value) => format!("{} {}", flag(*setting), word(value)),
        Term::Operation(operation) => format!("`polyad {}`", command(*operation)),
        Term::Position(position) => word(&Value::Position(*position)),
        Term::OpenSlot => polyad::OPEN_SLOT.into(),
    }
}

fn flag(setting: Setting) -> String {
    format!("--{}", setting.name().replace('_', "-"))
}

fn word(value: &Value) -> String {
    match value {
        Value::Named { name, .. } => (*name).into(),
        Value::Number(number) => number.to_string(),
        // A hint is meant to be pasted into a shell.
        Value::Text(text) => shlex::try_quote(text).map_or_else(|_| format!("{text:?}"), Into::into),
        Value::Position(position) => (position + 1).to_string(),
        Value::Answer(true) | Value::On => "yes".into(),
        Value::Answer(false) => "no".into(),
        Value::List(values) => values.iter().map(word).collect::<Vec<_>>().join(","),
    }
}

fn command(operation: Operation) -> &'static str {
    match operation {
        Operation::Count => "count",
        Operation::Select => "convert --select",
        Operation::Unfold => "convert --unfold",
        Operation::Write => "convert",
        Operation::Fit => "fit",
        Operation::Verify => "verify",
        Operation::ListDevices => "devices",
    }
}

#[cfg(test)]
mod tests {
    use clap::{Command, CommandFactory};

    use super::*;

    fn has_option(command: &Command, flag: &str) -> bool {
        command.get_arguments().any(|option| option.get_long() == flag.strip_prefix("--"))
            || command.get_subcommands().any(|command| has_option(command, flag))
    }

    #[test]
    fn every_setting_is_an_option_of_some_command() {
        let command = crate::cli::Cli::command();
        for &setting in Setting::ALL {
            assert!(has_option(&command, &flag(setting)), "{setting:?}");
        }
    }
}
