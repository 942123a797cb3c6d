//! The options that say what to count.

use std::path::PathBuf;

use bytesize::ByteSize;
use polyad::{Case, Choice, Context, Count, Side, Slot, Token, Unit, Window};

use super::terms::choice;
use super::treatment::CutArgs;

#[derive(clap::Args)]
pub struct CountArgs {
    /// What to count. Only window, document and trigram can do without a parse
    #[arg(long, default_value = Context::default().name(), value_parser = choice::<Context>(), ignore_case = true, help_heading = "The context")]
    context: Context,
    /// A number of words within the sentence, or a whole sentence, line or paragraph [default: 2;
    /// 1 for trigram; for interleaved, the paragraph if the corpus marks any, else the sentence]
    #[arg(long, alias = "width", value_name = "N|UNIT", help_heading = "The context")]
    window: Option<Window>,
    /// For window: where it lies
    #[arg(long, default_value = Side::default().name(), ignore_case = true, help_heading = "The context", value_parser = choice::<Side>())]
    side: Side,
    /// For document: what makes one [default: document]
    #[arg(long, value_name = "UNIT", ignore_case = true, help_heading = "The context", value_parser = choice::<Unit>())]
    by: Option<Unit>,
    /// For svo: more modes. Only clauses that fill them are counted
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "SLOTS",
        ignore_case = true,
        help_heading = "The context", value_parser = choice::<Slot>())]
    with: Vec<Slot>,
    /// For syntax: make word × relation × word, not a matrix
    #[arg(long, help_heading = "The context")]
    tensor: bool,
    /// For syntax and interleaved: only these relations, as in nsubj,obj,amod,prep
    #[arg(long, value_delimiter = ',', help_heading = "The context")]
    relations: Vec<String>,

    /// What names a word [default: lemma in CoNLL-U]
    #[arg(long, ignore_case = true, help_heading = "The words", value_parser = choice::<Token>())]
    token: Option<Token>,
    /// Letter case [default: keep for lemmas, lower for forms]
    #[arg(long, ignore_case = true, help_heading = "The words", value_parser = choice::<Case>())]
    case: Option<Case>,
    /// The parts of speech of the first mode's words, as in NOUN,PROPN
    #[arg(long, value_delimiter = ',', value_name = "TAGS", help_heading = "The words")]
    pos: Vec<String>,
    /// The parts of speech of their contexts
    #[arg(long, value_delimiter = ',', value_name = "TAGS", help_heading = "The words")]
    context_pos: Vec<String>,
    /// Count pronouns in dependencies too
    #[arg(long, help_heading = "The words")]
    pronouns: bool,
    /// A file of words to take out, in any letter case. Windows close up over them
    #[arg(long, alias = "stop-words", value_name = "FILE", help_heading = "The words")]
    stop_list: Option<PathBuf>,
    /// Leave out the labels that occur less often than this
    #[arg(
        long,
        default_value_t,
        hide_default_value = true,
        value_name = "COUNT",
        help_heading = "The words"
    )]
    min_word_count: u64,
    /// The entries and labels to leave out. In a window, a label's frequency is the word's own.
    #[command(flatten, next_help_heading = "The words")]
    cuts: CutArgs,

    /// Whether sentences of plain text run on over line ends [default: by each file's look]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true, help_heading = "Reading the corpus")]
    wrapped: Option<bool>,
    /// The encoding of text that is not UTF-8 and has no byte order mark, such as windows-1252
    #[arg(long, help_heading = "Reading the corpus")]
    encoding: Option<String>,
    /// About how much memory the counts may take before they spill to disk [default: a quarter of all]
    #[arg(long, value_name = "BYTES", help_heading = "Reading the corpus")]
    memory: Option<ByteSize>,
    /// The folder that they spill to [default: the output's, or else the system's temporary one]
    #[arg(long, value_name = "FOLDER", help_heading = "Reading the corpus")]
    scratch: Option<PathBuf>,
}

impl CountArgs {
    pub fn count(self) -> Count {
        Count {
            context: self.context,
            window: self.window,
            side: self.side,
            by: self.by,
            with: self.with,
            tensor: self.tensor,
            relations: self.relations,
            token: self.token,
            case: self.case,
            pos: self.pos,
            context_pos: self.context_pos,
            pronouns: self.pronouns,
            stop_list: self.stop_list,
            min_word_count: self.min_word_count,
            cuts: self.cuts.cuts(),
            wrapped: self.wrapped,
            encoding: self.encoding,
            memory: self.memory,
            scratch: self.scratch,
        }
    }
}
