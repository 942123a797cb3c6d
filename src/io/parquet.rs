//! Parquet, read as a labelled table. Threads take row groups in turn.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use rayon::prelude::*;

use super::collect::Collector;
use super::columns::Columns;
use super::number::Numbers;
use super::source::Source;
use super::{Decimal, ReadOptions};
use crate::{Error, Result};

const SAMPLE_ROWS: usize = 5000;

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::data(format!("the file is cut off or damaged: {error}"))
    }
}

pub(super) fn read(source: Source, options: &ReadOptions, collector: &mut Collector) -> Result<String> {
    let bytes = bytes::Bytes::from_owner(source.into_bytes()?);
    // The decoder asserts what a sound file guarantees.
    catch_unwind(AssertUnwindSafe(|| read_table(bytes, options, collector)))
        .unwrap_or_else(|_| Err(Error::data("the file is damaged")))
}

fn read_table(bytes: bytes::Bytes, options: &ReadOptions, collector: &mut Collector) -> Result<String> {
    let file = SerializedFileReader::new(bytes)?;
    let fields = file.metadata().file_metadata().schema().get_fields();
    let names: Vec<Cow<str>> = fields.iter().map(|field| field.name().trim().into()).collect();
    let sample = file.get_row_iter(None)?.take(SAMPLE_ROWS).collect::<Result<Vec<Row>, _>>()?;
    let sample: Vec<Vec<Cow<str>>> = sample.iter().map(|row| cells(row).collect()).collect();
    let sample: Vec<&[Cow<str>]> = sample.iter().map(Vec::as_slice).collect();
    let style = Numbers { decimal: options.decimal.or(Some(Decimal::Point)), points_may_group: false };
    let columns = Columns::choose(Some(&names), &sample, names.len(), options, style, None)?;
    let how = format!("Parquet; {}", columns.describe());

    let (groups, next) = (file.metadata().row_groups(), AtomicUsize::new(0));
    collector.collect_labels(columns, |columns, workers| {
        workers.par_iter_mut().with_max_len(1).try_for_each(|worker| {
            for group in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&group| group < groups.len())
            {
                let first_row = groups[..group]
                    .iter()
                    .fold(1u64, |rows, group| rows.saturating_add(group.num_rows() as u64));
                for (row, number) in file.get_row_group(group)?.get_row_iter(None)?.zip(first_row..) {
                    worker.push(columns, &cells(&row?).collect::<Vec<_>>(), || number)?;
                }
            }
            Ok(())
        })
    })?;
    Ok(how)
}

fn cells(row: &Row) -> impl Iterator<Item = Cow<'_, str>> {
    row.get_column_iter().map(|(_, field)| match field {
        Field::Null => "".into(),
        Field::Str(text) => text.trim().into(),
        Field::Bytes(bytes) => {
            std::str::from_utf8(bytes.data()).map_or_else(|_| field.to_string().into(), Cow::from)
        }
        // pandas turns whole numbers into floats, and ids must not become 7.0.
        Field::Double(number) => number.to_string().into(),
        Field::Float(number) => f64::from(*number).to_string().into(),
        other => other.to_string().into(),
    })
}
