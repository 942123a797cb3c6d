//! Finds a corpus's files, and has the threads read them.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use rayon::prelude::*;
use walkdir::WalkDir;

use super::encoded::{Encoder, folded};
use super::options::{Case, Context, Count, Token, Unit};
use super::parsed::{Parser, word_flags};
use super::plain::{Splitter, TextFormat};
use super::tags::UnseenTags;
use super::units::Units;
use super::{CountProgress, conllu, plain};
use crate::io::output::folder_of;
use crate::io::source::{Source, Text, display_name, for_each_line};
use crate::{Error, Result};

/// A file below this size is left to one thread.
const SMALL_BYTES: u64 = 1 << 20;

pub(super) struct CorpusFile {
    path: PathBuf,
    /// Unknown for a pipe.
    bytes: Option<u64>,
}

fn is_named_conllu(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.split('.').skip(1).any(|extension| extension == "conllu")
}

/// The files themselves, and those below the folders, but for hidden ones. A treebank's folder
/// also holds notes and raw text, so of a folder with CoNLL-U files only those are taken.
pub(super) fn list(paths: &[impl AsRef<Path>]) -> Result<Vec<CorpusFile>> {
    let mut files = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let mut found = vec![path.to_owned()];
        if path.is_dir() {
            let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
            let visible = walk.filter_entry(|entry| {
                entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
            });
            let entries =
                visible.collect::<Result<Vec<_>, _>>().map_err(|error| Error::io(error).in_file(path))?;
            found = entries
                .into_iter()
                .filter(|entry| entry.file_type().is_file())
                .map(|entry| entry.into_path())
                .collect();
            if found.iter().any(|path| is_named_conllu(path)) {
                found.retain(|path| is_named_conllu(path));
            } else if found.is_empty() {
                return Err(Error::data("this folder holds no files").in_file(path));
            }
        }
        let bytes = |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        files.extend(found.into_iter().map(|path| CorpusFile { bytes: bytes(&path), path }));
    }
    Ok(files)
}

impl Count {
    /// Refuses an output that would replace a part of the corpus, or be read as one the next time.
    pub fn check_output(&self, corpus: &[impl AsRef<Path>], output: &Path) -> Result<()> {
        let in_its_folder = || Some(folder_of(output).canonicalize().ok()?.join(output.file_name()?));
        if !crate::is_plain_file(output) {
            return Ok(());
        }
        let Some(target) = output.canonicalize().ok().or_else(in_its_folder) else { return Ok(()) };
        for path in corpus.iter().map(AsRef::as_ref).chain(self.stop_list.as_deref()) {
            if path.canonicalize().is_ok_and(|path| target.starts_with(path))
                && (path.is_file()
                    || is_named_conllu(&target)
                    || !list(&[path])?.iter().any(|file| is_named_conllu(&file.path)))
            {
                let cause = format!("{} would be part of the input {}", output.display(), path.display());
                return Err(Error::options(cause).with_hint("write the counts elsewhere"));
            }
        }
        Ok(())
    }
}

/// The words of a stop list: one or more on a line, between spaces, commas or semicolons.
pub(super) fn stop_words(path: &Path, encoding: Option<&str>) -> Result<HashSet<String>> {
    let mut words = HashSet::new();
    for_each_line(path, encoding, |line| {
        // `#` and `|` begin comments in the lists that are passed around.
        let before_comment = &line[..line.find(['#', '|']).unwrap_or(line.len())];
        let cells = before_comment.split(|c: char| c.is_whitespace() || ",;\"".contains(c));
        let spellings = |cell: &str| [folded(cell), folded(&cell.replace('’', "'"))];
        words.extend(cells.filter(|cell| !cell.is_empty()).flat_map(spellings));
        Ok(())
    })?;
    Ok(words)
}

pub(super) struct Worker<'a> {
    pub encoder: Encoder<'a>,
    pub unseen_tags: UnseenTags,
    splitter: Splitter,
    parser: Parser,
}

impl<'a> Worker<'a> {
    pub fn new(count: &Count, encoder: Encoder<'a>) -> Self {
        Self {
            encoder,
            unseen_tags: UnseenTags::new(count),
            splitter: Splitter::default(),
            parser: Parser::default(),
        }
    }
}

pub(super) struct CorpusReader<'a> {
    pub count: &'a Count,
    pub files: &'a [CorpusFile],
    pub watch: &'a (dyn Fn(CountProgress) -> ControlFlow<()> + Sync),
}

