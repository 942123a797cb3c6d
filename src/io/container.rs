//! The safetensors file that holds a model, a checkpoint or a prepared tensor.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use bytemuck::Pod;
use ndarray::{Array2, Dimension};
use rayon::prelude::*;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::output::Outputs;
use super::source::Source;
use crate::limits::{MAX_MODE_LEN, ensure_order};
use crate::pages::Frozen;
use crate::tensor::{Labels, Mode};
use crate::{Error, Operation, Result, message};

/// The format version that this release writes, and the newest that it reads.
const VERSION: u32 = 1;
/// All metadata is under one key, because the order of several would be random.
const KEY: &str = "polyad";

pub(crate) trait Cell: Pod {
    const TYPE: Dtype;
}

macro_rules! cells {
    ($($type:ty: $dtype:ident),*) => { $(impl Cell for $type { const TYPE: Dtype = Dtype::$dtype; })* };
}
cells!(u8: U8, u16: U16, u32: U32, u64: U64, f32: F32, f64: F64);

#[derive(Serialize, Deserialize)]
struct Envelope<H> {
    format: String,
    version: u32,
    /// CRC-32 of the arrays' bytes in the order of their names, then of the JSON text that follows
    /// this field, which comes first.
    #[serde(skip_serializing)]
    checksum: Option<u32>,
    /// Each array's type and shape by its name, so that the checksum covers those too. Release 0.1.0 wrote none.
    arrays: Option<BTreeMap<String, (Dtype, Vec<usize>)>>,
    #[serde(flatten)]
    header: H,
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("the file is cut off or damaged: {cause}"))
}

fn changed(cause: impl std::fmt::Display) -> Error {
    damaged(cause).with_hint("if you changed it on purpose, take `checksum` out of its metadata")
}

fn checksum<'a>(arrays: impl Iterator<Item = &'a [u8]>) -> u32 {
    let chunks: Vec<&[u8]> = arrays.flat_map(|bytes| bytes.chunks(1 << 22)).collect();
    let hash = |chunk: &[u8]| {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(chunk);
        hasher
    };
    let join = |mut first: crc32fast::Hasher, second: crc32fast::Hasher| {
        first.combine(&second);
        first
    };
    chunks.into_par_iter().map(hash).reduce(crc32fast::Hasher::new, join).finalize()
}

/// Arrays on their way into a file.
#[derive(Default)]
pub(crate) struct Contents<'a>(BTreeMap<String, Array<'a>>);

/// Type, shape and bytes.
type Array<'a> = (Dtype, Vec<usize>, Cow<'a, [u8]>);

impl<'a> Contents<'a> {
    pub fn add<T: Cell>(&mut self, name: String, cells: &'a [T]) {
        self.0.insert(name, (T::TYPE, vec![cells.len()], bytemuck::cast_slice(cells).into()));
    }

    pub fn add_matrix<D: Dimension>(&mut self, name: String, matrix: &'a ndarray::Array<f32, D>) {
        let by_rows = || matrix.iter().flat_map(|cell| cell.to_le_bytes()).collect();
        let bytes = matrix.as_slice().map_or_else(by_rows, |cells| Cow::from(bytemuck::cast_slice(cells)));
        self.0.insert(name, (Dtype::F32, matrix.shape().to_vec(), bytes));
    }

    /// As `name.0`, `name.1` and so on.
    pub fn add_matrices(&mut self, name: &str, matrices: &'a [Array2<f32>]) {
        for (at, matrix) in matrices.iter().enumerate() {
            self.add_matrix(format!("{name}.{at}"), matrix);
        }
    }

    pub fn add_labels(&mut self, modes: &[Mode]) {
        for (at, labels) in modes.iter().enumerate().filter_map(|(at, mode)| Some((at, mode.labels()?))) {
            let json = serde_json::to_vec(&labels.iter().collect::<Vec<_>>()).unwrap_or_default();
            self.0.insert(format!("labels.{at}"), (Dtype::U8, vec![json.len()], json.into()));
        }
    }

