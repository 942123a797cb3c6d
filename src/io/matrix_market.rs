//! Matrix Market: coordinates or a dense array, perhaps only one triangle of it.

use super::ReadOptions;
use super::collect::Collector;
use super::coordinates::{Entries, ensure_count, lines};
use super::source::Text;
use super::toolbox::for_each_number;
use crate::{Error, Message, Result};

pub(super) fn read(mut text: Text, options: &ReadOptions, collector: &mut Collector) -> Result<Message> {
    let banner = text.head()?.trim_start().split(['\n', '\r']).next().unwrap_or_default().to_lowercase();
    let unknown = || {
        Error::data("the banner must name a real, integer or pattern matrix, as in: %%MatrixMarket matrix coordinate real general").on_line(1)
    };
    let [
        _,
        "matrix",
        layout @ ("coordinate" | "array"),
        field @ ("real" | "double" | "integer" | "unsigned-integer" | "pattern"),
        symmetry,
    ] = banner.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return Err(unknown());
    };
    let sign = match symmetry {
        "general" => None,
        "symmetric" | "hermitian" => Some(1.0),
        "skew-symmetric" => Some(-1.0),
        _ => return Err(unknown()),
    };
    // The comments may be longer than one head.
    let (sizes, end) = loop {
        let head = text.head()?;
        match lines(head).next() {
            Some(line) => break (line.sizes(), line.end),
            None if text.is_whole() || head.is_empty() => break (None, 0),
            None => {}
        }
        let comments = head.len();
        text.skip(comments)?;
    };
    let (rows, columns, declared) = match (layout, sizes.as_deref()) {
        ("coordinate", Some(&[rows, columns, entries])) => (rows, columns, Some(entries)),
        ("array", Some(&[rows, columns])) => (rows, columns, None),
        _ => return Err(Error::data("the line of sizes after the banner is missing or wrong")),
    };
    if sign.is_some() && rows != columns {
        return Err(Error::data(format!(
            "a {symmetry} matrix must be square, but this is {rows} × {columns}"
        )));
    }
    text.skip(end)?;
    let mirrored =
        |index: &[u32], value: f64| if index[0] == index[1] { None } else { sign.map(|sign| sign * value) };

    if declared.is_some() {
        collector.refuse_columns()?;
        let value = (field != "pattern").then_some(2);
        let format = Entries::new(2 + value.iter().len(), &[0, 1], value, text.newline)?;
        collector.take_turns(&mut text);
        let count = collector.collect_indices(
            2,
            Some(vec![rows, columns]),
            options.index_base.or(Some(1)),
            |workers| {
                text.for_each_lines(workers, |worker, chunk, line| {
                    format.parse(chunk, line, worker, mirrored)
                })
            },
        )?;
        ensure_count(declared, count)?;
    } else {
        // Column by column, from the diagonal down if half is stored, and below it if that is skew.
        let top = |column: u32| sign.map_or(0, |sign| column + u32::from(sign < 0.0));
        let cells = (0..if rows == 0 { 0 } else { columns as u32 })
            .flat_map(|column| (top(column)..rows as u32).map(move |row| [row, column]));
        collector.collect_array(vec![rows, columns], |worker| {
            for_each_number(text, cells, |index, value, line| {
                worker.push(&index, value, line)?;
                if let Some(value) = mirrored(&index, value) {
                    worker.push(&[index[1], index[0]], value, line)?;
                }
                Ok(())
            })
        })?;
    }
    Ok(format!("Matrix Market, {layout} {field} {symmetry}").into())
}