impl CorpusReader<'_> {
    pub fn run(&self, workers: &mut [Worker]) -> Result<()> {
        let (meter, total) = (Arc::new(AtomicU64::new(0)), self.files.iter().map(|file| file.bytes).sum());
        let report = || (self.watch)(CountProgress::Reading { bytes: meter.load(Ordering::Relaxed), total });
        let read = |file: usize, workers: &mut [Worker]| {
            let path = &self.files[file].path;
            Source::open_metered(path, meter.clone())
                .and_then(|source| {
                    self.read(file, Text::new(source, self.count.encoding.as_deref())?, workers, &report)
                })
                .map_err(|error| error.in_file(display_name(path)))
        };
        let is_small = |&file: &usize| self.files[file].bytes.is_some_and(|bytes| bytes < SMALL_BYTES);
        let ((small, large), next): ((Vec<_>, Vec<_>), _) =
            ((0..self.files.len()).partition(is_small), AtomicUsize::new(0));
        let failures = workers.par_chunks_mut(1).with_max_len(1).filter_map(|worker| {
            while let Some(&file) = small.get(next.fetch_add(1, Ordering::Relaxed)) {
                if let Err(error) = read(file, worker) {
                    next.store(small.len(), Ordering::Relaxed);
                    return Some((file, error));
                }
            }
            None
        });
        if let Some((_, error)) = failures.min_by_key(|&(file, _)| file) {
            return Err(error);
        }
        for file in large {
            read(file, workers)?;
        }
        Ok(())
    }

    fn read(
        &self,
        file: usize,
        text: Text,
        workers: &mut [Worker],
        report: &(impl Fn() -> ControlFlow<()> + Sync),
    ) -> Result<()> {
        let (count, path, newline) = (self.count, &self.files[file].path, text.newline);
        let is_parsed = count.needs_parse() || is_named_conllu(path) || conllu::is_conllu(text.sample());
        let unit = if is_parsed { self.parsed_unit(text.sample())? } else { self.plain_unit()? };
        let by_form = !is_parsed || count.token == Some(Token::Form);
        let lowers = count.case.map_or(by_form, |case| case == Case::Lower);
        let is_wrapped =
            !is_parsed && count.wrapped.unwrap_or_else(|| plain::looks_wrapped(text.sample(), newline));
        let format = TextFormat { newline, is_wrapped, flags: word_flags(count.context, true, true) };
        let name = display_name(path).to_string_lossy();
        let name = (count.context == Context::Document).then_some(&*name);

        let cut =
            |bytes: &[u8]| if is_parsed { conllu::cut(bytes, newline) } else { plain::cut(bytes, newline) };
        text.for_each_numbered_chunk(
            workers,
            cut,
            |Worker { encoder, unseen_tags, splitter, parser }, chunk, line, number| {
                let mut units = Units::new(unit, name, number == 0);
                encoder.lowers = lowers;
                if is_parsed {
                    conllu::for_each_sentence(chunk, line, newline, |sentence| {
                        units.end(sentence.begins.unwrap_or(Unit::Line));
                        let line = sentence.words[0].line;
                        let by_line = (sentence.begins == Some(Unit::Document) && name.is_some())
                            .then(|| line.to_string());
                        units.go_on(line, sentence.document.or(by_line.as_deref()), encoder);
                        encoder.words += sentence.words.len() as u64;
                        unseen_tags.meet(sentence);
                        parser.read(count, sentence, encoder);
                        Ok(())
                    })?;
                } else {
                    units.resume_line(line, number);
                    splitter.read(chunk, line, format, &mut units, encoder);
                    units.finish(
                        || line + memchr::memchr_iter(newline, chunk.as_bytes()).count() as u64,
                        encoder,
                    );
                }
                Error::unless_onward(report())?;
                encoder.end_chunk((file, number))
            },
        )
    }

    fn parsed_unit(&self, head: &str) -> Result<Unit> {
        match self.count.unit() {
            Unit::Paragraph
                if !head.contains("newpar") && !head.contains("newdoc") && !head.trim().is_empty() =>
            {
                match (self.count.context, self.count.window) {
                    (Context::Interleaved, None) => Ok(Unit::Sentence),
                    _ => Err(Error::data("this CoNLL-U marks no paragraphs with `# newpar`")
                        .with_hint("count by sentence")),
                }
            }
            unit => Ok(unit),
        }
    }

    fn plain_unit(&self) -> Result<Unit> {
        let count = self.count;
        if count.token == Some(Token::Lemma) || !count.pos.is_empty() || !count.context_pos.is_empty() {
            return Err(Error::data("this is plain text, which has no lemmas or parts of speech")
                .with_hint("a parser such as spaCy or Stanza turns plain text into CoNLL-U"));
        }
        Ok(count.unit())
    }
}
