//! From plain text or CoNLL-U to counts, in three steps: the threads write the corpus down as
//! numbers, the vocabulary is settled, and the threads tally the tuples of each stretch.

mod conllu;
mod contexts;
mod dependencies;
mod files;
mod options;
mod parsed;
mod plain;
mod svo;
mod tags;
mod tally;
mod transcript;
mod units;
mod vocabulary;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use serde::Serialize;

use self::files::{Reading, Worker};
pub use self::options::{Case, Context, Count, Side, Slot, Token, Unit, Window};
use self::tally::{Key, Tally, key_bits};
use self::transcript::{Item, Scribe};
use self::vocabulary::Corpus;
use crate::limits::machine_memory;
use crate::pages::Spool;
use crate::tensor::{Cuts, Mode, Tensor};
use crate::{Error, Result};

/// The most that the threads keep in memory of the corpus itself.
const MOST_TRANSCRIPT_BYTES: u64 = 64 << 20;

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
    /// Counts files and folders, plain or packed, in parallel. `-` is standard input.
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
        let stop_words =
            self.stop_list.as_ref().map(|path| files::stop_words(path, self.encoding.as_deref()));
        let (stop_words, threads) =
            (stop_words.transpose()?.unwrap_or_default(), rayon::current_num_threads());
        let held = (self.budget() / 4).min(MOST_TRANSCRIPT_BYTES) as usize / size_of::<Item>() / threads;
        let worker = |_| {
            Ok(Worker::new(
                self,
                Scribe::new(
                    self.mode_names().len(),
                    self.has_tuples(),
                    &stop_words,
                    Spool::new(held, &folder)?,
                ),
            ))
        };
        let mut workers = (0..threads).map(worker).collect::<Result<Vec<_>>>()?;
        Reading { count: self, files: &files::list(paths)?, watch: &watch }.run(&mut workers)?;
        tags::Strangers::check(&workers.iter().map(|worker| &worker.strangers).collect::<Vec<_>>())?;

        let sum = |part: fn(&Scribe) -> u64| workers.iter().map(|worker| part(&worker.scribe)).sum();
        let size =
            CorpusSize { sentences: sum(|scribe| scribe.sentences), words: sum(|scribe| scribe.words) };
        let corpus = Corpus::settle(
            self,
            workers.into_iter().map(|worker| worker.scribe.finish()).collect::<Result<_>>()?,
        )?;
        let modes: Vec<Vec<Mode>> = self
            .tensors()
            .iter()
            .map(|modes| modes.iter().map(|&mode| corpus.modes[mode].clone()).collect())
            .collect();
        let tensors =
            match modes.iter().map(|modes| key_bits(modes).iter().sum()).max().unwrap_or(0) {
                ..=64 => self.tally::<u64>(&corpus, &modes, &folder, &watch),
                65..=128 => self.tally::<u128>(&corpus, &modes, &folder, &watch),
                _ => Err(Error::too_large("the modes' lengths multiply to more than 2^128")
                    .with_hint("pass --keep")),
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
        let share = |_| {
            let mut tallies: Vec<Tally<K>> =
                modes.iter().map(|modes| Tally::new(modes, bytes, folder)).collect();
            for done in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&block| block < total)
            {
                Error::unless_onward(watch(CountProgress::Tallying { done, total }))
                    .and_then(|()| {
                        contexts::for_each_tuple(self, corpus, done, |tensor, rows| tallies[tensor].add(rows))
                    })
                    .inspect_err(|_| next.store(total, Ordering::Relaxed))?;
            }
            tallies.iter_mut().try_for_each(Tally::sort)?;
            Ok(tallies.into_iter())
        };
        let mut shares =
            (0..threads).into_par_iter().with_max_len(1).map(share).collect::<Result<Vec<_>>>()?;
        let tensor = |modes: &Vec<Mode>| {
            tally::tensor(
                shares.iter_mut().filter_map(Iterator::next).collect(),
                modes,
                self.cuts.min_count,
                folder,
            )
        };
        modes.iter().map(tensor).collect()
    }

    fn nothing_found(&self, size: CorpusSize) -> Error {
        let is_cut = self.cuts != Cuts::default() || self.min_word_count > 1;
        let help = match self.needs_parse() {
            _ if is_cut => "lower --min-count or --min-word-count, or raise --keep",
            true => {
                "the corpus needs parts of speech and dependency relations, and pronouns count only with --pronouns"
            }
            false => "check --pos and --stop-list, if you gave them",
        };
        Error::data(format!("the {} sentences hold nothing to count in this context", size.sentences))
            .with_hint(help)
    }
}
