//! Catches a mistyped part of speech or relation, which would otherwise just count nothing.

use super::conllu::Sentence;
use super::dependencies::plain_relation;
use super::options::Count;
use crate::{Error, Result};

const PARTS_OF_SPEECH: &str =
    "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X";
const RELATIONS: &str = "acl advcl advmod amod appos aux case cc ccomp clf compound conj cop csubj det \
    discourse dislocated expl fixed flat iobj mark nmod nsubj nummod obj obl orphan poss prep vocative xcomp";

/// The names that were asked for, are not Universal Dependencies', and have not been met in the corpus.
pub(super) struct UnseenTags {
    parts_of_speech: Vec<String>,
    relations: Vec<String>,
}

impl UnseenTags {
    pub fn new(count: &Count) -> Self {
        fn outside(usual: &str, asked: impl Iterator<Item = String>) -> Vec<String> {
            asked.filter(|name| !usual.split(' ').any(|usual| usual.eq_ignore_ascii_case(name))).collect()
        }
        Self {
            parts_of_speech: outside(PARTS_OF_SPEECH, count.pos.iter().chain(&count.context_pos).cloned()),
            relations: outside(RELATIONS, count.relations.iter().map(|name| plain_relation(name).into())),
        }
    }

    pub fn meet(&mut self, sentence: &Sentence) {
        let words = || sentence.words.iter();
        self.parts_of_speech.retain(|tag| !words().any(|word| tag.eq_ignore_ascii_case(word.part_of_speech)));
        self.relations
            .retain(|name| !words().any(|word| name.eq_ignore_ascii_case(plain_relation(word.relation))));
    }

    /// Fails on a name that none of the threads has met.
    pub fn check(threads: &[&Self]) -> Result<()> {
        let check = |what: &str, usual: &str, of: fn(&Self) -> &Vec<String>| match of(threads[0])
            .iter()
            .find(|name| threads.iter().all(|own| of(own).contains(name)))
        {
            Some(name) => Err(Error::options(format!("the corpus has no {what} {name:?}"))
                .with_hint(format!("the usual ones are {usual}"))),
            None => Ok(()),
        };
        check("part of speech", PARTS_OF_SPEECH, |own| &own.parts_of_speech)?;
        check("relation", RELATIONS, |own| &own.relations)
    }
}
