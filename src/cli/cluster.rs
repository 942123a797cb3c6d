use std::path::PathBuf;

use anyhow::Result;
use polyad::semantics::{ChosenMode, Clustering};
use serde_json::{Value, json};

use super::console::Console;
use super::output::check_table_output;
use super::print;
use super::word_args::ClusterArgs;
use super::words::WordSource;

/// Group similar words
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad cluster nouns.tsv.gz --weight pmi --words 10000 --clusters 1000 -o clusters.tsv
  polyad cluster svo.safetensors --mode verb --clusters 50 --method kmeans")]
pub struct Args {
    /// The number of clusters [default: one per 10 words, and at most 1000]
    #[arg(long, short = 'k', value_name = "N")]
    clusters: Option<usize>,
    /// Cluster only this many of the most frequent words
    #[arg(long, value_name = "N")]
    words: Option<usize>,
    /// Write a table of word, cluster and similarity; - is standard output
    #[arg(long, short)]
    output: Option<PathBuf>,
    #[command(flatten)]
    clusterer: ClusterArgs,
    #[command(flatten)]
    source: WordSource,
}

/// The words that are printed of each cluster.
const LISTED_WORDS: usize = 15;

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        if let Some(output) = &self.output {
            check_table_output(output, std::slice::from_ref(&self.source.source))?;
        }
        let mut vectors = self.source.vectors(ChosenMode::first, console)?;
        if let Some(words) = self.words {
            vectors = vectors.most_frequent(words, |_| true)?;
        }
        let busy = console.busy("clustering");
        let clustering = self.clusterer.clusterer().run(&vectors, self.clusters)?;
        drop(busy);
        match &self.output {
            Some(output) => {
                clustering.write(output)?;
                console.wrote(&[output])
            }
            None => console.result(|| json!({ "clusters": as_json(&clustering) }), || listing(&clustering)),
        }
    }
}

pub fn as_json(clustering: &Clustering) -> Value {
    let member = |(label, similarity): &(String, f32)| json!({ "label": label, "similarity": similarity });
    clustering.clusters.iter().map(|members| members.iter().map(member).collect::<Value>()).collect()
}

/// A line for each cluster, with its most central words.
pub fn listing(clustering: &Clustering) -> String {
    let line = |(members, number): (&Vec<(String, f32)>, usize)| {
        let mut words: Vec<String> =
            members.iter().take(LISTED_WORDS).map(|(word, _)| word.clone()).collect();
        if members.len() > LISTED_WORDS {
            words.push(format!("… {} more", print::count(members.len() - LISTED_WORDS)));
        }
        [number.to_string(), words.join(", ")]
    };
    print::table("><", clustering.clusters.iter().zip(1..).map(line))
}
