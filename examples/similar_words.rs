//! From a parsed corpus to the words that share a word's dependencies.
//!
//! `cargo run --release --example similar_words corpus.conllu bank`

use polyad::semantics::{Measure, Vectors};
use polyad::{Context, Count, Weighting};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [corpus, word] = &arguments[..] else { return Err("give a CoNLL-U file and a word".into()) };

    let mut count = Count::default();
    count.context = Context::Syntax;
    let counts = &count.run(&[corpus])?.tensors[0];

    let vectors = Vectors::of_tensor(counts, 0, Weighting::Pmi)?;
    for near in vectors.neighbours(vectors.find(word)?, 10, Measure::Cosine)? {
        println!("{}\t{:.3}", vectors.label(near.word), near.score);
    }
    Ok(())
}
