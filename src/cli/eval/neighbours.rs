//! `eval wordnet` and `eval domains`.

use std::path::PathBuf;

use anyhow::Result;
use polyad::Choice;
use polyad::eval::{Domains, NeighbourReport, NeighbourScore, Neighbourhood, WordClass, WordNet};
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::print;
use crate::cli::terms::choice;
use crate::cli::word_args::NeighbourhoodArgs;
use crate::cli::words::WordSource;

#[derive(clap::Args)]
pub struct WordNetFolder {
    /// The folder of Princeton WordNet's data.noun and data.verb
    #[arg(long, default_value = WordNet::FOLDER, value_name = "FOLDER")]
    pub wordnet: PathBuf,
}

/// Wu-Palmer and Lin similarity of each word's nearest neighbours in WordNet
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval wordnet nouns.tsv.gz --weight pmi
  polyad eval wordnet svo.safetensors --mode verb --pos verb")]
pub struct WordNetArgs {
    #[command(flatten)]
    folder: WordNetFolder,
    /// What the words are
    #[arg(long, default_value = WordClass::default().name(), ignore_case = true, value_parser = choice::<WordClass>())]
    pos: WordClass,
    /// The numbers of neighbours to evaluate
    #[arg(long, value_delimiter = ',', default_values_t = Neighbourhood::WORDNET_TOP, value_name = "N")]
    top: Vec<usize>,
    #[command(flatten)]
    options: NeighbourhoodArgs,
    #[command(flatten)]
    source: WordSource,
}

impl WordNetArgs {
    pub fn run(self, console: &Console) -> Result<()> {
        let wordnet = WordNet::read(&self.folder.wordnet, self.pos)?;
        let vectors = self.source.vectors(|modes| self.pos.mode_among(modes), console)?;
        let busy = console.busy("comparing");
        let report = self.options.neighbourhood().wordnet(&vectors, &wordnet, &self.top)?;
        drop(busy);
        show(&report, console)
    }
}

/// How many of each word's nearest neighbours share a topic with it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval domains nouns.tsv.gz wordnet-domains.txt.gz --weight pmi")]
pub struct DomainsArgs {
    /// What the words are
    #[arg(long, default_value = WordClass::default().name(), ignore_case = true, value_parser = choice::<WordClass>())]
    pos: WordClass,
    /// The number of neighbours to evaluate
    #[arg(long, default_value_t = Neighbourhood::DOMAINS_TOP, value_name = "N")]
    top: usize,
    #[command(flatten)]
    options: NeighbourhoodArgs,
    #[command(flatten)]
    source: WordSource,
    /// WordNet Domains by lemma#pos#sense, or lines of a word and its domains
    domains: PathBuf,
}

impl DomainsArgs {
    pub fn run(self, console: &Console) -> Result<()> {
        let domains = Domains::read(&self.domains, self.pos, self.source.options.encoding.as_deref())?;
        let vectors = self.source.vectors(|modes| self.pos.mode_among(modes), console)?;
        let busy = console.busy("comparing");
        let report = self.options.neighbourhood().domains(&vectors, &domains, self.top)?;
        drop(busy);
        show(&report, console)
    }
}

fn show(report: &NeighbourReport, console: &Console) -> Result<()> {
    let row = |NeighbourScore { measure, k, score, baseline, .. }: &NeighbourScore| {
        [
            measure.name().to_owned(),
            k.to_string(),
            format!("{score:.3}"),
            format!("{:.3} ± {:.3}", baseline.mean, baseline.deviation),
        ]
    };
    let rows = [["measure", "k", "score", "baseline: random"].map(String::from)]
        .into_iter()
        .chain(report.results.iter().map(row));
    console.result(
        || json!(report),
        || print::with_coverage(&print::table("<>>>", rows), report.words, "words", report.coverage),
    )
}
