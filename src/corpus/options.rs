//! What to count, and the check of the options against each other.

use std::path::PathBuf;
use std::str::FromStr;

use bytesize::ByteSize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use crate::tensor::Cuts;
use crate::{Choice, Error, Result};

/// What is counted together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Context {
    /// Verb × subject × object
    #[default]
    Svo,
    /// Word × (relation, word), from both ends of each dependency
    Syntax,
    /// Word × word, within --window
    Window,
    /// Word × document
    Document,
    /// Word × left word × right word, within --window
    Trigram,
    /// (Verb, preposition) × noun
    VerbPreposition,
    /// Verb × direct object
    VerbObject,
    /// Three matrices over nouns, their dependencies and the words within --window
    Interleaved,
}

impl Choice for Context {}

/// How far a word's context reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// This many words to each side, within the sentence.
    Words(usize),
    /// The whole of a sentence, paragraph or other unit.
    Whole(Unit),
}

impl FromStr for Window {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let words = text.parse().ok().filter(|&words| words > 0).map(Self::Words);
        (words.or_else(|| Unit::named(text).map(Self::Whole)))
            .ok_or("give a number of words from 1, or sentence, line or paragraph")
    }
}

/// A stretch of a corpus. Each also ends where a larger one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Unit {
    /// By Unicode's rules, or as CoNLL-U has it
    Sentence,
    /// A line of plain text, or a sentence of CoNLL-U
    Line,
    /// Up to a blank line, or to CoNLL-U's `# newpar`
    Paragraph,
    /// Up to CoNLL-U's `# newdoc`, or else the file
    Document,
    /// The file
    File,
}

impl Choice for Unit {}

/// Where a word's window lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Side {
    /// Before and after it
    #[default]
    Both,
    /// Before it
    Left,
    /// After it
    Right,
}

impl Choice for Side {}

/// What a verb may have besides its subject and object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Slot {
    /// One more mode
    #[strum(to_string = "indirect-object", serialize = "iobj")]
    IndirectObject,
    /// Two more modes: a preposition and its object
    #[strum(to_string = "preposition", serialize = "pp")]
    Preposition,
}

impl Choice for Slot {}

/// Which column of CoNLL-U names a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Token {
    /// As a dictionary lists it
    Lemma,
    /// As it stands in the text
    Form,
}

impl Choice for Token {}

/// What happens to capital letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Case {
    /// They become small ones
    Lower,
    /// They stay
    Keep,
}

impl Choice for Case {}

/// How a corpus of plain text or CoNLL-U is counted.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let corpus = folder.path().join("corpus.txt");
/// # std::fs::write(&corpus, "Dogs chase cats.")?;
/// use polyad::{Context, Count, Window};
///
/// let mut count = Count::default();
/// (count.context, count.window) = (Context::Window, Some(Window::Words(1)));
/// assert_eq!(count.run(&[corpus])?.tensors[0].nonzeros(), 4);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Count {
    /// What to count. Only window, document and trigram can do without a parse
    pub context: Context,
    /// A number of words within the sentence, or a whole sentence, line or paragraph [default: 2;
    /// 1 for trigram; for interleaved, the paragraph if the corpus marks any, else the sentence]
    pub window: Option<Window>,
    /// For window: where it lies
    pub side: Side,
    /// For document: what makes one [default: document]
    pub by: Option<Unit>,
    /// For svo: more modes. Only clauses that fill them are counted
    pub with: Vec<Slot>,
    /// For syntax: make word × relation × word, not a matrix
    pub tensor: bool,
    /// For syntax and interleaved: only these relations, as in nsubj,obj,amod,prep
    pub relations: Vec<String>,

    /// What names a word [default: lemma in CoNLL-U]
    pub token: Option<Token>,
    /// Letter case [default: keep for lemmas, lower for forms]
    pub case: Option<Case>,
    /// The parts of speech of the first mode's words, as in NOUN,PROPN
    pub pos: Vec<String>,
    /// The parts of speech of their contexts
    pub context_pos: Vec<String>,
    /// Count pronouns in dependencies too
    pub pronouns: bool,
    /// A file of words to take out, in any letter case. Windows close up over them
    pub stop_list: Option<PathBuf>,
    /// Leave out the labels that occur less often than this
    pub min_word_count: u64,
    /// The entries and labels to leave out. In a window, a label's frequency is the word's own.
    pub cuts: Cuts,

    /// Whether sentences of plain text run on over line ends [default: by each file's look]
    pub wrapped: Option<bool>,
    /// The encoding of text that is not UTF-8 and has no byte order mark, such as windows-1252
    pub encoding: Option<String>,
    /// About how much memory the counts may take before they spill to disk [default: a quarter of all]
    pub memory: Option<ByteSize>,
    /// The folder that they spill to [default: the output's, or else the system's temporary one]
    pub scratch: Option<PathBuf>,
}