    /// Of the arrays alone.
    pub fn checksum(&self) -> u32 {
        checksum(self.0.values().map(|(_, _, bytes)| &**bytes))
    }

    pub fn write(&self, path: &Path, format: &str, header: &impl Serialize) -> Result<()> {
        let mut outputs = Outputs::default();
        outputs.write(path, |file| self.write_to(file, format, header))?;
        outputs.commit().map(drop)
    }

    /// Streams the arrays out, so that a large model is never copied.
    pub fn write_to(&self, file: &mut dyn Write, format: &str, header: &impl Serialize) -> Result<()> {
        let arrays = self.0.iter().map(|(name, (dtype, shape, _))| (name.clone(), (*dtype, shape.clone())));
        let envelope = Envelope {
            format: format.into(),
            version: VERSION,
            checksum: None,
            arrays: Some(arrays.collect()),
            header,
        };
        let fields = &serde_json::to_string(&envelope).map_err(Error::io)?[1..];
        let sum = checksum(self.0.values().map(|(.., bytes)| &**bytes).chain([fields.as_bytes()]));
        // The widest cells come first, so that every array is aligned.
        let mut arrays: Vec<_> = self.0.iter().collect();
        arrays.sort_by_key(|(_, (dtype, ..))| Reverse(dtype.bitsize()));
        let infos = arrays.iter().scan(0, |end, (name, (dtype, shape, bytes))| {
            *end += bytes.len();
            Some((
                (*name).clone(),
                TensorInfo { dtype: *dtype, shape: shape.clone(), data_offsets: (*end - bytes.len(), *end) },
            ))
        });
        let info = HashMap::from([(KEY.to_owned(), format!("{{\"checksum\":{sum},{fields}"))]);
        let mut json = serde_json::to_vec(&Metadata::new(Some(info), infos.collect()).map_err(Error::io)?)
            .map_err(Error::io)?;
        json.resize(json.len().next_multiple_of(8), b' ');

        file.write_all(&(json.len() as u64).to_le_bytes())?;
        file.write_all(&json)?;
        for (_, (.., bytes)) in &arrays {
            file.write_all(bytes)?;
        }
        Ok(())
    }
}

/// A file, mapped.
pub(crate) struct Container {
    bytes: Frozen<u8>,
    /// Where the arrays start.
    start: usize,
    metadata: Metadata,
    /// The arrays that have been asked for.
    read: Mutex<BTreeSet<String>>,
}

