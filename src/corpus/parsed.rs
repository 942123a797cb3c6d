//! Encodes what each context needs of a parsed sentence.

use super::conllu::{Sentence, Word};
use super::dependencies::{Dependency, plain_relation};
use super::encoded::{Encoder, flag};
use super::options::{Context, Count, Slot, Token};
use super::svo::{Frame, particles};

const NOUNS: &[&str] = &["NOUN", "PROPN"];
const CONTENT_WORDS: &[&str] = &["NOUN", "PROPN", "VERB", "ADJ", "ADV"];

/// Buffers that outlive a sentence.
#[derive(Default)]
pub(super) struct Parser {
    label: String,
    /// Each word's position, with the relation and the other word of each of its dependencies.
    features: Vec<(usize, [u32; 2])>,
}

struct Reader<'a, 'b> {
    count: &'a Count,
    sentence: &'a Sentence<'a>,
    encoder: &'a mut Encoder<'b>,
    label: &'a mut String,
}

impl Parser {
    pub fn read(&mut self, count: &Count, sentence: &Sentence, encoder: &mut Encoder) {
        let mut reader = Reader { count, sentence, encoder, label: &mut self.label };
        let positions = 0..sentence.words.len();
        match count.context {
            Context::Svo => {
                for verb in positions {
                    reader.frame(verb);
                }
            }
            Context::VerbObject | Context::VerbPreposition => {
                for noun in positions {
                    reader.expression(noun);
                }
            }
            Context::Syntax => {
                reader.dependencies(CONTENT_WORDS, |encoder, _, [word, relation, other]| {
                    encoder.push(word, 0);
                    if count.tensor {
                        encoder.push(relation, 0);
                        encoder.push(other, 0);
                    } else {
                        encoder.push_joined(relation, other, 0);
                    }
                });
            }
            Context::Interleaved => {
                self.features.clear();
                reader.dependencies(NOUNS, |_, noun, [_, relation, other]| {
                    self.features.push((noun, [relation, other]))
                });
                self.features.sort_by_key(|&(noun, _)| noun);
                reader.words(&self.features);
            }
            Context::Window | Context::Trigram | Context::Document => reader.words(&[]),
        }
    }
}

impl Reader<'_, '_> {
    /// Whether a word has one of the parts of speech that were asked for, or else of the usual ones.
    fn is_one_of(&self, word: &Word, asked: &[String], usual: &[&str]) -> bool {
        match asked {
            [] => {
                usual.contains(&word.part_of_speech) || self.count.pronouns && word.part_of_speech == "PRON"
            }
            _ => asked.iter().any(|tag| tag.eq_ignore_ascii_case(word.part_of_speech)),
        }
    }

