//! Parquet, read as a labelled table. Threads take row groups in turn.

use std::borrow::Cow;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use parquet::basic::ConvertedType;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::collect::Collector;
use super::columns::Columns;
use super::number::Numbers;
use super::source::Source;
use super::text::Shortest;
use super::{Decimal, ReadOptions};
use crate::{Error, Message, Result, message};

/// The rows that are decoded at a time. The first batch is the sample.
const BATCH_ROWS: usize = ReadOptions::SAMPLE_ROWS;

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::data(format!("the file is cut off or damaged: {error}"))
    }
}

pub(super) fn read(source: Source, options: &ReadOptions, collector: &mut Collector) -> Result<Message> {
    let bytes = bytes::Bytes::from_owner(source.into_bytes()?);
    // The decoder asserts what a sound file guarantees.
    catch_unwind(AssertUnwindSafe(|| read_table(bytes, options, collector)))
        .unwrap_or_else(|_| Err(Error::data("the file is damaged")))
}

fn read_table(bytes: bytes::Bytes, options: &ReadOptions, collector: &mut Collector) -> Result<Message> {
    let file = SerializedFileReader::new(bytes)?;
    let fields = file.metadata().file_metadata().schema().get_fields();
    let names: Vec<Cow<str>> = fields.iter().map(|field| field.name().trim().into()).collect();
    let mut sample: Vec<Cow<str>> = Vec::new();
    for group in 0..file.num_row_groups() {
        if sample.len() < BATCH_ROWS * names.len() {
            Group::new(&file, group)?.next_batch(|row| {
                sample.extend(row.iter().map(|cell| cell.to_string().into()));
                Ok(())
            })?;
        }
    }
    let sample: Vec<&[Cow<str>]> = sample.chunks(names.len()).collect();
    let style = Numbers { decimal: options.decimal.or(Some(Decimal::Point)), points_may_group: false };
    let columns = Columns::choose(Some(&names), &sample, names.len(), options, style, None)?;
    let how = message!["Parquet; ", columns.describe()];

    let (groups, next) = (file.metadata().row_groups(), AtomicUsize::new(0));
    collector.collect_labels(columns, |columns, workers| {
        workers.par_iter_mut().with_max_len(1).try_for_each(|worker| {
            loop {
                let group = next.fetch_add(1, Ordering::Relaxed);
                if group >= groups.len() {
                    break;
                }
                let mut number = groups[..group]
                    .iter()
                    .fold(0u64, |rows, group| rows.saturating_add(group.num_rows() as u64));
                let mut group = Group::new(&file, group)?;
                while group.rows_left > 0 {
                    group.next_batch(|row| {
                        number += 1;
                        worker.push(columns, row, || number)
                    })?;
                }
            }
            Ok(())
        })
    })?;
    Ok(how)
}

/// A row group that is being read.
struct Group {
    /// A column of lists or structures has none, and so is empty.
    columns: Vec<Option<(ColumnReader, ColumnDescPtr, Cells)>>,
    rows_left: usize,
}

impl Group {
    fn new(file: &dyn FileReader, group: usize) -> Result<Self> {
        let (schema, group) = (file.metadata().file_metadata().schema_descr(), file.get_row_group(group)?);
        let mut columns: Vec<_> = schema.root_schema().get_fields().iter().map(|_| None).collect();
        for (leaf, kind) in schema.columns().iter().enumerate() {
            if schema.get_column_root(leaf).is_primitive() && kind.max_rep_level() == 0 {
                columns[schema.get_column_root_idx(leaf)] =
                    Some((group.get_column_reader(leaf)?, kind.clone(), Cells::default()));
            }
        }
        if columns.iter().all(Option::is_none) {
            return Err(Error::data("no column holds plain words or numbers"));
        }
        Ok(Self { columns, rows_left: group.metadata().num_rows() as usize })
    }

