use std::path::PathBuf;

use anyhow::Result;
use polyad::Count;
use serde_json::json;

use super::print::{self, Console};
use super::shared::TensorOutput;

/// Count tuples in a parsed corpus
///
/// A passive counts as its active, coordinated words each count, and a particle joins its verb,
/// as in give_up.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad count corpus.conllu --context svo -o svo.tsv.gz
  polyad count part-*.conllu.gz --pronouns | head")]
pub struct Args {
    /// CoNLL-U files, plain or packed; - is standard input
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    #[command(flatten)]
    count: Count,
    #[command(flatten)]
    output: TensorOutput,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        let format = self.output.check(&self.corpus, console)?;
        let busy = console.busy("counting");
        let (tensor, size) = self.count.run(&self.corpus)?;
        drop(busy);
        let sentences = print::counted(size.sentences as usize, "sentence", "sentences");
        console.note(&format!("read {sentences}, {}", print::counted(size.words as usize, "word", "words")));
        self.output.write(&tensor, format, json!(size), console)
    }
}
