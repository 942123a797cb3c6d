//! From plain text or CoNLL-U to counts, in three steps: the threads encode the corpus as
//! numbers, the vocabulary is settled, and the threads tally the tuples of each stretch.

mod conllu;
mod contexts;
mod dependencies;
mod encoded;
mod files;
mod options;
mod parsed;
mod plain;
mod svo;
mod tags;
mod tally;

mod units;
mod vocabulary;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use serde::Serialize;

use self::encoded::{Encoder, Item};
use self::files::{CorpusReader, Worker};
pub use self::options::{Case, Context, Count, Side, Slot, Token, Unit, Window};
use self::tally::{Key, Tally, key_bits};
use self::vocabulary::Corpus;
use crate::limits::machine_memory;
use crate::pages::Spool;
use crate::tensor::{Cuts, Mode, Tensor};
use crate::{Error, Hint, Result, Setting, Value, message};

/// The most that the threads keep in memory of the corpus itself.
const MOST_ENCODED_BYTES: u64 = 64 << 20;

/// How much text was counted.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CorpusSize {
    /// The number of sentences.
    pub sentences: u64,
    /// The number of words. In CoNLL-U, punctuation marks are among them.
    pub words: u64,
}

/// The result of a count.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Counted {
    /// One tensor, or the three matrices of [`Context::Interleaved`].
    pub tensors: Vec<Tensor>,
    /// The size of the corpus.
    pub size: CorpusSize,
}

/// Where a count stands.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum CountProgress {
    /// It is reading the corpus.
    Reading {
        /// The bytes read so far, as they are stored.
        bytes: u64,
        /// All of them, unless some come from a pipe.
        total: Option<u64>,
    },
    /// It is tallying tuples.
    Tallying {
        /// The stretches of the corpus that are done.
        done: usize,
        /// All of them.
        total: usize,
    },
}

impl Count {
    /// Counts files and folders, plain or compressed, in parallel. `-` is standard input.
    pub fn run(&self, paths: &[impl AsRef<Path>]) -> Result<Counted> {
        self.run_with(paths, |_| ControlFlow::Continue(()))
    }

    /// As [`Count::run`], calling `watch` from any thread as the work goes on. It may stop it.
    pub fn run_with(
        &self,
        paths: &[impl AsRef<Path>],
        watch: impl Fn(CountProgress) -> ControlFlow<()> + Sync,
    ) -> Result<Counted> {
        self.check()?;
        let folder = self.scratch.clone().unwrap_or_else(std::env::temp_dir);
        let stop_words = match &self.stop_list {
            Some(path) => files::stop_words(path, self.encoding.as_deref())?,
            None => HashSet::new(),
        };
        let threads = rayon::current_num_threads();
        let held = (self.budget() / 4).min(MOST_ENCODED_BYTES) as usize / size_of::<Item>() / threads;
        let worker = |_| {
            Ok(Worker::new(
                self,
                Encoder::new(
                    self.mode_names().len(),
                    self.has_tuples(),
                    &stop_words,
                    Spool::new(held, &folder)?,
                ),
            ))
        };
        let mut workers = (0..threads).map(worker).collect::<Result<Vec<_>>>()?;
        CorpusReader { count: self, files: &files::list(paths)?, watch: &watch }.run(&mut workers)?;
        tags::UnseenTags::check(&workers.iter().map(|worker| &worker.unseen_tags).collect::<Vec<_>>())?;

        let sum = |part: fn(&Encoder) -> u64| workers.iter().map(|worker| part(&worker.encoder)).sum();
        let size =
            CorpusSize { sentences: sum(|encoder| encoder.sentences), words: sum(|encoder| encoder.words) };
        let corpus = Corpus::settle(
            self,
            workers.into_iter().map(|worker| worker.encoder.finish()).collect::<Result<_>>()?,
        )?;
        let modes: Vec<Vec<Mode>> = self
            .tensors()
            .iter()
            .map(|modes| modes.iter().map(|&mode| corpus.modes[mode].clone()).collect())
            .collect();
        let tensors = match modes.iter().map(|modes| key_bits(modes).iter().sum()).max().unwrap_or(0) {
            ..=64 => self.tally::<u64>(&corpus, &modes, &folder, &watch),
            65..=128 => self.tally::<u128>(&corpus, &modes, &folder, &watch),
            _ => Err(Error::too_large("the modes' lengths multiply to more than 2^128")
                .with_hint(Hint::pass(Setting::Keep))),
        };
        let mut tensors = tensors?.ok_or_else(|| self.nothing_found(size))?;
        if self.context == Context::Document {
            let keep = vec![0, self.cuts.most_labels(2)?[1]];
            tensors[0] = tensors[0].cut(&Cuts { min_count: 0.0, keep })?;
        }
        Ok(Counted { tensors, size })
    }

    fn budget(&self) -> u64 {
        self.memory.map_or(machine_memory() / 4, |bytes| bytes.0.min(machine_memory()))
    }

    fn tally<K: Key>(
        &self,
        corpus: &Corpus,
        modes: &[Vec<Mode>],
        folder: &Path,
        watch: &(impl Fn(CountProgress) -> ControlFlow<()> + Sync),
    ) -> Result<Option<Vec<Tensor>>> {
        let (threads, total, next) = (rayon::current_num_threads(), corpus.blocks(), AtomicUsize::new(0));
        let bytes = self.budget() / (threads * modes.len()) as u64;
        let of_thread = |_| {
            let mut tallies: Vec<Tally<K>> =
                modes.iter().map(|modes| Tally::new(modes, bytes, folder)).collect();
            loop {
                let done = next.fetch_add(1, Ordering::Relaxed);
                if done >= total {
                    break;
                }
                let add = |tensor: usize, rows: &[u32]| tallies[tensor].add(rows);
                let tallied = Error::unless_onward(watch(CountProgress::Tallying { done, total }))
                    .and_then(|()| contexts::for_each_tuple(self, corpus, done, add));
                if let Err(error) = tallied {
                    // The other threads then find no block left.
                    next.store(total, Ordering::Relaxed);
                    return Err(error);
                }
            }
            for tally in &mut tallies {
                tally.sort()?;
            }
            Ok(tallies.into_iter())
        };
        let mut by_thread =
            (0..threads).into_par_iter().with_max_len(1).map(of_thread).collect::<Result<Vec<_>>>()?;
        let tensor = |modes: &Vec<Mode>| {
            tally::tensor(
                by_thread.iter_mut().filter_map(Iterator::next).collect(),
                modes,
                self.cuts.min_count,
                folder,
            )
        };
        modes.iter().map(tensor).collect()
    }

    fn nothing_found(&self, size: CorpusSize) -> Error {
        let error =
            Error::data(format!("the {} sentences hold nothing to count in this context", size.sentences));
        if self.cuts != Cuts::default() || self.min_word_count > 1 {
            error
                .with_hint(Hint::Lower(Setting::MinCount))
                .with_hint(Hint::Lower(Setting::MinWordCount))
                .with_hint(Hint::Raise(Setting::Keep))
        } else if self.needs_parse() {
            error.with_hint(message![
                "the corpus needs parts of speech and dependency relations, and pronouns count only with ",
                Setting::Pronouns.to(Value::On)
            ])
        } else {
            error.with_hint(message![
                "check ",
                Setting::Pos,
                " and ",
                Setting::StopList,
                ", if you gave them"
            ])
        }
    }
}
