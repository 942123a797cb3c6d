//! Plain text as words and sentences, by Unicode's rules (UAX 29).
//!
//! Those rules are slow to apply, but never join words across a space. So they are applied once to
//! each distinct run between spaces, and again only where such a run may end a sentence.

use memchr::memrchr;
use unicode_segmentation::UnicodeSegmentation;

use super::encoded::Encoder;
use super::options::Unit;
use super::units::Units;
use crate::tensor::Interner;

/// A place where a chunk can end: after a letter and before a space, where no boundary is pending.
pub(super) fn cut(bytes: &[u8], newline: u8) -> Option<usize> {
    let follows_letter = |at: usize| {
        let last = bytes[at.saturating_sub(4)..at].utf8_chunks().last();
        last.is_some_and(|last| last.valid().ends_with(char::is_alphabetic))
    };
    let after_word = (1..bytes.len()).rev().find(|&at| bytes[at].is_ascii_whitespace() && follows_letter(at));
    let after_line = || Some(bytes[..memrchr(newline, bytes)?].trim_ascii_end().len()).filter(|&at| at > 0);
    after_word
        .or_else(after_line)
        .or_else(|| bytes.iter().rposition(u8::is_ascii_whitespace).filter(|&at| at > 0))
}

/// Whether the text is prose whose sentences run on over line ends, and not one unit per line.
pub(super) fn looks_wrapped(head: &str, newline: u8) -> bool {
    const ENDS: [char; 3] = ['.', '!', '?'];
    let lines = || head.split(newline as char).map(str::trim);
    let breaks = || lines().zip(lines().skip(1)).filter(|(line, next)| !line.is_empty() && !next.is_empty());
    let runs_on = |(line, next): &(&str, &str)| {
        !line.trim_end_matches(['"', '\'', '”', '’', ')']).ends_with(ENDS)
            && next.starts_with(|first: char| first.is_alphabetic() && !first.is_uppercase())
    };
    let sentence_ends = head.split_whitespace().filter(|run| run.ends_with(ENDS)).count();
    // Prose has a full stop every few lines.
    10 * sentence_ends >= breaks().count() && 3 * breaks().filter(runs_on).count() >= breaks().count().max(1)
}

/// What one thread has learnt about the runs that it has met.
#[derive(Default)]
pub(super) struct Splitter {
    runs: Interner,
    known: Vec<Run>,
    /// Those of the runs that are not one word. A stop word has no number.
    words: Vec<Option<u32>>,
    snippet: String,
}

#[derive(Clone, Copy)]
enum Run {
    Word(u32),
    Other { first_word: u32, words: u32, may_end_sentence: bool },
}

/// How one file's text is laid out.
#[derive(Clone, Copy)]
pub(super) struct TextFormat {
    pub newline: u8,
    pub is_wrapped: bool,
    /// The modes that each word may fill.
    pub flags: u32,
}

impl Splitter {
    pub fn read(
        &mut self,
        text: &str,
        mut line: u64,
        format: TextFormat,
        units: &mut Units,
        encoder: &mut Encoder,
    ) {
        let (bytes, mut at) = (text.as_bytes(), 0);
        while at < bytes.len() {
            let mut line_ends = 0;
            while let Some(&byte) = bytes.get(at).filter(|byte| byte.is_ascii_whitespace()) {
                (line_ends, at) = (line_ends + u64::from(byte == format.newline), at + 1);
            }
            line += line_ends;
            match line_ends {
                0 => {}
                1 if format.is_wrapped => units.end_only(Unit::Line),
                1 => units.end(Unit::Line),
                _ => units.end(Unit::Paragraph),
            }
            let len = bytes[at..].iter().position(u8::is_ascii_whitespace).unwrap_or(bytes.len() - at);
            let (run, rest) = text[at..].split_at(len);
            at += len;
            let known = self.look_up(run, encoder);
            if !matches!(known, Run::Other { may_end_sentence: true, .. }) {
                self.write(known, line, format, units, encoder);
                continue;
            }
            let mut start = 0;
            for end in self.sentence_starts(run, rest) {
                let known = self.look_up(&run[start..end], encoder);
                self.write(known, line, format, units, encoder);
                units.end(Unit::Sentence);
                start = end;
            }
            let known = self.look_up(&run[start..], encoder);
            self.write(known, line, format, units, encoder);
        }
    }

    #[inline]
    fn write(&self, run: Run, line: u64, format: TextFormat, units: &mut Units, encoder: &mut Encoder) {
        let words = match run {
            Run::Word(id) => &[Some(id)],
            Run::Other { first_word, words, .. } => &self.words[first_word as usize..][..words as usize],
        };
        for word in words {
            units.go_on(line, None, encoder);
            encoder.words += 1;
            if let Some(id) = *word {
                encoder.push(id, format.flags);
            }
        }
    }

    #[inline]
    fn look_up(&mut self, run: &str, encoder: &mut Encoder) -> Run {
        let id = self.runs.id(run) as usize;
        if id == self.known.len() {
            self.learn(run, encoder);
        }
        self.known[id]
    }

    #[cold]
    fn learn(&mut self, run: &str, encoder: &mut Encoder) {
        let first = self.words.len();
        self.words.extend(run.replace('’', "'").unicode_words().map(|word| encoder.word(word)));
        let may_end_sentence =
            !run.chars().all(char::is_alphanumeric) && !self.sentence_starts(run, " A").is_empty();
        self.known.push(match self.words[first..] {
            [Some(id)] if !may_end_sentence => Run::Word(id),
            ref words => Run::Other { first_word: first as u32, words: words.len() as u32, may_end_sentence },
        });
    }

    /// Where sentences begin within a run, or at its end. What follows decides up to its first letter.
    fn sentence_starts(&mut self, run: &str, rest: &str) -> Vec<usize> {
        const FARTHEST: usize = 64;
        self.snippet.clear();
        self.snippet.extend([run, " "]);
        for next in rest.trim_ascii_start().chars().take(FARTHEST).chain(['A']) {
            self.snippet.push(if next.is_ascii_whitespace() { ' ' } else { next });
            if next.is_alphabetic() {
                break;
            }
        }
        let starts = self.snippet.split_sentence_bound_indices().skip(1).map(|(start, _)| start);
        starts.take_while(|&start| start <= run.len() + 1).map(|start| start.min(run.len())).collect()
    }
}
