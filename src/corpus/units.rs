//! Marks where the sentences, paragraphs or documents that are counted as one begin.

use super::encoded::{Encoder, flag};
use super::options::Unit;

/// The state within one chunk of a file.
pub(super) struct Units<'a> {
    unit: Unit,
    /// The file's name, if each unit is to be labelled as a document.
    file: Option<&'a str>,
    is_unit_over: bool,
    is_sentence_over: bool,
    /// The line on which the last unit began, and its number among that line's.
    last: (u64, u64),
}

impl<'a> Units<'a> {
    pub fn new(unit: Unit, file: Option<&'a str>, is_first_chunk: bool) -> Self {
        Self { unit, file, is_unit_over: is_first_chunk, is_sentence_over: is_first_chunk, last: (0, 0) }
    }

    /// A chunk of plain text begins within a line, whose earlier sentences it does not know. So its own
    /// get numbers that no other chunk's can have.
    pub fn resume_line(&mut self, line: u64, chunk: usize) {
        if chunk > 0 && self.unit == Unit::Sentence {
            self.last = (line, 1_000_000_000 * chunk as u64);
        }
    }

    /// Ends a unit of this size, and so all smaller ones.
    #[inline]
    pub fn end(&mut self, size: Unit) {
        self.is_unit_over |= size >= self.unit;
        self.is_sentence_over = true;
    }

    /// Ends a unit, but not the sentence that runs on past it.
    #[inline]
    pub fn end_only(&mut self, size: Unit) {
        self.is_unit_over |= size == self.unit;
    }

    /// Comes before each word. A unit that begins here is labelled by its `name`, or else its line.
    #[inline]
    pub fn go_on(&mut self, line: u64, name: Option<&str>, encoder: &mut Encoder) {
        encoder.sentences += u64::from(std::mem::take(&mut self.is_sentence_over));
        if std::mem::take(&mut self.is_unit_over) {
            self.begin(line, name, encoder);
        }
    }

    /// A unit that ended at the very end of a chunk must not run on into the next.
    pub fn finish(mut self, line: impl FnOnce() -> u64, encoder: &mut Encoder) {
        if self.is_unit_over {
            self.begin(line(), None, encoder);
        }
    }

    fn begin(&mut self, line: u64, name: Option<&str>, encoder: &mut Encoder) {
        encoder.push_break();
        if let Some(file) = self.file {
            self.last = (line, if line == self.last.0 { self.last.1 + 1 } else { 1 });
            let label = match name {
                Some(name) if self.unit == Unit::Document => format!("{file}:{name}"),
                None if self.unit == Unit::Document => file.to_owned(),
                _ if self.unit == Unit::File => file.to_owned(),
                _ if self.last.1 > 1 => format!("{file}:{line}:{}", self.last.1),
                _ => format!("{file}:{line}"),
            };
            let id = encoder.label(&label);
            encoder.push(id, flag(1));
        }
    }
}
