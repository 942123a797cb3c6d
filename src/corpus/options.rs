//! What to count, and the check of the options against each other.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use bytesize::ByteSize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use crate::tensor::Cuts;
use crate::{Choice, Error, Hint, Result, Setting, message};

/// What is counted together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Context {
    /// Verb × subject × object.
    #[default]
    Svo,
    /// Word × (relation, word), from both ends of each dependency.
    Syntax,
    /// Word × word, within a window.
    Window,
    /// Word × document.
    Document,
    /// Word × left word × right word, within a window.
    Trigram,
    /// (Verb, preposition) × noun.
    VerbPreposition,
    /// Verb × direct object.
    VerbObject,
    /// Three matrices over nouns, their dependencies and the words within a window.
    Interleaved,
}

impl Choice for Context {}

/// How far a word's context reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
    /// By Unicode's rules, or as CoNLL-U has it.
    Sentence,
    /// A line of plain text, or a sentence of CoNLL-U.
    Line,
    /// Up to a blank line, or to CoNLL-U's `# newpar`.
    Paragraph,
    /// Up to CoNLL-U's `# newdoc`, or else the file.
    Document,
    /// The file.
    File,
}

impl Choice for Unit {}

/// Where a word's window lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Side {
    /// Before and after it.
    #[default]
    Both,
    /// Before it.
    Left,
    /// After it.
    Right,
}

impl Choice for Side {}

/// What a verb may have besides its subject and object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Slot {
    /// One more mode.
    #[strum(to_string = "indirect-object", serialize = "iobj")]
    IndirectObject,
    /// Two more modes: a preposition and its object.
    #[strum(to_string = "preposition", serialize = "pp")]
    Preposition,
}

impl Choice for Slot {}

/// Which column of CoNLL-U names a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Token {
    /// As a dictionary lists it.
    Lemma,
    /// As it stands in the text.
    Form,
}

impl Choice for Token {}

/// What happens to capital letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Case {
    /// They become small ones.
    Lower,
    /// They stay.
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
    /// What to count. Only windows, documents and trigrams can do without a parse.
    pub context: Context,
    /// How far a word's context reaches. By default that is 2 words, and 1 for trigrams. For
    /// [`Context::Interleaved`] it is the paragraph if the corpus marks any, and otherwise the sentence.
    pub window: Option<Window>,
    /// Where the window of [`Context::Window`] lies.
    pub side: Side,
    /// What makes one document of [`Context::Document`]. By default it is [`Unit::Document`].
    pub by: Option<Unit>,
    /// More modes for [`Context::Svo`]. Only clauses that fill them are counted.
    pub with: Vec<Slot>,
    /// Whether [`Context::Syntax`] makes word × relation × word, and not a matrix.
    pub tensor: bool,
    /// The relations that [`Context::Syntax`] and [`Context::Interleaved`] count, such as `nsubj` and
    /// `prep`. With none, they count all.
    pub relations: Vec<String>,

    /// What names a word. In CoNLL-U it is the lemma by default.
    pub token: Option<Token>,
    /// What happens to capital letters. By default lemmas keep them, and forms do not.
    pub case: Option<Case>,
    /// The parts of speech of the first mode's words, such as `NOUN` and `PROPN`.
    pub pos: Vec<String>,
    /// The parts of speech of their contexts.
    pub context_pos: Vec<String>,
    /// Whether pronouns count in dependencies too.
    pub pronouns: bool,
    /// A file of words to take out, in any letter case. Windows close up over them.
    pub stop_list: Option<PathBuf>,
    /// Labels that occur less often than this are left out.
    pub min_word_count: u64,
    /// The entries and labels to leave out. In a window, a label's frequency is the word's own.
    pub cuts: Cuts,

    /// Whether sentences of plain text run on over line ends. By default each file's first lines tell.
    pub wrapped: Option<bool>,
    /// The encoding of text that is not UTF-8 and has no byte order mark, such as windows-1252.
    pub encoding: Option<String>,
    /// About how much memory the counts may take before they spill to disk. By default it is a
    /// quarter of the machine's.
    pub memory: Option<ByteSize>,
    /// The folder that they spill to. By default it is the system's temporary one, and
    /// [`Count::spill_beside`] picks a better one.
    pub scratch: Option<PathBuf>,
}

impl Count {
    /// Spills to the folder of the file that the counts will be written to, because the system's
    /// temporary folder is often small, or in memory. It changes nothing if [`Count::scratch`] is set, or
    /// if the output is not a plain file.
    pub fn spill_beside(&mut self, output: &Path) -> Result<()> {
        let is_file = crate::is_plain_file(output) && (output.is_file() || !output.exists());
        if self.scratch.is_none() && is_file {
            self.scratch = std::path::absolute(output)?.parent().map(Into::into);
        }
        Ok(())
    }

    /// Refuses an option that the context would ignore.
    pub(super) fn check(&self) -> Result<()> {
        use Context::*;
        let uses: [(bool, Setting, &[Context]); 8] = [
            (self.window.is_some(), Setting::Window, &[Window, Trigram, Interleaved]),
            (self.side != Side::Both, Setting::Side, &[Window]),
            (self.by.is_some(), Setting::By, &[Document]),
            (!self.with.is_empty(), Setting::With, &[Svo]),
            (self.tensor, Setting::Tensor, &[Syntax]),
            (!self.relations.is_empty(), Setting::Relations, &[Syntax, Interleaved]),
            (!self.pos.is_empty(), Setting::Pos, &[Syntax, Window, Document, Trigram, Interleaved]),
            (
                !self.context_pos.is_empty(),
                Setting::ContextPos,
                &[Svo, Syntax, Window, Trigram, VerbPreposition, VerbObject, Interleaved],
            ),
        ];
        for (is_given, setting, contexts) in uses {
            if is_given && !contexts.contains(&self.context) {
                let names: Vec<&str> = contexts.iter().map(|context| context.name()).collect();
                return Err(Error::inapplicable(setting, Setting::Context.to(self.context))
                    .with_hint(Hint::LeaveOut(setting))
                    .with_hint(message!["set ", Setting::Context, " to ", names.join(" or ")]));
            }
        }
        self.cuts.most_labels(self.mode_names().len()).map(drop)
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
