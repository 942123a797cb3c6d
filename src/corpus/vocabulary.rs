//! Settles each mode's labels from the threads' parts of the encoded corpus, and reads those back as rows.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::encoded::{BREAK, EncodedCorpus, Item, flag, id_of};
use super::options::{Context, Count};
use crate::Result;
use crate::tensor::{Labels, Mode, composed, most_frequent};

/// The row of a word that has none in a mode.
pub(super) const NO_ROW: u32 = u32::MAX;

pub(super) struct Corpus {
    pub modes: Vec<Mode>,
    parts: Vec<EncodedCorpus>,
    /// By mode, then by part, then by string.
    rows: Vec<Vec<Vec<u32>>>,
    /// In the corpus's order, each with its part.
    blocks: Vec<(usize, Range<usize>)>,
}

/// A word of a unit: its row in each of the first three modes.
pub(super) type Rows = [u32; 3];

impl Corpus {
    pub fn settle(count: &Count, parts: Vec<EncodedCorpus>) -> Result<Self> {
        let names = count.mode_names();
        let most = count.cuts.most_labels(names.len())?;
        let settle = |(mode, name): (usize, &&str)| {
            // A document's label occurs once, so documents are cut later, by their lengths.
            let is_cut = count.context != Context::Document || mode == 0;
            let (least, most) = if is_cut { (count.min_word_count, most[mode]) } else { (0, usize::MAX) };
            settle_mode(&parts, mode, name, least, most)
        };
        let (modes, rows) = names.par_iter().enumerate().map(settle).unzip();
        let mut blocks: Vec<_> = parts
            .iter()
            .enumerate()
            .flat_map(|(at, own)| own.blocks.iter().map(move |block| (block.clone(), at)))
            .collect();
        blocks.sort_by_key(|(block, _)| block.place);
        let blocks = blocks.into_iter().map(|(block, at)| (at, block.items)).collect();
        Ok(Self { modes, parts, rows, blocks })
    }

    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    fn items(&self, block: usize) -> (usize, &[Item]) {
        let (part, items) = self.blocks[block].clone();
        (part, &self.parts[part].items[items])
    }

    /// Calls `visit` with the rows of each tuple that was encoded as one and is not cut.
    pub fn for_each_tuple(&self, block: usize, mut visit: impl FnMut(&[u32]) -> Result<()>) -> Result<()> {
        let ((part, items), mut tuple) = (self.items(block), vec![0; self.modes.len()]);
        for ids in items.split(|&item| item == BREAK).flat_map(|unit| unit.chunks_exact(self.modes.len())) {
            for ((row, &id), rows) in tuple.iter_mut().zip(ids).zip(&self.rows) {
                *row = rows[part][id as usize];
            }
            if !tuple.contains(&NO_ROW) {
                visit(&tuple)?;
            }
        }
        Ok(())
    }

    /// Calls `visit` with each unit that begins in a block, and tells of each item whether it is a
    /// word of the text. The last unit may run on through later blocks.
    pub fn for_each_unit(
        &self,
        block: usize,
        mut visit: impl FnMut(&[Rows], &[Item]) -> Result<()>,
    ) -> Result<()> {
        let (mut rows, mut items) = (Vec::new(), Vec::new());
        let (part, own) = self.items(block);
        let mut units = own.split(|&item| item == BREAK).skip(1).peekable();
        while let Some(unit) = units.next() {
            rows.clear();
            items.clear();
            self.translate(part, unit, &mut rows, &mut items);
            let later_blocks = if units.peek().is_none() { block + 1..self.blocks() } else { 0..0 };
            for later in later_blocks {
                let (part, own) = self.items(later);
                let end = own.iter().position(|&item| item == BREAK);
                self.translate(part, &own[..end.unwrap_or(own.len())], &mut rows, &mut items);
                if end.is_some() {
                    break;
                }
            }
            visit(&rows, &items)?;
        }
        Ok(())
    }

    fn translate(&self, part: usize, unit: &[Item], rows: &mut Vec<Rows>, items: &mut Vec<Item>) {
        let tables: [&[u32]; 3] =
            std::array::from_fn(|mode| self.rows.get(mode).map_or(&[][..], |rows| &rows[part]));
        let row =
            |item: Item, mode: usize| if item & flag(mode) == 0 { NO_ROW } else { tables[mode][id_of(item)] };
        rows.extend(unit.iter().map(|&item| [row(item, 0), row(item, 1), row(item, 2)]));
        items.extend(unit);
    }
}

fn settle_mode(
    parts: &[EncodedCorpus],
    mode: usize,
    name: &str,
    least: u64,
    most: usize,
) -> (Mode, Vec<Vec<u32>>) {
    let seen = || {
        parts.iter().enumerate().flat_map(|(at, part)| {
            (0..)
                .zip(&part.counts[mode])
                .filter(|(_, count)| **count > 0)
                .map(move |(id, &count)| (at, id, count))
        })
    };
    let spellings: Vec<Cow<str>> = seen().map(|(at, id, _)| composed(parts[at].lexicon.get(id))).collect();
    let (labels, label_of) = Labels::sorting(&spellings);
    let mut totals = vec![0.0; labels.len()];
    for ((.., count), &label) in seen().zip(&label_of) {
        totals[label as usize] += count as f64;
    }
    let mut is_kept = most_frequent(&totals, most);
    for (is_kept, &total) in is_kept.iter_mut().zip(&totals) {
        *is_kept &= total >= least as f64;
    }
    let (kept, row_of) = Mode::labelled(name.to_owned(), labels).retaining(&is_kept);

    let mut rows: Vec<Vec<u32>> = parts.iter().map(|own| vec![NO_ROW; own.counts[mode].len()]).collect();
    for ((at, id, _), &label) in seen().zip(&label_of).filter(|(_, label)| is_kept[**label as usize]) {
        rows[at][id as usize] = row_of[label as usize];
    }
    (kept, rows)
}
