//! From a parsed corpus to counts.

mod conllu;
mod svo;

use std::path::Path;

use serde::Serialize;

use self::conllu::Sentence;
use crate::io::source::{Source, Text, display_name};
use crate::pages::Space;
use crate::tensor::{Builder, Tensor};
use crate::{Error, Result};

/// What is counted together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Context {
    /// Verb × subject × object, by lemma
    #[default]
    Svo,
}

/// How a corpus in CoNLL-U is counted.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct Count {
    /// What to count
    #[arg(long, value_enum, default_value_t)]
    pub context: Context,
    /// Count pronouns as subjects and objects too
    #[arg(long)]
    pub pronouns: bool,
    /// The encoding of text that is not UTF-8 and has no byte order mark, such as windows-1252
    #[arg(long)]
    pub encoding: Option<String>,
}

/// How much text was counted.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CorpusSize {
    /// The number of sentences.
    pub sentences: u64,
    /// The number of words, punctuation included.
    pub words: u64,
}

impl Count {
    /// Counts files, plain or packed, in parallel. `-` is standard input.
    pub fn run(&self, paths: &[impl AsRef<Path>]) -> Result<(Tensor, CorpusSize)> {
        let worker = |_| (Builder::new(svo::MODES.len(), Space::Memory), CorpusSize::default(), false);
        let mut workers: Vec<_> = (0..rayon::current_num_threads()).map(worker).collect();
        for path in paths.iter().map(AsRef::as_ref) {
            let mut count = || {
                let text = Text::new(Source::open(path)?, self.encoding.as_deref())?;
                let newline = text.newline;
                text.for_each_chunk(
                    &mut workers,
                    |bytes| conllu::cut(bytes, newline),
                    |(builder, size, any), chunk, line| {
                        conllu::for_each_sentence(chunk, line, newline, |sentence: &Sentence| {
                            (size.sentences, size.words) =
                                (size.sentences + 1, size.words + sentence.words.len() as u64);
                            svo::for_each_triple(sentence, self.pronouns, |triple| {
                                *any = true;
                                builder.push(triple.into_iter(), 1.0)
                            })
                        })
                    },
                )
            };
            count().map_err(|error: Error| error.in_file(display_name(path)))?;
        }
        let sum = |part: fn(&CorpusSize) -> u64| workers.iter().map(|(_, size, _)| part(size)).sum();
        let size = CorpusSize { sentences: sum(|size| size.sentences), words: sum(|size| size.words) };
        if !workers.iter().any(|&(.., any)| any) {
            let cause =
                format!("none of the {} sentences has a verb with a subject and an object", size.sentences);
            return Err(Error::data(cause).with_help(
                "the corpus needs dependency relations, and pronouns count only with --pronouns",
            ));
        }
        let builders = workers.into_iter().map(|(builder, ..)| builder).collect();
        Ok((Builder::finish(builders, svo::MODES.map(String::from).into())?, size))
    }
}
