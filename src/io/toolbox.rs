//! Tensor Toolbox's dense formats: `tensor`, and `ktensor`, whose model is multiplied out.

use super::arrays::cells;
use super::collect::Collector;
use super::coordinates::lines;
use super::number;
use super::source::Text;
use crate::limits::ensure_memory;
use crate::tensor::indexed_modes;
use crate::{Error, Message, Result};

/// Whether the text starts with a word alone, an order and a shape.
pub(super) fn is_dense(head: &str) -> bool {
    lines(head).next().is_some_and(|line| line.words.len() == 1) && shape(head).is_some()
}

fn shape(head: &str) -> Option<(Vec<usize>, usize)> {
    let mut lines = lines(head).skip(1);
    let (order, shape) = (lines.next()?.sizes()?, lines.next()?);
    shape.sizes().filter(|sizes| order == [sizes.len()]).map(|sizes| (sizes, shape.end))
}

pub(super) fn read(mut text: Text, collector: &mut Collector) -> Result<Message> {
    let is_model = text.head()?.trim_start().to_lowercase().starts_with("ktensor");
    let (shape, end) =
        shape(text.head()?).ok_or_else(|| Error::data("the order and the shape are missing"))?;
    indexed_modes(&shape)?;
    text.skip(end)?;
    let order = shape.len();
    if !is_model {
        let cells = cells(&shape, true);
        collector.collect_array(shape, |worker| {
            for_each_number(text, cells, |index, value, line| worker.push(&index[..order], value, line))
        })?;
        return Ok("Tensor Toolbox, dense".into());
    }

    let count = shape.iter().fold(1u64, |count, &len| count.saturating_mul(len as u64));
    ensure_memory(count.saturating_mul(64), || "multiplying out this ktensor".into())?;
    let mut numbers = Vec::new();
    visit_numbers(text, |value, _| {
        numbers.push(value);
        Ok(())
    })?;
    let (weights, factors) = split_model(&numbers, &shape)
        .ok_or_else(|| Error::data("the ktensor's matrices do not fit its shape and rank"))?;
    let all = cells(&shape, false);
    collector.collect_array(shape, |worker| {
        for index in all {
            let component = |r: usize| {
                factors.iter().zip(index).fold(weights[r], |product, (factor, row)| {
                    product * factor[row as usize * weights.len() + r]
                })
            };
            worker.push(&index[..order], (0..weights.len()).map(component).sum(), 0)?;
        }
        Ok(())
    })?;
    Ok("Tensor Toolbox, a ktensor multiplied out".into())
}

/// The rank, the weights, then for each mode 2, its rows, the rank, and its cells row by row.
fn split_model<'a>(mut numbers: &'a [f64], shape: &[usize]) -> Option<(&'a [f64], Vec<&'a [f64]>)> {
    let rank = *numbers.split_off_first()? as usize;
    let weights = numbers.split_off(..rank)?;
    let factor = |&rows: &usize| {
        if numbers.split_off(..3)? != [2.0, rows as f64, rank as f64] {
            return None;
        }
        numbers.split_off(..rows.checked_mul(rank)?)
    };
    let factors = shape.iter().map(factor).collect::<Option<_>>()?;
    numbers.is_empty().then_some((weights, factors))
}

/// Pairs the text's numbers with `cells`, of which there must be as many.
pub(super) fn for_each_number<T>(
    text: Text,
    mut cells: impl Iterator<Item = T> + Send,
    mut visit: impl FnMut(T, f64, u64) -> Result<()> + Send,
) -> Result<()> {
    visit_numbers(text, |value, line| {
        visit(
            cells.next().ok_or_else(|| Error::data("there are more values than the shape has cells"))?,
            value,
            line,
        )
    })?;
    if cells.next().is_some() {
        return Err(Error::data(
            "there are fewer values than the shape has cells, so the file may be cut off",
        ));
    }
    Ok(())
}

fn visit_numbers(text: Text, visit: impl FnMut(f64, u64) -> Result<()> + Send) -> Result<()> {
    let newline = text.newline as char;
    text.for_each_lines(&mut [visit], |visit, chunk, first_line| {
        for (text, line) in chunk.split(newline).zip(first_line..) {
            let words =
                text.split_whitespace().take_while(|word| !word.starts_with(['#', '%']) && *word != "matrix");
            for word in words {
                number::plain(word)
                    .and_then(|value| visit(value, line))
                    .map_err(|error| error.on_line(line))?;
            }
        }
        Ok(())
    })
}