    fn spelling<'w>(&self, word: &Word<'w>) -> &'w str {
        if self.count.token == Some(Token::Form) { word.form } else { word.lemma }
    }

    fn word(&mut self, at: usize) -> Option<u32> {
        self.encoder.word(self.spelling(&self.sentence.words[at]))
    }

    /// As `word`, but a verb comes with its particles.
    fn predicate(&mut self, at: usize) -> Option<u32> {
        let id = self.word(at)?;
        let by_lemma = self.count.token != Some(Token::Form);
        let mut particles = particles(self.sentence, at, by_lemma).peekable();
        if particles.peek().is_none() {
            return Some(id);
        }
        let label =
            particles.fold(self.encoder.text(id).to_owned(), |label, particle| label + "_" + &particle);
        self.encoder.word(&label)
    }

    fn noun(&mut self, at: usize) -> Option<u32> {
        if self.is_one_of(&self.sentence.words[at], &self.count.context_pos, NOUNS) {
            self.word(at)
        } else {
            None
        }
    }

    /// Prepositions are no stop words, since they stand for a relation.
    fn preposition(&mut self, prefix: &str, at: usize, suffix: &str) -> u32 {
        self.label.clear();
        self.label.push_str(prefix);
        self.label.extend(self.sentence.words[at].lemma.chars().flat_map(char::to_lowercase));
        self.label.push_str(suffix);
        self.encoder.label(self.label)
    }

    fn frame(&mut self, verb: usize) -> Option<()> {
        if self.sentence.words[verb].part_of_speech != "VERB" {
            return None;
        }
        let frame = Frame::of(self.sentence, verb, &self.count.with)?;
        let mut tuples = vec![vec![self.predicate(verb)?]];
        let mut slots: Vec<Vec<Vec<u32>>> = Vec::new();
        let indirect = self.count.with.contains(&Slot::IndirectObject).then_some(&frame.indirect_objects);
        for nouns in [&frame.subjects, &frame.objects].into_iter().chain(indirect) {
            slots.push(nouns.iter().filter_map(|&at| Some(vec![self.noun(at)?])).collect());
        }
        if self.count.with.contains(&Slot::Preposition) {
            let phrase =
                |&(at, noun): &(usize, usize)| Some(vec![self.preposition("", at, ""), self.noun(noun)?]);
            slots.push(frame.phrases.iter().filter_map(phrase).collect());
        }
        for fillers in slots {
            let filled = |tuple: &Vec<u32>| {
                fillers.iter().map(|filler| [&tuple[..], filler].concat()).collect::<Vec<_>>()
            };
            tuples = tuples.iter().flat_map(filled).collect();
        }
        for id in tuples.into_iter().flatten() {
            self.encoder.push(id, 0);
        }
        Some(())
    }

    fn expression(&mut self, noun: usize) -> Option<()> {
        let wanted = if self.count.context == Context::VerbObject { "obj" } else { "prep" };
        if !self.is_one_of(&self.sentence.words[noun], &self.count.context_pos, NOUNS) {
            return None;
        }
        let Dependency { head, preposition, .. } = Dependency::of(self.sentence, noun).filter(|found| {
            found.relation == wanted && self.sentence.words[found.head].part_of_speech == "VERB"
        })?;
        let (verb, noun) = (self.predicate(head)?, self.word(noun)?);
        match preposition.map(|at| self.preposition("", at, "")) {
            Some(preposition) => self.encoder.push_joined(verb, preposition, 0),
            None => self.encoder.push(verb, 0),
        }
        self.encoder.push(noun, 0);
        Some(())
    }

    /// Calls `visit` for each end of each dependency, with that word's position, and with the word,
    /// the relation and the other word.
    fn dependencies(&mut self, usual: &[&str], mut visit: impl FnMut(&mut Encoder, usize, [u32; 3])) {
        let (count, sentence) = (self.count, self.sentence);
        let is_wanted = |found: &Dependency| {
            count.relations.is_empty()
                || count
                    .relations
                    .iter()
                    .any(|name| plain_relation(name).eq_ignore_ascii_case(found.relation))
        };
        // In an interleaved count, `context_pos` is about the window.
        let partners = if count.context == Context::Syntax { &count.context_pos[..] } else { &[] };
        for at in 0..sentence.words.len() {
            let is_target =
                |reader: &Self, at: usize| reader.is_one_of(&sentence.words[at], &count.pos, usual);
            let is_partner =
                |reader: &Self, at: usize| reader.is_one_of(&sentence.words[at], partners, CONTENT_WORDS);
            let (as_target, as_partner) = (is_target(self, at), is_partner(self, at));
            if !as_target && !as_partner {
                continue;
            }
            let Some(Dependency { head, dependent, relation, preposition }) =
                Dependency::of(sentence, at).filter(is_wanted)
            else {
                continue;
            };
            let ends = [as_partner && is_target(self, head), as_target && is_partner(self, head)];
            if !ends.contains(&true) {
                continue;
            }
            let (Some(head_id), Some(dependent_id)) = (self.predicate(head), self.predicate(dependent))
            else {
                continue;
            };
            // Coordination is the same from both ends.
            let inverse = if relation == "conj" { "" } else { "-of" };
            let views = [(head, head_id, dependent_id, ""), (dependent, dependent_id, head_id, inverse)];
            for ((position, word, other, suffix), _) in views.into_iter().zip(ends).filter(|end| end.1) {
                let relation = match preposition {
                    Some(at) => self.preposition("prep:", at, suffix),
                    None => {
                        self.label.clear();
                        self.label.extend([relation, suffix]);
                        self.encoder.label(self.label)
                    }
                };
                visit(self.encoder, position, [word, relation, other]);
            }
        }
    }

    /// Each word but punctuation, followed by its `features`.
    fn words(&mut self, mut features: &[(usize, [u32; 2])]) {
        let count = self.count;
        for (at, word) in self.sentence.words.iter().enumerate() {
            let (own, later) =
                features.split_at(features.iter().take_while(|feature| feature.0 == at).count());
            features = later;
            let is_punctuation = word.part_of_speech == "PUNCT"
                || matches!(word.part_of_speech, "_" | "SPACE" | "X")
                    && !word.form.contains(char::is_alphanumeric);
            if is_punctuation {
                continue;
            }
            let Some(id) = self.word(at) else { continue };
            let is_among = |asked: &[String]| asked.is_empty() || self.is_one_of(word, asked, &[]);
            let (is_target, is_context) = match count.context {
                Context::Interleaved => (
                    self.is_one_of(word, &count.pos, NOUNS),
                    self.is_one_of(word, &count.context_pos, CONTENT_WORDS),
                ),
                _ => (is_among(&count.pos), is_among(&count.context_pos)),
            };
            self.encoder.push(id, word_flags(count.context, is_target, is_context));
            for &(_, [relation, other]) in own {
                self.encoder.push_joined(relation, other, flag(1));
            }
        }
    }
}

/// The modes that a word of running text may fill.
pub(super) fn word_flags(context: Context, is_target: bool, is_context: bool) -> u32 {
    let as_context = match context {
        Context::Window => flag(1),
        Context::Trigram => flag(1) | flag(2),
        Context::Interleaved => flag(2),
        _ => 0,
    };
    (u32::from(is_target) * flag(0)) | (u32::from(is_context) * as_context)
}
