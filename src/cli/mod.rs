//! One thin module per command. All printing lives here.

mod bench;
mod cluster;
mod compare;
mod complete;
mod convert;
mod count;
mod devices;
mod eval;
mod export;
mod fit;
mod model_args;
mod mwe;
mod print;
mod report;
mod score;
mod senses;
mod shared;
mod show;
mod similar;
mod stats;
mod transform;
mod tune;
mod verify;
mod words;

use std::num::NonZeroU16;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use polyad::ErrorKind;

use self::print::Console;

/// Factorize large sparse count tensors on any GPU, or on the CPU
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "Examples:
  polyad count corpus.conllu --context svo -o svo.tsv.gz
  polyad fit svo.tsv.gz --rank 50 -o svo.safetensors
  polyad show svo.safetensors"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true, help_heading = "General")]
    json: bool,
    /// Print no progress and no notes
    #[arg(long, short, global = true, help_heading = "General")]
    quiet: bool,
    /// The CPU threads to use [default: all]
    #[arg(long, global = true, value_name = "N", help_heading = "General")]
    threads: Option<NonZeroU16>,
}

#[derive(Subcommand)]
enum Command {
    Fit(fit::Args),
    Show(show::Args),
    Report(report::Args),
    Score(score::Args),
    Complete(complete::Args),
    Similar(similar::Args),
    Cluster(cluster::Args),
    Mwe(mwe::Args),
    Senses(senses::Args),
    Tune(tune::Args),
    Eval(eval::Args),
    Transform(transform::Args),
    Compare(compare::Args),
    Export(export::Args),
    Stats(stats::Args),
    Convert(convert::Args),
    Count(count::Args),
    Verify(verify::Args),
    Bench(bench::Args),
    Devices(devices::Args),
}

pub fn main() -> ExitCode {
    // Without a desktop session, Mesa's device picker prints an error that is none of ours.
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread has started yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    let cli = Cli::parse();
    let console = Console::new(cli.json, cli.quiet);
    match run(cli, &console) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => report(&error, &console),
    }
}

fn run(cli: Cli, console: &Console) -> anyhow::Result<()> {
    let threads = cli.threads.map_or(0, |threads| threads.get().into());
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    match cli.command {
        Command::Fit(args) => args.run(console),
        Command::Show(args) => args.run(console),
        Command::Report(args) => args.run(console),
        Command::Score(args) => args.run(console),
        Command::Complete(args) => args.run(console),
        Command::Similar(args) => args.run(console),
        Command::Cluster(args) => args.run(console),
        Command::Mwe(args) => args.run(console),
        Command::Senses(args) => args.run(console),
        Command::Tune(args) => args.run(console),
        Command::Eval(args) => args.run(console),
        Command::Transform(args) => args.run(console),
        Command::Compare(args) => args.run(console),
        Command::Export(args) => args.run(console),
        Command::Stats(args) => args.run(console),
        Command::Convert(args) => args.run(console),
        Command::Count(args) => args.run(console),
        Command::Verify(args) => args.run(console),
        Command::Bench(args) => args.run(console),
        Command::Devices(args) => args.run(console),
    }
}

/// Options that cannot go together, in a way that only a command can tell.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn report(error: &anyhow::Error, console: &Console) -> ExitCode {
    let ours = error.downcast_ref::<polyad::Error>();
    let kind = ours.map(polyad::Error::kind);
    // The reader has seen enough, as `head` has.
    if kind == Some(ErrorKind::ClosedPipe) {
        return ExitCode::SUCCESS;
    }
    console.error(&format!("{error:#}"), ours.and_then(polyad::Error::help));
    ExitCode::from(if kind == Some(ErrorKind::Options) || error.is::<Usage>() { 2 } else { 1 })
}
