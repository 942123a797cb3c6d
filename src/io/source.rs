//! A file's bytes, decompressed, and its text, handed to threads in chunks of whole records.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr, memchr_iter, memrchr};
use rayon::prelude::*;

use crate::limits::{MAX_LINE_BYTES, free_memory};
use crate::pages::Frozen;
use crate::{Error, Result, Setting, Value, message};

/// How much of a text is looked at to work out its form.
const HEAD_BYTES: usize = 1 << 18;
const CHUNK_BYTES: usize = 1 << 20;

type Stream = Box<dyn Read + Send>;

struct Metered<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        self.1.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }
}

pub(crate) fn display_name(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("standard input") } else { path }
}

pub(crate) struct Source {
    head: Vec<u8>,
    rest: Stream,
    compression: &'static str,
    /// The file itself, if it is a plain one that can be mapped.
    plain: Option<File>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_metered(path, Arc::default())
    }

    /// Adds to `meter` the bytes that are read, before they are decompressed.
    pub fn open_metered(path: &Path, meter: Arc<AtomicU64>) -> Result<Self> {
        if path == Path::new("-") {
            return Self::decompress(Box::new(Metered(io::stdin(), meter)), None);
        }
        let file = File::open(path).map_err(|error| Error::io(format!("cannot open it: {error}")))?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(Error::io("this is a folder").with_hint("name the files in it, as in folder/*.tsv"));
        }
        let plain = metadata.is_file().then(|| file.try_clone()).transpose()?;
        Self::decompress(Box::new(Metered(file, meter)), plain)
    }

    fn decompress(stream: Stream, plain: Option<File>) -> Result<Self> {
        let source = Self::peek(stream, "", plain)?;
        match source.head[..] {
            [0x1f, 0x8b, ..] => {
                Self::peek(Box::new(flate2::read::MultiGzDecoder::new(source.into_stream())), "gzip, ", None)
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Self::peek(Box::new(zstd::Decoder::new(source.into_stream())?), "zstd, ", None)
            }
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
                Err(Error::data("it is compressed with bzip2 or xz").with_hint(
                    "pipe it in decompressed, naming - as the file; gzip and zstd are read as they are",
                ))
            }
            _ => Ok(source),
        }
    }

    fn peek(mut rest: Stream, compression: &'static str, plain: Option<File>) -> Result<Self> {
        let mut head = Vec::new();
        rest.by_ref().take(16).read_to_end(&mut head).map_err(cannot_read)?;
        Ok(Self { head, rest, compression, plain })
    }

    /// The first few bytes.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// For the start of a description, such as `gzip, `.
    pub fn compression(&self) -> &'static str {
        self.compression
    }

    pub fn into_stream(self) -> impl BufRead + Send {
        BufReader::with_capacity(1 << 16, Cursor::new(self.head).chain(self.rest))
    }

    /// As [`Source::into_bytes`], for bytes that outlive the reading. They stay in their file if they are
    /// meant to, or if they would take much of the memory.
    pub fn into_lasting_bytes(mut self, path: &Path, maps: bool) -> Result<Frozen<u8>> {
        match self.plain.take() {
            Some(file) if maps || file.metadata()?.len() > free_memory() / 4 => {
                Frozen::map_watched(file, path)
            }
            Some(file) => Frozen::read(file),
            None => self.into_bytes(),
        }
    }

    /// All the bytes, for a format that is not read from front to back.
    pub fn into_bytes(self) -> Result<Frozen<u8>> {
        if let Some(file) = &self.plain {
            return Frozen::map(file);
        }
        let mut file = tempfile::tempfile()?;
        io::copy(&mut self.into_stream(), &mut file).map_err(cannot_read)?;
        Frozen::map(&file)
    }
}

pub(crate) fn cannot_read(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::data("the file is cut off"),
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
            Error::data(format!("the file is damaged: {error}"))
        }
        _ => Error::io(format!("cannot read it: {error}")),
    }
}

/// The rest of a text, as UTF-8.
pub(crate) struct Text {
    stream: Stream,
    /// Read from the stream, but not yet handed out.
    pending: Vec<u8>,
    is_at_end: bool,
    /// The line on which `pending` starts.
    line: u64,
    /// A carriage return if lines end with that alone.
    pub newline: u8,
    transcoded: Option<&'static Encoding>,
    /// Chunks are parsed only if their number leaves the first of these over the second.
    pub turn: (usize, usize),
}