impl Container {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(Source::open(path)?)
    }

    pub fn is_at_start_of(source: &Source) -> bool {
        matches!(source.head(), [_, _, _, _, 0, 0, 0, 0, b'{', ..])
    }

    pub fn new(source: Source) -> Result<Self> {
        if !Self::is_at_start_of(&source) {
            return Err(Error::data("this is not a model file, or its start is damaged")
                .with_hint(message!["make a model with ", Operation::Fit, ", and save it"]));
        }
        Self::of_bytes(source.into_bytes()?)
    }

    pub fn of_bytes(bytes: Frozen<u8>) -> Result<Self> {
        let (header, metadata) = SafeTensors::read_metadata(&bytes).map_err(damaged)?;
        Ok(Self { bytes, start: 8 + header, metadata, read: Mutex::default() })
    }

    fn json(&self) -> Result<&String> {
        let json = self.metadata.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
        json.ok_or_else(|| Error::data("this safetensors file was not written by polyad"))
    }

    fn envelope<H: DeserializeOwned>(&self) -> Result<Envelope<H>> {
        serde_json::from_str(self.json()?).map_err(damaged)
    }

    /// What the file says about itself, if it holds a `format`.
    pub fn header<H: DeserializeOwned>(&self, format: &str) -> Result<H> {
        let Envelope::<serde_json::Value> { format: found, version, .. } = self.envelope()?;
        if found != format {
            return Err(Error::data(format!("this is a {found}, not a {format}")));
        } else if version > VERSION {
            let cause = format!("it has format version {version}, and this release reads up to {VERSION}");
            return Err(Error::data(cause).with_hint("install a newer polyad"));
        }
        Ok(self.envelope()?.header)
    }

    pub fn check_sum(&self) -> Result<()> {
        let arrays: BTreeMap<String, &TensorInfo> = self.metadata.tensors().into_iter().collect();
        let fields = self.json()?.split_once(',').unwrap_or_default().1.as_bytes();
        let Envelope::<serde_json::Value> { checksum: Some(stated), arrays: listed, .. } = self.envelope()?
        else {
            return Ok(());
        };
        let found = arrays.iter().map(|(name, info)| (name.clone(), (info.dtype, info.shape.clone())));
        if listed.is_some_and(|listed| !listed.into_iter().eq(found))
            || stated != checksum(arrays.values().map(|info| self.bytes_of(info)).chain([fields]))
        {
            return Err(changed("its checksum is wrong"));
        }
        Ok(())
    }

    /// Once a file has been read: an array that is left over may be an optional one whose name was damaged.
    /// That is how it shows in a file that does not list its arrays.
    pub fn check_all_read(&self) -> Result<()> {
        let read = self.read.lock().unwrap_or_else(PoisonError::into_inner);
        match self.metadata.offset_keys().into_iter().find(|name| !read.contains(name)) {
            Some(name) if self.envelope::<serde_json::Value>()?.checksum.is_some() => {
                Err(changed(format!("it has an unknown array {name:?}")))
            }
            _ => Ok(()),
        }
    }

    fn bytes_of(&self, info: &TensorInfo) -> &[u8] {
        &self.bytes[self.start + info.data_offsets.0..self.start + info.data_offsets.1]
    }

    pub fn has(&self, name: &str) -> bool {
        self.metadata.info(name).is_some()
    }

    /// It has at least one dimension.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        let shape = self.metadata.info(name).map(|info| &info.shape[..]).filter(|shape| !shape.is_empty());
        shape.ok_or_else(|| damaged(format!("{name} is missing")))
    }

    /// An array's first dimension.
    pub fn len(&self, name: &str) -> Result<usize> {
        Ok(self.shape(name)?[0])
    }

    pub fn array<T: Cell>(&self, name: &str, shape: &[usize]) -> Result<Frozen<T>> {
        self.read.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into());
        let info = self.metadata.info(name).filter(|info| info.dtype == T::TYPE && info.shape == shape);
        info.and_then(|info| self.bytes.view(self.bytes_of(info)))
            .ok_or_else(|| damaged(format!("{name} is missing, or has the wrong type or shape")))
    }

    pub fn matrix(&self, name: &str, (rows, columns): (usize, usize)) -> Result<Array2<f32>> {
        Array2::from_shape_vec((rows, columns), self.array(name, &[rows, columns])?.to_vec()).map_err(damaged)
    }

    /// What [`Contents::add_matrices`] wrote.
    pub fn matrices(
        &self,
        name: &str,
        shapes: impl Iterator<Item = (usize, usize)>,
    ) -> Result<Vec<Array2<f32>>> {
        shapes.enumerate().map(|(at, shape)| self.matrix(&format!("{name}.{at}"), shape)).collect()
    }

    /// The modes with their labels. Each is as long as its array `sized_by.0`, `sized_by.1` and so on.
    pub fn modes(&self, names: Vec<String>, sized_by: &str) -> Result<Vec<Mode>> {
        ensure_order(names.len())?;
        let mode = |(at, name): (usize, String)| {
            let (len, key) = (self.len(&format!("{sized_by}.{at}"))?, format!("labels.{at}"));
            if !(1..=MAX_MODE_LEN).contains(&len) {
                return Err(damaged(format!("a mode has {len} rows")));
            } else if !self.has(&key) {
                return Ok(Mode::indexed(name, len));
            }
            let labels: Vec<String> =
                serde_json::from_slice(&self.array(&key, &[self.len(&key)?])?).map_err(damaged)?;
            let labels = Labels::from_sorted(labels).filter(|labels| labels.len() == len);
            Ok(Mode::labelled(
                name,
                labels.ok_or_else(|| damaged(format!("{key} does not hold {len} labels in order")))?,
            ))
        };
        names.into_iter().enumerate().map(mode).collect()
    }
}
