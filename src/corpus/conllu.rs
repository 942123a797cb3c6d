//! CoNLL-U: ten tab-separated columns per word, and a blank line after each sentence.

use memchr::memrchr_iter;

use super::options::Unit;
use crate::io::text::quoted;
use crate::{Error, Result};

const COLUMNS: usize = 10;

pub(super) struct Word<'a> {
    pub form: &'a str,
    /// The form, where the lemma is missing.
    pub lemma: &'a str,
    pub part_of_speech: &'a str,
    pub features: &'a str,
    /// The position of its head in the sentence. The root has none.
    pub head: Option<usize>,
    pub relation: &'a str,
    pub line: u64,
    first_dependent: Option<usize>,
    next_sibling: Option<usize>,
}

impl Word<'_> {
    /// Whether the lemma has a particle that the form lacks, as `op_bellen` has beside `belt`.
    pub fn includes_particle(&self, particle: &str) -> bool {
        let has = |text: &str| {
            text.starts_with(particle) || text.split(['_', ' ']).skip(1).any(|part| part == particle)
        };
        let is_prefixed = self.lemma.len() >= particle.len() + 3;
        is_prefixed && has(self.lemma) && !has(&self.form.to_lowercase())
    }
}

#[derive(Default)]
pub(super) struct Sentence<'a> {
    pub words: Vec<Word<'a>>,
    /// The largest unit that its comments say it begins.
    pub begins: Option<Unit>,
    /// The id of the document that it begins, if that has one.
    pub document: Option<&'a str>,
}

impl<'a> Sentence<'a> {
    /// The positions of a word's dependents that have one of these relations.
    pub fn dependents(&self, head: usize, relations: &[&str]) -> impl Iterator<Item = usize> {
        let all = std::iter::successors(self.words[head].first_dependent, |&at| self.words[at].next_sibling);
        all.filter(|&at| relations.contains(&self.words[at].relation))
    }

    fn link(&mut self) {
        for at in (0..self.words.len()).rev() {
            if let Some(head) = self.words[at].head {
                self.words[at].next_sibling = self.words[head].first_dependent.replace(at);
            }
        }
    }

    fn note(&mut self, comment: &'a str) {
        match comment.split([' ', '=']).next() {
            Some("newpar") => self.begins = self.begins.max(Some(Unit::Paragraph)),
            Some("newdoc") => {
                self.begins = Some(Unit::Document);
                self.document = comment.split_once('=').map(|(_, id)| id.trim_ascii());
            }
            _ => {}
        }
    }
}

/// Whether the first line that is no comment is a word's.
pub(super) fn is_conllu(head: &str) -> bool {
    let first =
        head.split(['\n', '\r']).map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    first.is_some_and(|line| line.starts_with(['0', '1']) && line.split('\t').count() >= COLUMNS - 2)
}

/// The end of the last whole sentence.
pub(super) fn cut(bytes: &[u8], newline: u8) -> Option<usize> {
    let ends = memrchr_iter(newline, bytes);
    ends.clone()
        .zip(ends.skip(1))
        .find(|&(end, start)| bytes[start..end].trim_ascii().is_empty())
        .map(|(end, _)| end + 1)
}

/// The places of tabs and line ends. Cells are too short to pay for a search each.
fn cell_ends(bytes: &[u8], newline: u8) -> impl Iterator<Item = usize> {
    let mask = move |block: &[u8]| {
        let mut marks = [0; 64];
        for (mark, &byte) in marks.iter_mut().zip(block) {
            *mark = u8::from(byte == b'\t' || byte == newline);
        }
        // The product gathers the low bits of eight bytes in the top one.
        let bits = |marks: &[u8; 8]| u64::from_le_bytes(*marks).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        marks.as_chunks().0.iter().rev().fold(0, |mask, marks| mask << 8 | bits(marks))
    };
    let (mut blocks, mut start, mut left) = (bytes.chunks(64).zip((0..).step_by(64)), 0, 0u64);
    std::iter::from_fn(move || {
        while left == 0 {
            (left, start) = blocks.next().map(|(block, start)| (mask(block), start))?;
        }
        let at = start + left.trailing_zeros() as usize;
        left &= left - 1;
        Some(at)
    })
}

pub(super) fn for_each_sentence(
    text: &str,
    first_line: u64,
    newline: u8,
    mut visit: impl FnMut(&Sentence) -> Result<()>,
) -> Result<()> {
    let mut sentence = Sentence::default();
    let mut finish = |sentence: &mut Sentence| {
        let len = sentence.words.len();
        if let Some(word) = sentence.words.iter().find(|word| word.head.is_some_and(|head| head >= len)) {
            return Err(Error::data(format!("the word's head lies outside its sentence of {len} words"))
                .on_line(word.line));
        }
        if len > 0 {
            sentence.link();
            visit(sentence)?;
            (sentence.begins, sentence.document) = (None, None);
        }
        sentence.words.clear();
        Ok(())
    };
    let (mut cells, mut count, mut start, mut line) = ([""; COLUMNS], 0, 0, first_line);
    for end in cell_ends(text.as_bytes(), newline).chain([text.len()]) {
        cells[count.min(COLUMNS - 1)] = &text[start..end];
        (count, start) = (count + 1, end + 1);
        if text.as_bytes().get(end) == Some(&b'\t') {
            continue;
        }
        cells[0] = cells[0].trim_start_matches('\u{feff}');
        if cells[..count.min(COLUMNS)].iter().all(|cell| cell.trim_ascii().is_empty()) {
            finish(&mut sentence)?;
        } else if let Some(comment) = cells[0].strip_prefix('#') {
            sentence.note(comment.trim_ascii());
        } else {
            sentence.words.extend(
                word(&cells, count, sentence.words.len(), line).map_err(|error| error.on_line(line))?,
            );
        }
        (count, line) = (0, line + 1);
    }
    finish(&mut sentence)
}

/// `None` for a multiword token (`3-4`) or an empty node (`8.1`), which are not words.
fn word<'a>(
    cells: &[&'a str; COLUMNS],
    count: usize,
    position: usize,
    line: u64,
) -> Result<Option<Word<'a>>> {
    let &[id, form, lemma, part_of_speech, _, features, head, relation, ..] = cells;
    if count < COLUMNS {
        let help = "a parser such as spaCy or Stanza turns plain text into CoNLL-U";
        return Err(Error::data(format!(
            "CoNLL-U has {COLUMNS} tab-separated columns, but this line has {count}"
        ))
        .with_hint(help));
    }
    match id.trim_ascii().parse::<usize>() {
        Ok(id) if id == position + 1 => {}
        Err(_) if id.starts_with(|c: char| c.is_ascii_digit()) && id.contains(['-', '.']) => return Ok(None),
        _ => {
            return Err(Error::data(format!(
                "the id is {}, but this is word {} of its sentence",
                quoted(id),
                position + 1
            )));
        }
    }
    let head = match head.trim_ascii() {
        "_" => None,
        head => head
            .parse::<usize>()
            .map_err(|_| Error::data(format!("the head {} is not a word's id", quoted(head))))?
            .checked_sub(1),
    };
    let lemma = if matches!(lemma.trim_ascii(), "_" | "") { form } else { lemma }.trim_ascii();
    Ok(Some(Word {
        form,
        lemma,
        part_of_speech: part_of_speech.trim_ascii(),
        features,
        head,
        relation: relation.trim_ascii(),
        line,
        first_dependent: None,
        next_sibling: None,
    }))
}
