use std::path::PathBuf;

use anyhow::Result;
use polyad::{Comparison, Model, Pair};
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
        console.result(|| as_json(&comparison), || text(&comparison, &first))
    }
}

fn as_json(comparison: &Comparison) -> Value {
    let pair = |&Pair { first, second, congruence, .. }: &Pair| json!({ "first": first + 1, "second": second + 1, "congruence": congruence });
    json!({ "score": comparison.score, "pairs": comparison.pairs.iter().map(pair).collect::<Value>() })
}

fn text(comparison: &Comparison, model: &Model) -> String {
    let tops: Vec<_> = (0..model.order()).map(|mode| model.top_rows(mode, 2)).collect();
    let mut rows = vec![["first", "second", "congruence", "leading labels of the first"].map(String::from)];
    for pair in &comparison.pairs {
        let labels = model.modes().iter().zip(&tops).map(|(mode, tops)| {
            tops[pair.first].iter().map(|&(row, _)| mode.label(row)).collect::<Vec<_>>().join(", ")
        });
        let [first, second] = [pair.first, pair.second].map(|component| (component + 1).to_string());
        rows.push([first, second, format!("{:.3}", pair.congruence), labels.collect::<Vec<_>>().join(" | ")]);
    }
    format!("factor match score {:.4}\n\n{}", comparison.score, print::table(">>><", rows))
}