impl Count {
    /// Refuses an option that the context would ignore.
    pub(super) fn check(&self) -> Result<()> {
        use Context::*;
        let uses: [(bool, &str, &[Context]); 8] = [
            (self.window.is_some(), "--window", &[Window, Trigram, Interleaved]),
            (self.side != Side::Both, "--side", &[Window]),
            (self.by.is_some(), "--by", &[Document]),
            (!self.with.is_empty(), "--with", &[Svo]),
            (self.tensor, "--tensor", &[Syntax]),
            (!self.relations.is_empty(), "--relations", &[Syntax, Interleaved]),
            (!self.pos.is_empty(), "--pos", &[Syntax, Window, Document, Trigram, Interleaved]),
            (
                !self.context_pos.is_empty(),
                "--context-pos",
                &[Svo, Syntax, Window, Trigram, VerbPreposition, VerbObject, Interleaved],
            ),
        ];
        match uses.iter().find(|(is_given, _, contexts)| *is_given && !contexts.contains(&self.context)) {
            Some((_, option, contexts)) => {
                let names: Vec<&str> = contexts.iter().map(|context| context.name()).collect();
                Err(Error::options(format!("{option} has no meaning in this context"))
                    .with_hint(format!("it goes with --context {}", names.join(" or "))))
            }
            None => self.cuts.most_labels(self.mode_names().len()).map(drop),
        }
    }

    /// The vocabularies that the count's tuples draw on.
    pub(super) fn mode_names(&self) -> Vec<&'static str> {
        let slot = |slot, names: &'static [&str]| if self.with.contains(&slot) { names } else { &[] };
        match self.context {
            Context::Svo => [
                &["verb", "subject", "object"],
                slot(Slot::IndirectObject, &["indirect_object"]),
                slot(Slot::Preposition, &["preposition", "prepositional_object"]),
            ]
            .concat(),
            Context::Syntax if self.tensor => vec!["word", "relation", "context"],
            Context::Syntax => vec!["word", "dependency"],
            Context::Window => vec!["word", "context"],
            Context::Document => vec!["word", "document"],
            Context::Trigram => vec!["word", "left", "right"],
            Context::VerbPreposition => vec!["verb+preposition", "noun"],
            Context::VerbObject => vec!["verb", "object"],
            Context::Interleaved => vec!["noun", "dependency", "word"],
        }
    }

    /// The vocabularies of each tensor's modes.
    pub(super) fn tensors(&self) -> Vec<Vec<usize>> {
        match self.context {
            Context::Interleaved => vec![vec![0, 1], vec![0, 2], vec![1, 2]],
            _ => vec![(0..self.mode_names().len()).collect()],
        }
    }

    pub(super) fn needs_parse(&self) -> bool {
        !matches!(self.context, Context::Window | Context::Document | Context::Trigram)
    }

    /// Whether reading yields whole tuples, not running text.
    pub(super) fn has_tuples(&self) -> bool {
        self.needs_parse() && self.context != Context::Interleaved
    }

    /// The stretch of text that is counted as one.
    pub(super) fn unit(&self) -> Unit {
        match (self.context, self.window) {
            (Context::Document, _) => self.by.unwrap_or(Unit::Document),
            (_, Some(Window::Whole(unit))) => unit,
            (Context::Interleaved, None) => Unit::Paragraph,
            _ => Unit::Sentence,
        }
    }

    /// How many words of its unit a word sees to each side.
    pub(super) fn reach(&self) -> usize {
        match (self.context, self.window) {
            (_, Some(Window::Words(words))) => words,
            (Context::Window, None) => 2,
            (Context::Trigram, None) => 1,
            _ => usize::MAX,
        }
    }
}
