use std::path::PathBuf;

use anyhow::Result;
use polyad::{Model, Pair};
use serde_json::{Value, json};

use super::console::Console;
use super::print;

/// Match two models' components, and give the factor match score
///
/// Two components' congruence is the product of their columns' cosines. The score is its mean over
/// the best one-to-one matching: 1 if the models differ only in order and weights.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad compare seed-1.safetensors seed-2.safetensors")]
pub struct Args {
    /// A file written by `polyad fit`
    first: PathBuf,
    /// Another, of any rank. Rows are matched by their labels
    second: PathBuf,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let (first, second) = (Model::load(&self.first)?, Model::load(&self.second)?);
        let comparison = first.compare(&second)?;
        console.result(
            || {
                let pair = |pair: &Pair| json!({ "first": pair.first + 1, "second": pair.second + 1, "congruence": pair.congruence });
                json!({ "score": comparison.score, "pairs": comparison.pairs.iter().map(pair).collect::<Value>() })
            },
            || {
                let tops: Vec<_> = (0..first.order()).map(|mode| first.top_rows(mode, 2)).collect();
                let row = |pair: &Pair| {
                    let labels = first.modes().iter().zip(&tops).map(|(mode, tops)| {
                        tops[pair.first].iter().map(|&(row, _)| mode.label(row)).collect::<Vec<_>>().join(", ")
                    });
                    let [ours, theirs] = [pair.first, pair.second].map(|component| (component + 1).to_string());
                    [ours, theirs, format!("{:.3}", pair.congruence), labels.collect::<Vec<_>>().join(" | ")]
                };
                let header = ["first", "second", "congruence", "leading labels of the first"].map(String::from);
                let table = print::table(">>><", std::iter::once(header).chain(comparison.pairs.iter().map(row)));
                format!("factor match score {:.4}\n\n{table}", comparison.score)
            },
        )
    }
}
