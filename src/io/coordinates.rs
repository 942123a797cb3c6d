//! Lines of indices and a value: FROSTT's `.tns` with any of its headers, and `sptensor`.

use std::path::Path;

use super::collect::{Collector, IndexWorker};
use super::dialect::{Dialect, SPACES};
use super::options::column_named_twice;
use super::source::Text;
use super::text::quoted;
use super::value_column::check_last;
use super::{ReadOptions, TableColumn, ValueColumn, number, table};
use crate::limits::{MAX_ORDER, ensure_order};
use crate::tensor::{indexed_modes, indices_as_labels};
use crate::{Error, Message, Result, Term, message};

/// A line that is neither blank nor a comment.
pub(super) struct Line<'a> {
    pub words: Vec<&'a str>,
    /// Where the next line starts.
    pub end: usize,
}

impl Line<'_> {
    pub fn sizes(&self) -> Option<Vec<usize>> {
        self.words.iter().map(|word| word.parse().ok()).collect()
    }
}

pub(super) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let lines = text.split_inclusive(['\n', '\r']).scan(0, |end, line| {
        *end += line.len();
        Some(Line {
            words: line.split_whitespace().take_while(|word| !word.starts_with(['#', '%'])).collect(),
            end: *end,
        })
    });
    lines.filter(|line| !line.words.is_empty())
}

fn is_named_tns(path: &Path) -> bool {
    path.file_name().is_some_and(|name| {
        name.to_string_lossy().to_lowercase().split('.').skip(1).any(|part| part == "tns")
    })
}

/// Numbers between tabs are taken as labels, unless the file's name says otherwise.
pub(super) fn is_coordinates(head: &str, path: &Path, options: &ReadOptions) -> bool {
    let sample: Vec<Line> = lines(head).take(100).collect();
    let is_numeric = |line: &Line| line.words.iter().all(|word| word.parse::<f64>().is_ok());
    let could_be_counted = head.lines().take(100).all(|line| line.starts_with(' '));
    let starts_numeric = |line: &Line| line.words.iter().take(2).all(|word| word.parse::<f64>().is_ok());
    let is_plain = !head.contains('\t')
        && !could_be_counted
        && sample.first().is_some_and(is_numeric)
        && 2 * sample.iter().filter(|line| is_numeric(line)).count() >= sample.len();
    let is_toolbox = sample.first().is_some_and(|line| line.words[0] == "sptensor")
        && sample.get(1).is_some_and(|line| line.words.len() == 1);
    let is_tns =
        is_named_tns(path) && 2 * sample.iter().filter(|line| starts_numeric(line)).count() >= sample.len();
    is_toolbox
        || options.separator.is_none()
            && options.header != Some(true)
            && (is_tns || is_plain || options.index_base.is_some())
}

/// What the lines above the entries declare.
#[derive(Default)]
struct Header {
    shape: Option<Vec<usize>>,
    entries: Option<usize>,
    base: Option<u32>,
    lines: usize,
}

impl Header {
    /// Knows `sptensor`, then the order, the entry count if any, the shape, and the count if not yet.
    fn parse(sample: &[Line], width: usize) -> Self {
        let is_toolbox = sample[0].words[0] == "sptensor";
        let base = (is_toolbox && sample[0].words.contains(&"indices-start-at-one")).then_some(1);
        let top = usize::from(is_toolbox);
        let sizes: Vec<Vec<usize>> = sample[top..].iter().take(3).map_while(Line::sizes).collect();
        let sizes: Vec<&[usize]> = sizes.iter().map(Vec::as_slice).collect();
        let (shape, entries, lines) = match sizes[..] {
            [&[order], shape, &[entries]] | [&[order], &[entries], shape] if shape.len() == order => {
                (shape, Some(entries), 3)
            }
            [&[order], shape, ..] if shape.len() == order => (shape, None, 2),
            [&[order, entries], shape, ..] if shape.len() == order && width == order + 1 => {
                (shape, Some(entries), 2)
            }
            [shape, ..] if shape.len() + 1 == width && width > 2 && covers(shape, &sample[1..]) => {
                (shape, None, 1)
            }
            _ => return Self { lines: top, ..Self::default() },
        };
        Self { shape: Some(shape.to_vec()), entries, base, lines: top + lines }
    }
}

/// Whether a first line that is a word short can be the shape, and not a damaged entry.
fn covers(shape: &[usize], entries: &[Line]) -> bool {
    entries.iter().all(|line| {
        line.words.iter().zip(shape).all(|(word, &len)| word.parse().is_ok_and(|at: usize| at <= len))
    })
}

