//! Results go to standard output; progress and notes go to standard error.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use polyad::{Note, is_standard_output};

use super::print::{facts, names, printable};
use super::terms::spell;

#[derive(Clone)]
pub struct Console {
    pub json: bool,
    quiet: bool,
    /// Whether standard output carries a file, so that results must keep out of it.
    is_output_taken: bool,
}

impl Console {
    pub fn new(json: bool, quiet: bool) -> Self {
        Self { json, quiet, is_output_taken: false }
    }

    /// For a command that writes a file and also has a result.
    pub fn beside(&self, output: Option<&Path>) -> Self {
        Self { is_output_taken: output.is_some_and(is_standard_output), ..self.clone() }
    }

    /// Prints a command's result in the form that was asked for.
    pub fn result(
        &self,
        json: impl FnOnce() -> serde_json::Value,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        let result = if self.json { json().to_string() } else { text() };
        let stream: &mut dyn Write = if self.is_output_taken { &mut io::stderr() } else { &mut io::stdout() };
        Ok(writeln!(stream, "{}", result.trim_end()).map_err(polyad::Error::from)?)
    }

    /// The result of a command that only writes files, unless to standard output.
    pub fn wrote(&self, files: &[impl AsRef<Path>]) -> anyhow::Result<()> {
        if files.iter().any(|file| is_standard_output(file.as_ref())) {
            return Ok(());
        }
        let files = names(files);
        self.result(|| serde_json::json!({ "files": files }), || facts([("wrote", files.join(", "))]))
    }

    /// Prints the library's notes.
    pub fn notes<'a>(&self, notes: impl IntoIterator<Item = &'a Note>) {
        for note in notes {
            let prefix = if matches!(note, Note::Read { .. }) { "" } else { "note: " };
            self.say(&format!("{prefix}{}", note.message().spell(spell)));
        }
    }

    /// Prints a line about the command's own work.
    pub fn say(&self, note: &str) {
        if !self.quiet {
            // With standard error closed there is nowhere left to complain.
            let _ = writeln!(io::stderr(), "{}", printable(note));
        }
    }

    pub fn error(&self, error: &str, help: Option<&str>) {
        let help = help.map(|help| format!("\n  help: {}", printable(help))).unwrap_or_default();
        let _ = writeln!(io::stderr(), "error: {}{help}", printable(error));
    }

    /// Shows that something of unknown length is going on, on a terminal, until it is dropped.
    pub fn busy(&self, message: &'static str) -> ProgressBar {
        let bar = if self.quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let bar = bar
            .with_style(style("{spinner} {msg} {elapsed}"))
            .with_message(message)
            .with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        bar
    }
}

pub fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}
