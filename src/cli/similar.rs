use std::path::PathBuf;

use anyhow::Result;
use polyad::semantics::{ChosenMode, Measure, Neighbour, Neighbours, Vectors};
use polyad::{Choice, is_standard_output};
use serde_json::{Value, json};

use super::console::Console;
use super::output::check_table_output;
use super::print;
use super::terms::choice;
use super::words::WordSource;

/// Find the words that are most like a word
#[derive(clap::Args)]
#[command(after_help = "Examples:
  polyad similar nouns.tsv.gz bank --weight pmi
  polyad similar svo.safetensors drink --measure jensen-shannon
  polyad similar lsa.safetensors --all --top 20 -o neighbours.tsv")]
pub struct Args {
    #[command(flatten)]
    words: WordSource,
    /// The word. With more, its similarity to each of those
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    word: Vec<String>,
    /// Write every word's neighbours as a table
    #[arg(long, help_heading = None)]
    all: bool,
    /// The neighbours of each word
    #[arg(long, default_value_t = Neighbours::TOP, value_name = "N", help_heading = None)]
    top: usize,
    /// How vectors are compared
    #[arg(long, default_value = Measure::default().name(), ignore_case = true, help_heading = None, value_parser = choice::<Measure>())]
    measure: Measure,
    /// The table of --all; - is standard output
    #[arg(long, short, default_value = "-", conflicts_with = "word", help_heading = None)]
    output: PathBuf,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<()> {
        check_table_output(&self.output, std::slice::from_ref(&self.words.source))?;
        let vectors = self.words.vectors(|modes| ChosenMode::having(modes, &self.word), console)?;
        let words = self.word.iter().map(|word| vectors.find(word)).collect::<polyad::Result<Vec<_>>>()?;
        let near = match words[..] {
            [] => return self.write_all(&vectors, console),
            [word] => {
                let neighbours = vectors.neighbours(word, self.top, self.measure)?;
                console.notes(&neighbours.notes);
                neighbours.nearest
            }
            [word, ref others @ ..] => {
                let near = |&other: &usize| {
                    Ok(Neighbour { word: other, score: vectors.similarity(word, other, self.measure)? })
                };
                others.iter().map(near).collect::<Result<_>>()?
            }
        };

        console.result(
            || json!({ "word": self.word[0], "mode": vectors.mode().name(), "measure": self.measure, "results": as_json(&vectors, &near) }),
            || {
                let rows = near.iter().map(|near| [vectors.label(near.word).into_owned(), format!("{:.4}", near.score)]);
                print::table("<>", [[vectors.mode().name().to_owned(), self.measure.name().to_owned()]].into_iter().chain(rows))
            },
        )
    }

    fn write_all(&self, vectors: &Vectors, console: &Console) -> Result<()> {
        let busy = console.busy("comparing");
        if console.json && is_standard_output(&self.output) {
            let all = vectors.all_neighbours(self.top, self.measure)?;
            let of_word = |(word, near): (usize, &Vec<Neighbour>)| json!({ "word": vectors.label(word), "results": as_json(vectors, near) });
            return console.result(
                || json!({ "words": all.iter().enumerate().map(of_word).collect::<Value>() }),
                String::new,
            );
        }
        vectors.write_neighbours(self.top, self.measure, &self.output)?;
        drop(busy);
        console.wrote(&[&self.output])
    }
}

fn as_json(vectors: &Vectors, near: &[Neighbour]) -> Value {
    near.iter().map(|near| json!({ "label": vectors.label(near.word), "score": near.score })).collect()
}
