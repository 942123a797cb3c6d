use std::path::PathBuf;

use anyhow::Result;
use polyad::eval::{self, ClusterReport, WordClass};
use polyad::semantics::{Clusterer, Clustering};
use polyad::{Mode, ReadOptions};
use serde_json::{Value, json};

use crate::cli::cluster;
use crate::cli::console::Console;
use crate::cli::print;
use crate::cli::words::{WordSource, of_class};

/// Entropy and purity of clusters, against a list of words and their classes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad eval clusters nouns.tsv.gz concrete-nouns.tsv --weight pmi")]
pub struct Args {
    #[command(flatten)]
    clusterer: Clusterer,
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
        let listed = || lists.iter().flat_map(|(_, list)| list.clusters.iter().flatten());
        let has_most =
            |mode: &Mode| 2 * listed().filter(|word| mode.find(&word.0).is_some()).count() > listed().count();
        let vectors = self
            .source
            .vectors(|mode| 2 * usize::from(has_most(mode)) + of_class(WordClass::Noun)(mode), console)?;
        let judge = |(name, classes): (String, Clustering)| {
            Ok((name, eval::clusters(&vectors, &classes, &self.clusterer)?))
        };
        let reports = lists.into_iter().map(judge).collect::<Result<Vec<(String, ClusterReport)>>>()?;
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
                    cluster::listing(&first.clustering, 15),
                    print::with_coverage(&table, first.words, "words", first.coverage)
                )
            },
        )
    }
}
