//! NumPy's dense `.npy`, and the `.npz` of `scipy.sparse.save_npz`.

use std::io::{self, BufReader, Cursor, Read};

use npyz::{DType, NpyFile, Order, TypeChar};
use zip::ZipArchive;

use super::arrays::cells;
use super::collect::{Collector, IndexWorker};
use super::source::{Source, cannot_read};
use crate::limits::{MAX_ORDER, ensure_memory};
use crate::{Error, Message, Result};

type Numbers<'a> = Box<dyn Iterator<Item = io::Result<f64>> + 'a>;

struct Array<'a> {
    shape: Vec<usize>,
    first_fastest: bool,
    numbers: Numbers<'a>,
}

/// Reads the header only after a look at its stated length, which is allocated at once.
fn open<'a>(mut stream: impl Read + 'a) -> Result<NpyFile<impl Read + 'a>> {
    let mut start = [0; 12];
    stream.read_exact(&mut start).map_err(cannot_read)?;
    if start[6] > 1 && start[10..] != [0, 0] {
        return Err(Error::data("the file is damaged: its header is too long"));
    }
    // A shape whose product overflows makes the parser panic in a debug build.
    let parse = std::panic::AssertUnwindSafe(|| NpyFile::new(Cursor::new(start).chain(stream)));
    std::panic::catch_unwind(parse)
        .map_err(|_| Error::data("the file is damaged: its shape is too large"))?
        .map_err(cannot_read)
}

impl<'a> Array<'a> {
    fn new(stream: impl Read + 'a) -> Result<Self> {
        let file = open(stream)?;
        let (shape, first_fastest) =
            (file.shape().iter().map(|&len| len as usize).collect(), file.order() == Order::Fortran);
        let dtype = file.dtype();
        let unknown =
            || Error::data(format!("the array holds {}, but only real numbers can be read", dtype.descr()));
        macro_rules! as_f64 {
            ($type:ty, $convert:expr) => {
                Box::new(file.data::<$type>().map_err(|_| unknown())?.map(|cell| cell.map($convert)))
            };
        }
        let DType::Plain(kind) = &dtype else { return Err(unknown()) };
        let numbers: Numbers = match (kind.type_char(), kind.size_field()) {
            (TypeChar::Float, 8) => as_f64!(f64, f64::from),
            (TypeChar::Float, 4) => as_f64!(f32, f64::from),
            (TypeChar::Float, 2) => as_f64!(half::f16, f64::from),
            (TypeChar::Int, 8) => as_f64!(i64, |cell| cell as f64),
            (TypeChar::Int, 4) => as_f64!(i32, f64::from),
            (TypeChar::Int, 2) => as_f64!(i16, f64::from),
            (TypeChar::Int, 1) => as_f64!(i8, f64::from),
            (TypeChar::Uint, 8) => as_f64!(u64, |cell| cell as f64),
            (TypeChar::Uint, 4) => as_f64!(u32, f64::from),
            (TypeChar::Uint, 2) => as_f64!(u16, f64::from),
            (TypeChar::Uint, 1) => as_f64!(u8, f64::from),
            (TypeChar::Bool, 1) => as_f64!(bool, f64::from),
            _ => return Err(unknown()),
        };
        Ok(Self { shape, first_fastest, numbers })
    }

    fn collect(self, collector: &mut Collector) -> Result<()> {
        let (order, mut entries) =
            (self.shape.len(), cells(&self.shape, self.first_fastest).zip(self.numbers));
        collector.collect_array(self.shape, |worker| {
            entries.try_for_each(|(index, value)| push(worker, &index[..order], value))
        })
    }
}

#[inline]
fn push(worker: &mut IndexWorker, index: &[u32], value: io::Result<f64>) -> Result<()> {
    match value.map_err(cannot_read)? {
        0.0 => Ok(()),
        value if value.is_finite() => worker.push(index, value, 0),
        value => Err(Error::data(format!("the value at {index:?} is {value}, not a finite number"))),
    }
}

pub(super) fn read_dense(source: Source, collector: &mut Collector) -> Result<Message> {
    Array::new(source.into_stream())?.collect(collector)?;
    Ok("a dense NumPy array".into())
}

struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl Archive<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.index_for_name(&format!("{name}.npy")).is_some()
    }

    fn member(&mut self, name: &str) -> Result<impl Read> {
        let member = self
            .0
            .by_name(&format!("{name}.npy"))
            .map_err(|error| Error::data(format!("cannot read its array {name}: {error}")))?;
        Ok(BufReader::with_capacity(1 << 16, Checked { left: member.size(), member }))
    }

    /// An array of indices or sizes, in the order of its rows.
    fn indices(&mut self, name: &str) -> Result<Vec<u64>> {
        let Array { shape, first_fastest, numbers } = Array::new(self.member(name)?)?;
        ensure_memory(shape.iter().fold(16, |bytes: u64, &len| bytes.saturating_mul(len as u64)), || {
            format!("its array {name}")
        })?;
        let index = |number: io::Result<f64>| match number.map_err(cannot_read)? {
            number if number >= 0.0 && number.fract() == 0.0 => Ok(number as u64),
            number => Err(Error::data(format!("its array {name} holds {number}, which is no index"))),
        };
        let indices: Vec<u64> = numbers.map(index).collect::<Result<_>>()?;
        Ok(match shape[..] {
            [rows, columns] if first_fastest => {
                (0..indices.len()).map(|at| indices[at % columns * rows + at / columns]).collect()
            }
            _ => indices,
        })
    }

    fn format(&mut self) -> Result<String> {
        let file = open(self.member("format")?)?;
        let is_short = matches!(file.dtype(), DType::Plain(kind) if kind.size_field() <= 8);
        let name =
            if is_short { file.data::<String>().ok().and_then(|mut names| names.next()?.ok()) } else { None };
        name.ok_or_else(|| Error::data("its array format does not name a sparse format"))
    }
}

/// Reads on past a member's last byte, which is when its checksum is compared.
struct Checked<R> {
    member: R,
    left: u64,
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.member.read(buffer)?;
        self.left = self.left.saturating_sub(read as u64);
        if self.left == 0 && self.member.read(&mut [0])? > 0 {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a member is longer than it says"));
        }
        Ok(read)
    }
}

pub(super) fn read_archive(source: Source, collector: &mut Collector) -> Result<Message> {
    let bytes = source.into_bytes()?;
    let mut archive = Archive(
        ZipArchive::new(Cursor::new(&*bytes))
            .map_err(|error| Error::data(format!("the archive is cut off or damaged: {error}")))?,
    );
    if !archive.has("format") {
        let first = archive
            .0
            .by_index(0)
            .ok()
            .and_then(|member| Some(member.name().ok()?.strip_suffix(".npy")?.to_owned()));
        let (Some(only), 1) = (first, archive.0.len()) else {
            return Err(Error::data(
                "this archive is not from scipy.sparse.save_npz, and not of one NumPy array",
            )
            .with_hint("save a spreadsheet as CSV"));
        };
        Array::new(archive.member(&only)?)?.collect(collector)?;
        return Ok("a dense NumPy array in an archive".into());
    }
    let (format, shape) = (archive.format()?, archive.indices("shape")?);
    let misfit = || Error::data(format!("its arrays do not fit together as a {format} array"));
    // One array of indices per mode, one after another.
    let coordinates = match (format.as_str(), shape.len()) {
        ("coo", _) if archive.has("coords") => archive.indices("coords")?,
        ("coo", 2) => [archive.indices("row")?, archive.indices("col")?].concat(),
        ("csr" | "csc", 2) => {
            let (starts, minor) = (archive.indices("indptr")?, archive.indices("indices")?);
            if !starts.is_sorted()
                || starts.first() != Some(&0)
                || starts.last() != Some(&(minor.len() as u64))
            {
                return Err(misfit());
            }
            let major = starts
                .windows(2)
                .zip(0..)
                .flat_map(|(ends, row)| std::iter::repeat_n(row, (ends[1] - ends[0]) as usize));
            if format == "csr" {
                major.chain(minor).collect()
            } else {
                minor.into_iter().chain(major).collect()
            }
        }
        _ => {
            return Err(Error::data(format!("the sparse format {format} cannot be read"))
                .with_hint("call .tocsr() or .tocoo() before save_npz"));
        }
    };
    let (order, values) = (shape.len(), Array::new(archive.member("data")?)?);
    let [entries] = values.shape[..] else { return Err(misfit()) };
    if entries.checked_mul(order) != Some(coordinates.len()) {
        return Err(misfit());
    }
    collector.collect_array(shape.into_iter().map(|len| len as usize).collect(), |worker| {
        let mut index = [0; MAX_ORDER];
        for (entry, value) in values.numbers.enumerate() {
            for (mode, at) in index[..order].iter_mut().enumerate() {
                *at = coordinates[mode * entries + entry].try_into().unwrap_or(u32::MAX);
            }
            push(worker, &index[..order], value)?;
        }
        Ok(())
    })?;
    Ok(format!("a SciPy {format} array").into())
}
