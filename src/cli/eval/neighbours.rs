//! `eval wordnet` and `eval domains`.

use std::path::PathBuf;

use anyhow::Result;
use polyad::Choice;
use polyad::eval::{Domains, NeighbourReport, NeighbourScore, Neighbourhood, WordClass, WordNet};
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::print;
use crate::cli::terms::choice;
use crate::cli::words::{WordSource, of_class};

#[derive(clap::Args)]
pub struct WordNetFolder {
    /// The folder of Princeton WordNet's data.noun and data.verb
    #[arg(long, default_value = "/usr/share/wordnet", value_name = "FOLDER")]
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
    /// The numbers of neighbours to judge
    #[arg(long, value_delimiter = ',', default_values_t = [1, 3, 5], value_name = "N")]
    top: Vec<usize>,
    #[command(flatten)]
    neighbourhood: Neighbourhood,
    #[command(flatten)]
    source: WordSource,
}

impl WordNetArgs {
    pub fn run(self, console: &Console) -> Result<()> {
        let (wordnet, vectors) = (
            WordNet::read(&self.folder.wordnet, self.pos)?,
            self.source.vectors(of_class(self.pos), console)?,
        );
        let busy = console.busy("comparing");
        let report = self.neighbourhood.wordnet(&vectors, &wordnet, &self.top)?;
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
    /// The number of neighbours to judge
    #[arg(long, default_value_t = 10, value_name = "N")]
    top: usize,
    #[command(flatten)]
    neighbourhood: Neighbourhood,
    #[command(flatten)]
    source: WordSource,
    /// WordNet Domains by lemma#pos#sense, or lines of a word and its domains
    domains: PathBuf,
}

impl DomainsArgs {
    pub fn run(self, console: &Console) -> Result<()> {
        let domains = Domains::read(&self.domains, self.pos, self.source.options.encoding.as_deref())?;
        let (vectors, busy) = (self.source.vectors(of_class(self.pos), console)?, console.busy("comparing"));
        let report = self.neighbourhood.domains(&vectors, &domains, self.top)?;
        drop(busy);
        show(&report, console)
    }
}

fn show(report: &NeighbourReport, console: &Console) -> Result<()> {
    let row = |NeighbourScore { measure, k, score, baseline, .. }: &NeighbourScore| {
        [
            measure.to_string(),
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
