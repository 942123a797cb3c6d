use std::path::PathBuf;

use anyhow::Result;
use polyad::ReadOptions;
use polyad::eval::{self, ClusterReport};
use polyad::semantics::Clustering;
use serde_json::{Value, json};

use crate::cli::cluster;
use crate::cli::console::Console;
use crate::cli::print;
use crate::cli::word_args::ClusterArgs;
use crate::cli::words::WordSource;

/// Entropy and purity of clusters, against a list of words and their classes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval clusters nouns.tsv.gz concrete-nouns.tsv --weight pmi")]
pub struct Args {
    #[command(flatten)]
    clusterer: ClusterArgs,
    #[command(flatten)]
    source: WordSource,
    /// A table with a column of words, and one or more of classes
    classes: PathBuf,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let mut options = ReadOptions::default();
        options.encoding.clone_from(&self.source.options.encoding);
        let lists = Clustering::read(&self.classes, &options)?;
        let vectors = self.source.vectors(|modes| eval::mode_of_classes(modes, &lists), console)?;
        let mut reports = Vec::new();
        for (name, classes) in lists {
            reports.push((name, eval::clusters(&vectors, &classes, &self.clusterer.clusterer())?));
        }
        let as_json = |(name, report): &(String, ClusterReport)| {
            print::merged([
                json!(report),
                json!({ "column": name, "clusters": cluster::as_json(&report.clustering) }),
            ])
        };
        let row = |(name, ClusterReport { classes, quality, baseline, .. }): &(String, ClusterReport)| {
            let [entropy, purity] = [quality.entropy, quality.purity].map(|score| format!("{score:.3}"));
            [
                name.clone(),
                classes.to_string(),
                entropy,
                purity,
                format!("{:.3}, {:.3}", baseline.entropy, baseline.purity),
            ]
        };
        console.result(
            || json!({ "results": reports.iter().map(as_json).collect::<Value>() }),
            || {
                let header = ["column", "classes", "entropy", "purity", "baseline: random"].map(String::from);
                let (table, first) = (
                    print::table("<>>>>", [header].into_iter().chain(reports.iter().map(row))),
                    &reports[0].1,
                );
                format!(
                    "{}\n{}",
                    cluster::listing(&first.clustering),
                    print::with_coverage(&table, first.words, "words", first.coverage)
                )
            },
        )
    }
}
