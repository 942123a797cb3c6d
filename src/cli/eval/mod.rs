//! One thin module per evaluation.

mod associations;
mod clusters;
mod mwe;
mod neighbours;
mod pseudo;
mod ranking;
mod ratings;
mod senses;

use super::console::Console;

/// Evaluate a method or a model, beside a baseline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval pseudo svo.tsv.gz --keep 1000,10000,10000
  polyad eval ratings svo.safetensors mcrae.csv")]
pub struct Args {
    #[command(subcommand)]
    evaluation: Evaluation,
}

#[derive(clap::Subcommand)]
enum Evaluation {
    Pseudo(pseudo::Args),
    Ranking(ranking::Args),
    Ratings(ratings::Args),
    Wordnet(neighbours::WordNetArgs),
    Clusters(clusters::Args),
    Domains(neighbours::DomainsArgs),
    Associations(associations::Args),
    Mwe(mwe::Args),
    Senses(senses::Args),
}

impl Args {
    pub fn run(self, console: &Console) -> anyhow::Result<()> {
        match self.evaluation {
            Evaluation::Pseudo(args) => args.run(console),
            Evaluation::Ranking(args) => args.run(console),
            Evaluation::Ratings(args) => args.run(console),
            Evaluation::Wordnet(args) => args.run(console),
            Evaluation::Clusters(args) => args.run(console),
            Evaluation::Domains(args) => args.run(console),
            Evaluation::Associations(args) => args.run(console),
            Evaluation::Mwe(args) => args.run(console),
            Evaluation::Senses(args) => args.run(console),
        }
    }
}