pub(super) fn read(
    mut text: Text,
    path: &Path,
    options: &ReadOptions,
    collector: &mut Collector,
) -> Result<Message> {
    let sample: Vec<Line> = lines(text.head()?).take(ReadOptions::SAMPLE_ROWS).collect();
    let widths = || sample.iter().map(|line| line.words.len());
    let usual =
        (2..=4 * MAX_ORDER).max_by_key(|&width| (widths().filter(|&other| other == width).count(), width));
    let width = usual.filter(|&width| widths().any(|other| other == width)).or(widths().max());
    let width = width.ok_or_else(|| Error::data("there are no entries, only comments"))?;
    let header = Header::parse(&sample, width);
    let entries = &sample[header.lines..];
    let width =
        entries.first().map_or(width, |first| if header.shape.is_some() { first.words.len() } else { width });

    let unnamed = vec![""; width];
    let chosen = options.modes.iter().map(|mode| mode.find(&unnamed)).collect::<Result<Vec<_>>>()?;
    let value = match (&options.value, &header.shape) {
        (ValueColumn::None, _) => None,
        (ValueColumn::Column(column), _) => Some(column.find(&unnamed)?),
        (ValueColumn::Auto, Some(shape)) => (width > shape.len()).then_some(shape.len()),
        (ValueColumn::Auto, None) if width <= 2 || chosen.contains(&(width - 1)) => None,
        (ValueColumn::Auto, None) => {
            let column =
                |at: usize| entries.iter().filter_map(|line| line.words.get(at)?.parse().ok()).collect();
            let has_point = entries.iter().any(|line| {
                line.words
                    .get(width - 1)
                    .is_some_and(|last| last.contains('.') && !line.words[0].contains('.'))
            });
            if !has_point {
                check_last(&(0..width).map(column).collect::<Vec<_>>(), is_named_tns(path))?;
            }
            Some(width - 1)
        }
    };
    let modes =
        if chosen.is_empty() { (0..width).filter(|&column| Some(column) != value).collect() } else { chosen };
    ensure_order(modes.len())?;
    if header.shape.as_ref().is_some_and(|shape| width > shape.len() + 1 || width < shape.len()) {
        return Err(Error::data(format!(
            "the entries have {width} columns, which does not fit the order in the header"
        )));
    }
    let shape = header
        .shape
        .as_ref()
        .and_then(|shape| modes.iter().map(|&column| shape.get(column).copied()).collect());
    text.skip(header.lines.checked_sub(1).map_or(0, |last| sample[last].end))?;

    if options.labels {
        let modes = modes.into_iter().map(TableColumn::Position).collect();
        let value = value.map_or(ValueColumn::None, ValueColumn::from);
        let dialect = Dialect { separator: SPACES, newline: text.newline, quotes: false, counted: false };
        return table::read_as(
            dialect,
            text,
            &ReadOptions { modes, value, header: Some(false), ..options.clone() },
            collector,
        );
    }
    let base = options.index_base.or(header.base);
    let format = Entries::new(width, &modes, value, text.newline)?;
    collector.take_turns(&mut text);
    let count = collector.collect_indices(modes.len(), shape, base, |workers| {
        text.for_each_lines(workers, |worker, chunk, line| format.parse(chunk, line, worker, |_, _| None))
    })?;
    ensure_count(header.entries, count)?;
    let header = if header.lines > 0 { "a" } else { "no" };
    let values = match value {
        Some(column) => message!["values from column ", Term::Position(column)],
        None => "each row counts 1".into(),
    };
    let base = base.map(|base| format!("; indices from {base}")).unwrap_or_default();
    Ok(message![format!("coordinates, {header} header; "), values, base])
}