    /// Hands over each row of the next batch.
    fn next_batch(&mut self, mut take: impl FnMut(&[Cow<str>]) -> Result<()>) -> Result<()> {
        let rows = self.rows_left.min(BATCH_ROWS);
        self.rows_left -= rows;
        let (mut row, mut columns) = (vec![Cow::from(""); self.columns.len()], Vec::new());
        for (at, column) in self.columns.iter_mut().enumerate() {
            let Some((reader, kind, cells)) = column else { continue };
            cells.read(reader, kind, rows)?;
            columns.push((
                at,
                std::str::from_utf8(&cells.text).map_err(|_| not_text(kind))?,
                &*kind,
                &cells.ends,
            ));
        }
        for number in 0..rows {
            for &(at, text, kind, ends) in &columns {
                row[at] =
                    text.get(ends[number]..ends[number + 1]).ok_or_else(|| not_text(kind))?.trim().into();
            }
            take(&row)?;
        }
        Ok(())
    }
}

/// One column of a batch, as text.
#[derive(Default)]
struct Cells {
    /// Checked as a whole, which is quicker than cell by cell.
    text: Vec<u8>,
    /// 0, and then each cell's end.
    ends: Vec<usize>,
}

impl Cells {
    fn read(&mut self, reader: &mut ColumnReader, kind: &ColumnDescPtr, rows: usize) -> Result<()> {
        let bytes = |value: ByteArray, text: &mut Vec<u8>| match std::str::from_utf8(value.data()) {
            Ok(label) if kind.converted_type() != ConvertedType::DECIMAL && kind.type_length() <= 0 => {
                text.extend_from_slice(label.as_bytes());
                Ok(())
            }
            _ => spell(Field::convert_byte_array(kind, value)?, text),
        };
        use ColumnReader::*;
        match reader {
            BoolColumnReader(own) => self.fill(own, rows, spell),
            Int32ColumnReader(own) => {
                self.fill(own, rows, |value, text| spell_field(Field::convert_int32(kind, value), text))
            }
            Int64ColumnReader(own) => {
                self.fill(own, rows, |value, text| spell_field(Field::convert_int64(kind, value), text))
            }
            Int96ColumnReader(own) => {
                self.fill(own, rows, |value, text| spell_field(Field::convert_int96(kind, value), text))
            }
            // pandas turns whole numbers into floats, and ids must not become 7.0.
            FloatColumnReader(own) => {
                self.fill(own, rows, |value, text| spell(Shortest(f64::from(value)), text))
            }
            DoubleColumnReader(own) => self.fill(own, rows, |value, text| spell(Shortest(value), text)),
            ByteArrayColumnReader(own) if kind.converted_type() == ConvertedType::UTF8 => {
                self.fill(own, rows, |value, text| Ok(text.write_all(value.data())?))
            }
            ByteArrayColumnReader(own) => self.fill(own, rows, bytes),
            FixedLenByteArrayColumnReader(own) => {
                self.fill(own, rows, |value, text| bytes(value.into(), text))
            }
        }
    }

    fn fill<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        write: impl Fn(T::T, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let (mut levels, mut values) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        if reader.read_records(rows, Some(&mut levels), None, &mut values)?.0 != rows {
            return Err(ParquetError::EOF("a column ends early".into()).into());
        }
        self.text.clear();
        self.ends.splice(.., [0]);
        let mut values = values.into_iter();
        for row in 0..rows {
            // A null has the level 0 and no value. A column that allows none has no levels.
            if levels.get(row) != Some(&0)
                && let Some(value) = values.next()
            {
                write(value, &mut self.text)?;
            }
            self.ends.push(self.text.len());
        }
        Ok(())
    }
}

fn not_text(column: &ColumnDescPtr) -> Error {
    ParquetError::General(format!("the column {:?} is not UTF-8", column.name())).into()
}

/// A time reads as in a CSV file: without a zone, and without the parts that are zero.
fn spell_field(field: Field, text: &mut Vec<u8>) -> Result<()> {
    match field {
        Field::Int(whole) => spell_field(Field::Long(whole.into()), text),
        Field::Long(whole) => Ok(text.write_all(itoa::Buffer::new().format(whole).as_bytes())?),
        Field::TimestampMillis(_) | Field::TimestampMicros(_) => {
            let whole = field.to_string();
            let ends = [" +00:00", ".000000", ".000", " 00:00:00"];
            spell(ends.iter().fold(&*whole, |time, end| time.strip_suffix(end).unwrap_or(time)), text)
        }
        _ => spell(field, text),
    }
}

fn spell(value: impl std::fmt::Display, text: &mut Vec<u8>) -> Result<()> {
    write!(text, "{value}").map_err(Error::data)
}
