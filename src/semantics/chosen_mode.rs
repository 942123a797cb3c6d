//! Which mode holds the words, when the caller does not say.

use crate::{Mode, Note};

/// A mode that was chosen to hold the words.
///
/// Each way of choosing panics if it is given no modes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChosenMode {
    /// Its position.
    pub mode: usize,
    /// Which mode it is, unless the words in question left no doubt.
    pub notes: Vec<Note>,
}

impl ChosenMode {
    /// The first mode.
    pub fn first(modes: &[Mode]) -> Self {
        Self::best(modes, |_| 0)
    }

    /// The first mode that has all these words. Failing that, the one that has the most from the start.
    pub fn having(modes: &[Mode], words: &[impl AsRef<str>]) -> Self {
        Self::knowing(modes, |mode| {
            words.iter().take_while(|word| modes[mode].find(word.as_ref()).is_some()).count()
        })
    }

    /// As [`ChosenMode::having`], for a caller that itself counts the words that each mode has.
    pub fn knowing(modes: &[Mode], count_in: impl Fn(usize) -> usize) -> Self {
        let mut chosen = Self::best(modes, &count_in);
        let ties = (0..modes.len()).filter(|&mode| count_in(mode) == count_in(chosen.mode)).count();
        if ties == 1 {
            chosen.notes.clear();
        }
        chosen
    }

    /// The first of the modes with the highest score.
    pub(crate) fn best(modes: &[Mode], score: impl Fn(usize) -> usize) -> Self {
        let mode = (0..modes.len()).rev().max_by_key(|&mode| score(mode)).unwrap_or(0);
        Self { mode, notes: vec![Note::ChoseMode { name: modes[mode].name().to_owned() }] }
    }
}
