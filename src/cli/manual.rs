//! The help text in the forms that a shell and `man` read.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use super::console::Console;

/// Print a script that completes polyad's commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad completions bash > ~/.local/share/bash-completion/completions/polyad
  polyad completions zsh > ~/.zfunc/_polyad
  polyad completions fish > ~/.config/fish/completions/polyad.fish")]
pub struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "polyad", &mut script);
        Ok(std::io::stdout().write_all(&script).map_err(polyad::Error::from)?)
    }
}

/// Write a man page for polyad and for each of its commands
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad man -o ~/.local/share/man/man1 && man polyad-fit")]
pub struct Man {
    /// The folder to write them to
    #[arg(long, short, value_name = "FOLDER")]
    output: PathBuf,
}

impl Man {
    pub fn run(self, console: &Console) -> Result<()> {
        std::fs::create_dir_all(&self.output)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.output))
            .with_context(|| format!("cannot write to {}", self.output.display()))?;
        console.wrote(&[&self.output])
    }
}