impl Text {
    pub fn new(source: Source, encoding: Option<&str>) -> Result<Self> {
        let named = |label: &str| {
            let known = Encoding::for_label_no_replacement(label.as_bytes());
            known
                .or_else(|| Encoding::for_label_no_replacement(label.replace(['-', '_'], "").as_bytes()))
                .ok_or_else(|| {
                    Error::options(format!("there is no encoding {label:?}"))
                        .with_hint("common ones are windows-1252, iso-8859-2, macintosh and utf-16le")
                })
        };
        let marked = Encoding::for_bom(source.head()).map(|(encoding, _)| encoding);
        let transcoded = marked.or(encoding.map(named).transpose()?).filter(|&encoding| encoding != UTF_8);
        let stream = DecodeReaderBytesBuilder::new()
            .encoding(transcoded)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source.into_stream());
        let mut text = Self {
            stream: Box::new(stream),
            pending: Vec::new(),
            is_at_end: false,
            line: 1,
            newline: b'\n',
            transcoded,
            turn: (0, 1),
        };
        text.fill(HEAD_BYTES)?;
        if memchr::memchr2(b'\n', b'\r', &text.pending).is_none() {
            text.fill(MAX_LINE_BYTES + 1)?;
        }
        if memchr(b'\n', &text.pending).is_none() && memchr(b'\r', &text.pending).is_some() {
            text.newline = b'\r';
        }
        Ok(text)
    }

    fn fill(&mut self, len: usize) -> Result<()> {
        let wanted = len.saturating_sub(self.pending.len());
        self.pending.reserve(wanted);
        let read =
            self.stream.by_ref().take(wanted as u64).read_to_end(&mut self.pending).map_err(cannot_read)?;
        self.is_at_end |= read < wanted;
        Ok(())
    }

    /// For a record that is not complete yet.
    fn fill_more(&mut self) -> Result<()> {
        if self.pending.len() > MAX_LINE_BYTES { Err(self.too_long()) } else { self.fill(MAX_LINE_BYTES + 1) }
    }

    fn too_long(&self) -> Error {
        let cause = format!(
            "the line is longer than the limit of {MAX_LINE_BYTES} bytes, or it opens a quote that never closes"
        );
        Error::too_large(cause).on_line(self.line)
    }

    pub fn encoding_note(&self) -> String {
        self.transcoded.map(|encoding| format!("{}, ", encoding.name())).unwrap_or_default()
    }

    /// The next whole lines, up to a few hundred kilobytes.
    pub fn head(&self) -> Result<&str> {
        let end = if self.is_at_end { Some(self.pending.len()) } else { self.last_line_end(&self.pending) };
        decode(&self.pending[..end.ok_or_else(|| self.too_long())?], self.line, self.newline, self.transcoded)
    }

    /// As [`Text::head`], for a text whose lines may have any length. It may be empty.
    pub fn sample(&self) -> &str {
        self.pending.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }

    /// Whether [`Text::head`] is all that is left.
    pub fn is_whole(&self) -> bool {
        self.is_at_end
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    fn last_line_end(&self, bytes: &[u8]) -> Option<usize> {
        memrchr(self.newline, bytes).map(|at| at + 1)
    }

    /// Passes over the first bytes of the head.
    pub fn skip(&mut self, bytes: usize) -> Result<()> {
        self.line += memchr_iter(self.newline, &self.pending[..bytes]).count() as u64;
        self.pending.drain(..bytes);
        self.fill(HEAD_BYTES)
    }

    /// Moves the next whole records into `chunk`, and gives their first line.
    fn next_chunk(
        &mut self,
        chunk: &mut Vec<u8>,
        cut: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<Option<u64>> {
        self.fill(CHUNK_BYTES)?;
        let end = loop {
            match if self.is_at_end { Some(self.pending.len()) } else { cut(&self.pending) } {
                Some(0) => return Ok(None),
                Some(end) => break end,
                None => self.fill_more()?,
            }
        };
        chunk.clear();
        chunk.extend_from_slice(&self.pending[end..]);
        std::mem::swap(chunk, &mut self.pending);
        chunk.truncate(end);
        let first = self.line;
        self.line += memchr_iter(self.newline, chunk).count() as u64;
        Ok(Some(first))
    }

    /// The next whole records, with their first line.
    pub fn next_text<'a>(
        &mut self,
        buffer: &'a mut Vec<u8>,
        cut: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<Option<(&'a str, u64)>> {
        let Some(line) = self.next_chunk(buffer, cut)? else { return Ok(None) };
        Ok(Some((decode(buffer, line, self.newline, self.transcoded)?, line)))
    }

    /// As [`Text::for_each_chunk`], for records of one line each.
    pub fn for_each_lines<S: Send>(
        self,
        states: &mut [S],
        parse: impl Fn(&mut S, &str, u64) -> Result<()> + Sync,
    ) -> Result<()> {
        let newline = self.newline;
        self.for_each_chunk(states, |bytes| memrchr(newline, bytes).map(|at| at + 1), parse)
    }

    /// Parses the rest in parallel, one thread per state; with one state, in order. `cut` finds
    /// the end of the last whole record, and `parse` gets a chunk with its first line's number.
    /// Of several errors it gives the first in the file.
    pub fn for_each_chunk<S: Send>(
        self,
        states: &mut [S],
        cut: impl Fn(&[u8]) -> Option<usize> + Sync,
        parse: impl Fn(&mut S, &str, u64) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_each_numbered_chunk(states, cut, |state, chunk, line, _| parse(state, chunk, line))
    }

    /// As [`Text::for_each_chunk`], with each chunk's number from 0 as well.
    pub fn for_each_numbered_chunk<S: Send>(
        self,
        states: &mut [S],
        cut: impl Fn(&[u8]) -> Option<usize> + Sync,
        parse: impl Fn(&mut S, &str, u64, usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let (own_turn, turns) = self.turn;
        let (newline, transcoded, shared) = (self.newline, self.transcoded, Mutex::new(Some((self, 0..))));
        let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
        let work = |state: &mut S| {
            let mut chunk = Vec::new();
            loop {
                let next = lock().as_mut().map(|(text, numbers)| {
                    text.next_chunk(&mut chunk, &cut).map(|line| line.zip(numbers.next()))
                });
                let Some((line, number)) = next.transpose()?.flatten() else { return Ok(()) };
                if number % turns == own_turn {
                    parse(state, decode(&chunk, line, newline, transcoded)?, line, number)?;
                }
            }
        };
        let errors = states
            .par_iter_mut()
            .with_max_len(1)
            .filter_map(|state| work(state).inspect_err(|_: &Error| *lock() = None).err());
        errors
            .min_by_key(|error| error.place().and_then(|place| place.line).unwrap_or(u64::MAX))
            .map_or(Ok(()), Err)
    }
}

/// Calls `visit` with each line of a file that is not blank, and names the line of its error.
pub(crate) fn for_each_line(
    path: &Path,
    encoding: Option<&str>,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut read = || {
        let (mut text, mut buffer) = (Text::new(Source::open(path)?, encoding)?, Vec::new());
        let newline = text.newline;
        while let Some((lines, first)) =
            text.next_text(&mut buffer, |bytes| memrchr(newline, bytes).map(|at| at + 1))?
        {
            for (line, number) in lines.split(newline as char).zip(first..) {
                let line = line.trim_start_matches('\u{feff}').trim_end();
                if !line.is_empty() {
                    visit(line).map_err(|error| error.on_line(number))?;
                }
            }
        }
        Ok(())
    };
    read().map_err(|error: Error| error.in_file(display_name(path)))
}

/// Refuses what would otherwise be decoded with loss.
fn decode<'a>(
    bytes: &'a [u8],
    first_line: u64,
    newline: u8,
    transcoded: Option<&'static Encoding>,
) -> Result<&'a str> {
    let refuse = |at: usize, cause: String, example: &str, remark: &str| {
        let line = first_line + memchr_iter(newline, &bytes[..at]).count() as u64;
        let example = Setting::Encoding.to(Value::Text(example.into()));
        Err(Error::data(cause).on_line(line).with_hint(message![
            "name its encoding, as in ",
            example,
            remark
        ]))
    };
    if let Some(at) = memchr(0, bytes) {
        return refuse(
            at,
            "there is a zero byte, so this is binary, or UTF-16 without a byte order mark".into(),
            "utf-16le",
            "",
        );
    }
    match (std::str::from_utf8(bytes), transcoded) {
        (Err(error), _) => refuse(
            error.valid_up_to(),
            "the text is not valid UTF-8".into(),
            "windows-1252",
            ", which Excel writes",
        ),
        (Ok(text), Some(encoding)) => match text.find(char::REPLACEMENT_CHARACTER) {
            Some(at) => refuse(at, format!("the text is not valid {}", encoding.name()), "windows-1252", ""),
            None => Ok(text),
        },
        (Ok(text), None) => Ok(text),
    }
}