pub(super) fn ensure_count(declared: Option<usize>, found: u64) -> Result<()> {
    match declared {
        Some(declared) if declared as u64 != found => {
            let verdict = if found < declared as u64 { ", so the file may be cut off" } else { "" };
            Err(Error::data(format!(
                "the header declares {declared} entries, but there are {found}{verdict}"
            )))
        }
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Mode(usize),
    Value,
    Unused,
}

/// What each column of an entry's line is.
pub(super) struct Entries {
    roles: Vec<Role>,
    order: usize,
    newline: u8,
}

impl Entries {
    pub fn new(width: usize, modes: &[usize], value: Option<usize>, newline: u8) -> Result<Self> {
        let mut roles = vec![Role::Unused; width];
        for (column, role) in
            modes.iter().copied().zip((0..).map(Role::Mode)).chain(value.map(|column| (column, Role::Value)))
        {
            if std::mem::replace(&mut roles[column], role) != Role::Unused {
                return Err(column_named_twice());
            }
        }
        Ok(Self { roles, order: modes.len(), newline })
    }

    /// `mirrored` gives the value at the transposed place, for a matrix of which half is stored.
    #[inline]
    pub fn parse(
        &self,
        chunk: &str,
        first_line: u64,
        worker: &mut IndexWorker,
        mirrored: impl Fn(&[u32], f64) -> Option<f64>,
    ) -> Result<()> {
        let (mut at, mut line, mut index) = (0, first_line, [0; MAX_ORDER]);
        while at < chunk.len() {
            let mut entry = || {
                let Some(value) = self.parse_line(chunk, &mut at, &mut index)? else { return Ok(()) };
                worker.push(&index[..self.order], value, line)?;
                if let Some(value) = mirrored(&index[..self.order], value) {
                    worker.counter.entries -= 1;
                    worker.push(&[index[1], index[0]], value, line)?;
                }
                Ok(())
            };
            entry().map_err(|error: Error| error.on_line(line))?;
            line += 1;
        }
        Ok(())
    }

    /// Reads the line at `at` and moves past it. Gives no value for a blank line or a comment.
    #[inline]
    fn parse_line(&self, text: &str, at: &mut usize, index: &mut [u32; MAX_ORDER]) -> Result<Option<f64>> {
        let (bytes, mut end, mut columns, mut value) = (text.as_bytes(), *at, 0, 1.0);
        let byte = |at: usize| bytes.get(at).copied().unwrap_or(self.newline);
        loop {
            while byte(end) <= b' ' && byte(end) != self.newline {
                end += 1;
            }
            if matches!(byte(end), b'#' | b'%') {
                end += memchr::memchr(self.newline, &bytes[end..]).unwrap_or(bytes.len() - end);
            }
            if byte(end) == self.newline {
                break;
            }
            let start = end;
            let digits = leading_digits(bytes, &mut end);
            let is_whole_word = byte(end) <= b' ';
            while byte(end) > b' ' {
                end += 1;
            }
            match (self.roles.get(columns), digits) {
                (Some(&Role::Mode(mode)), Some(number)) if is_whole_word => index[mode] = number,
                (Some(&Role::Mode(mode)), _) => index[mode] = unusual_index(&text[start..end])?,
                (Some(Role::Value), Some(number)) if is_whole_word => value = number.into(),
                (Some(Role::Value), _) => value = number::plain(&text[start..end])?,
                (Some(Role::Unused) | None, _) => {}
            }
            columns += 1;
        }
        *at = end + 1;
        match columns {
            0 => Ok(None),
            _ if columns == self.roles.len() => Ok(Some(value)),
            _ => Err(Error::data(format!(
                "there are {columns} numbers, but an entry has {}",
                self.roles.len()
            ))),
        }
    }
}

/// Up to eight digits at once, without a branch on how many there are, which cannot be predicted.
#[inline]
fn leading_digits(bytes: &[u8], at: &mut usize) -> Option<u32> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let digits = u64::from_le_bytes(*bytes[*at..].first_chunk()?) ^ (EACH * u64::from(b'0'));
    // A byte is now below 10 if it was a digit. Adding 118 sets the top bit of any other.
    let others = (digits | (digits & (EACH * 0x7f)).wrapping_add(EACH * 118)) & (EACH * 0x80);
    let len = others.trailing_zeros() / 8;
    let digits = digits.checked_shl(64 - 8 * len)?;
    *at += len as usize;
    let pairs = (digits.wrapping_mul(10) + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000) + (fours >> 32)) as u32)
}

/// A long index, one near the end of the text, or one that NumPy wrote as `1.0e+00`.
fn unusual_index(word: &str) -> Result<u32> {
    match word.parse::<f64>() {
        Ok(index) if index >= 0.0 && index.fract() == 0.0 => {
            if index > crate::limits::MAX_MODE_LEN as f64 {
                indexed_modes(&[index as usize, 1])?;
            }
            Ok(index as u32)
        }
        _ => Err(Error::data(format!("the index {} is not a whole number of 0 or more", quoted(word)))
            .with_hint(indices_as_labels())),
    }
}
