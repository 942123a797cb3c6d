//! The corpus as numbers. It is read once into this form, so that the vocabulary can be settled
//! before anything is counted, even if it comes from a pipe.

use std::collections::HashSet;

use hashbrown::HashMap;

use crate::pages::{Frozen, Spool};
use crate::tensor::{Interner, composed, push_part};
use crate::{Error, Result};

/// A string's number in its thread's lexicon, under flags for the modes that it may fill.
/// The items of a tuple have no flags: their places tell.
pub(super) type Item = u32;

pub(super) const ID_BITS: u32 = 29;
/// Stands between two units.
pub(super) const BREAK: Item = Item::MAX;

pub(super) const fn flag(mode: usize) -> Item {
    1 << (ID_BITS + mode as u32)
}

pub(super) fn id_of(item: Item) -> usize {
    (item & (flag(0) - 1)) as usize
}

/// A stop word as it is matched.
pub(super) fn folded(word: &str) -> String {
    composed(&word.to_lowercase()).replace('’', "'")
}

/// Where one chunk of a file lies in its thread's items.
#[derive(Clone, Debug)]
pub(super) struct Block {
    /// The file's number, then the chunk's.
    pub place: (usize, usize),
    pub items: std::ops::Range<usize>,
}

/// Encodes one thread's part of the corpus.
pub(super) struct Encoder<'a> {
    stop_words: &'a HashSet<String>,
    /// Whether labels are to be in lower case.
    pub lowers: bool,
    /// Strings as they stood in the text, with the number of their label, unless it is a stop word.
    spellings: [(Interner, Vec<Option<u32>>); 2],
    lexicon: Interner,
    /// The numbers of labels such as `obj+wine`, by those of their parts.
    joined: HashMap<[u32; 2], u32>,
    /// Items of the current chunk that are still only the first part of such a label, with the second.
    unjoined: Vec<(usize, u32)>,
    /// Whether units consist of tuples, not of running text.
    has_tuples: bool,
    /// By mode, then by string.
    counts: Vec<Vec<u64>>,
    /// Those of the current chunk.
    items: Vec<Item>,
    spool: Spool<Item>,
    blocks: Vec<Block>,
    pub sentences: u64,
    pub words: u64,
}

/// One thread's part of the corpus.
pub(super) struct EncodedCorpus {
    pub lexicon: Interner,
    pub counts: Vec<Vec<u64>>,
    pub items: Frozen<Item>,
    pub blocks: Vec<Block>,
}

impl<'a> Encoder<'a> {
    pub fn new(modes: usize, has_tuples: bool, stop_words: &'a HashSet<String>, spool: Spool<Item>) -> Self {
        Self {
            stop_words,
            lowers: false,
            spellings: Default::default(),
            lexicon: Interner::default(),
            joined: HashMap::new(),
            unjoined: Vec::new(),
            has_tuples,
            counts: vec![Vec::new(); modes],
            items: Vec::new(),
            spool,
            blocks: Vec::new(),
            sentences: 0,
            words: 0,
        }
    }

    /// The number of a label that is taken as it is.
    pub fn label(&mut self, label: &str) -> u32 {
        self.lexicon.id(label)
    }

    /// The number of a word's label, unless it is a stop word. Each spelling is looked at once.
    #[inline]
    pub fn word(&mut self, word: &str) -> Option<u32> {
        if !self.lowers && self.stop_words.is_empty() && !word.is_empty() {
            return Some(self.lexicon.id(word));
        }
        let (spellings, ids) = &mut self.spellings[usize::from(self.lowers)];
        let spelling = spellings.id(word) as usize;
        if spelling == ids.len() {
            let is_stop =
                word.is_empty() || !self.stop_words.is_empty() && self.stop_words.contains(&folded(word));
            let label = if self.lowers { word.to_lowercase().into() } else { std::borrow::Cow::from(word) };
            ids.push((!is_stop).then(|| self.lexicon.id(&label)));
        }
        ids[spelling]
    }

    pub fn text(&self, id: u32) -> &str {
        self.lexicon.get(id)
    }

    #[inline]
    pub fn push(&mut self, id: u32, flags: Item) {
        self.items.push(id | flags);
    }

    /// Encodes the label `first+second`.
    pub fn push_joined(&mut self, first: u32, second: u32, flags: Item) {
        self.unjoined.push((self.items.len(), second));
        self.push(first, flags);
    }

    pub fn push_break(&mut self) {
        self.items.push(BREAK);
    }

    /// Joining and counting miss the cache. In loops of their own, many misses overlap.
    fn join(&mut self) {
        let (lexicon, mut label) = (&mut self.lexicon, String::new());
        for (at, second) in self.unjoined.drain(..) {
            let first = id_of(self.items[at]) as u32;
            let id = self.joined.entry([first, second]).or_insert_with(|| {
                label.clear();
                push_part(&mut label, lexicon.get(first), true);
                push_part(&mut label, lexicon.get(second), false);
                lexicon.push(&label)
            });
            self.items[at] ^= first ^ *id;
        }
    }

    fn count(&mut self) {
        let modes = self.counts.len();
        for (mode, counts) in self.counts.iter_mut().enumerate() {
            counts.resize(self.lexicon.len(), 0);
            let items = self.items.iter().filter(|&&item| item != BREAK);
            if self.has_tuples {
                for &id in items.skip(mode).step_by(modes) {
                    counts[id as usize] += 1;
                }
            } else {
                for &item in items {
                    counts[id_of(item)] += u64::from(item & flag(mode) != 0);
                }
            }
        }
    }

    pub fn end_chunk(&mut self, place: (usize, usize)) -> Result<()> {
        self.join();
        if self.lexicon.len() >= id_of(BREAK) {
            return Err(Error::too_large(format!(
                "the corpus has more than {} distinct labels",
                id_of(BREAK)
            )));
        }
        self.count();
        let start = self.spool.len();
        self.blocks.push(Block { place, items: start..start + self.items.len() });
        self.spool.extend(&self.items)?;
        self.items.clear();
        Ok(())
    }

    pub fn finish(self) -> Result<EncodedCorpus> {
        Ok(EncodedCorpus {
            lexicon: self.lexicon,
            counts: self.counts,
            items: self.spool.finish()?,
            blocks: self.blocks,
        })
    }
}
