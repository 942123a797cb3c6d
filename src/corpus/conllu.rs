//! CoNLL-U: ten tab-separated columns per word, and a blank line after each sentence.

use memchr::{memchr2_iter, memrchr_iter};

use crate::io::text::quoted;
use crate::{Error, Result};

const COLUMNS: usize = 10;

pub(super) struct Word<'a> {
    form: &'a str,
    /// The form, where the lemma is missing.
    pub lemma: &'a str,
    pub part_of_speech: &'a str,
    pub features: &'a str,
    /// The position of its head in the sentence. The root has none.
    pub head: Option<usize>,
    pub relation: &'a str,
    line: u64,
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
}

impl Sentence<'_> {
    /// The positions of a word's dependents that have one of these relations.
    pub fn dependents(&self, head: usize, relations: &[&str]) -> impl Iterator<Item = usize> {
        let has_relation = move |word: &Word| word.head == Some(head) && relations.contains(&word.relation);
        self.words.iter().enumerate().filter(move |(_, word)| has_relation(word)).map(|(at, _)| at)
    }
}

/// The end of the last whole sentence.
pub(super) fn cut(bytes: &[u8], newline: u8) -> Option<usize> {
    let ends = memrchr_iter(newline, bytes);
    ends.clone()
        .zip(ends.skip(1))
        .find(|&(end, start)| bytes[start..end].trim_ascii().is_empty())
        .map(|(end, _)| end + 1)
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
            visit(sentence)?;
        }
        sentence.words.clear();
        Ok(())
    };
    let (mut cells, mut count, mut start, mut line) = ([""; COLUMNS], 0, 0, first_line);
    for end in memchr2_iter(b'\t', newline, text.as_bytes()).chain([text.len()]) {
        cells[count.min(COLUMNS - 1)] = &text[start..end];
        (count, start) = (count + 1, end + 1);
        if text.as_bytes().get(end) == Some(&b'\t') {
            continue;
        }
        cells[0] = cells[0].trim_start_matches('\u{feff}');
        if cells[..count.min(COLUMNS)].iter().all(|cell| cell.trim_ascii().is_empty()) {
            finish(&mut sentence)?;
        } else if !cells[0].starts_with('#') {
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
        .with_help(help));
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
    }))
}
