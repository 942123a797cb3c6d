use std::path::PathBuf;

use anyhow::Result;
use polyad::semantics::{Clusterer, Clustering};
use serde_json::{Value, json};

use super::console::Console;
use super::output::check_table_output;
use super::print;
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
    clusterer: Clusterer,
    #[command(flatten)]
    source: WordSource,
}

pub fn default_count(words: usize) -> usize {
    (words / 10).clamp(2, 1000).min(words)
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        self.output
            .iter()
            .try_for_each(|output| check_table_output(output, std::slice::from_ref(&self.source.source)))?;
        let vectors =
            self.source.vectors(|_| 0, console)?.most_frequent(self.words.unwrap_or(usize::MAX), |_| true)?;
        let busy = console.busy("clustering");
        let clustering =
            self.clusterer.run(&vectors, self.clusters.unwrap_or(default_count(vectors.len())))?;
        drop(busy);
        match &self.output {
            Some(output) => {
                clustering.write(output).map_err(Into::into).and_then(|()| console.wrote(&[output]))
            }
            None => {
                console.result(|| json!({ "clusters": as_json(&clustering) }), || listing(&clustering, 15))
            }
        }
    }
}

pub fn as_json(clustering: &Clustering) -> Value {
    let member = |(label, similarity): &(String, f32)| json!({ "label": label, "similarity": similarity });
    clustering.clusters.iter().map(|members| members.iter().map(member).collect::<Value>()).collect()
}

/// A line for each cluster, with at most this many of its words.
pub fn listing(clustering: &Clustering, most: usize) -> String {
    let line = |(members, number): (&Vec<(String, f32)>, usize)| {
        let rest = (members.len() > most).then(|| format!("… {} more", print::count(members.len() - most)));
        [
            number.to_string(),
            members
                .iter()
                .take(most)
                .map(|member| member.0.clone())
                .chain(rest)
                .collect::<Vec<_>>()
                .join(", "),
        ]
    };
    print::table("><", clustering.clusters.iter().zip(1..).map(line))
}
