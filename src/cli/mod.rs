//! One thin module per command. All printing lives here.

mod bench;
mod cluster;
mod compare;
mod complete;
mod console;
mod convert;
mod count;
mod count_args;
mod device_args;
mod devices;
mod eval;
mod export;
mod fit;
mod input;
mod launch;
mod manual;
mod mapped;
mod model_args;
mod mwe;
mod output;
mod print;
mod report;
mod score;
mod senses;
mod show;
mod similar;
mod size;
mod stats;
mod terms;
mod transform;
mod treatment;
mod tune;
mod verify;
mod word_args;
mod words;

use std::ffi::OsString;
use std::num::NonZeroU16;

use clap::{Parser, Subcommand};
use polyad::ErrorKind;
use sysinfo::{CpuRefreshKind, RefreshKind};

use self::console::Console;
pub use self::count_args::CountArgs;
pub use self::device_args::DeviceArgs;
pub use self::input::{ReadArgs, column, value_column};
pub use self::model_args::{MethodArgs, ModelArgs, RunArgs, SearchArgs};
pub use self::terms::{choice, spell};
pub use self::treatment::{CutArgs, Treatment};
pub use self::word_args::{
    AssociationArgs, ClusterArgs, NeighbourhoodArgs, PseudoArgs, RatingArgs, SelectionArgs, SenseArgs,
};

/// Factorize large sparse count tensors on any GPU, or on the CPU
#[derive(Parser)]
#[command(
    name = "polyad",
    bin_name = "polyad",
    version,
    max_term_width = 100,
    after_help = "Examples:
  polyad count corpus.conllu --context svo -o svo.tsv.gz
  polyad fit svo.tsv.gz --rank 50 -o svo.safetensors
  polyad show svo.safetensors"
)]
#[command(mut_subcommand("verify", verify::requiring_input))]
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
    Completions(manual::Completions),
    Man(manual::Man),
}

/// Runs the command, and gives its exit status. It sets up rayon's global pool, so a process can call it once.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = Cli::parse_from(arguments);
    let console = Console::new(cli.json, cli.quiet);
    mapped::catch_crashes(console.clone());
    match cli.command {
        Command::Fit(_) if launch::is_one_of_several() => {
            launch::together(|place| run(cli, Some(place), &console), |error| report(error, &console))
        }
        _ => run(cli, None, &console).map_or_else(|error| report(&error, &console), |()| 0),
    }
}

fn run(cli: Cli, place: Option<launch::Place>, console: &Console) -> anyhow::Result<()> {
    // Processes on one machine share its cores, unless the launcher has bound each to fewer.
    let fair = |place: &launch::Place| {
        let machine =
            sysinfo::System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()))
                .cpus()
                .len();
        (machine / place.local_size).clamp(1, std::thread::available_parallelism().map_or(1, Into::into))
    };
    let threads = cli.threads.map(|threads| threads.get().into()).or(place.as_ref().map(fair));
    rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build_global()?;
    let result = match cli.command {
        Command::Fit(args) => args.run(place, console),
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
        Command::Completions(args) => args.run(),
        Command::Man(args) => args.run(console),
    };
    mapped::check()?;
    result
}

/// Options that cannot go together, in a way that only a command can tell.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn report(error: &anyhow::Error, console: &Console) -> u8 {
    let ours = error.downcast_ref::<polyad::Error>();
    let kind = ours.map(polyad::Error::kind);
    // The reader has seen enough, as `head` has.
    if kind == Some(ErrorKind::ClosedPipe) {
        return 0;
    }
    let in_words = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref::<polyad::Error>() {
        Some(ours) => ours.message().spell(spell),
        None => cause.to_string(),
    };
    let help = ours.and_then(polyad::Error::help).map(|help| help.spell(spell));
    console.error(&error.chain().map(in_words).collect::<Vec<_>>().join(": "), help.as_deref());
    if kind == Some(ErrorKind::Options) || error.is::<Usage>() { 2 } else { 1 }
}
