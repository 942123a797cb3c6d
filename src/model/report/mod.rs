//! A model as one web page that needs no network.

use std::path::Path;

use base64::Engine;
use half::bf16;
use serde_json::{Value, json};

use super::Model;
use crate::Result;
use crate::io::output::Outputs;
use crate::tensor::most_frequent;

/// The most factor cells in a page, which then has some 22 MB and still opens at once.
const MOST_CELLS: usize = 8 << 20;
const MOST_LABELS: usize = 200_000;

/// The upper halves of the cells' bits: the range of `f32`, with two or three digits.
fn bf16_in_base64<'a>(cells: impl IntoIterator<Item = &'a f32>) -> String {
    let bytes: Vec<u8> = cells.into_iter().flat_map(|&cell| bf16::from_f32(cell).to_le_bytes()).collect();
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

impl Model {
    /// How many labels stand for a component in each mode, in a report and by default in any other listing.
    pub const TOP_ROWS: usize = 8;

    /// Writes a page with the components, a search for a word, and a box that completes a tuple.
    /// Of a very large model, those two know only the most frequent labels, and the page says so.
    pub fn write_report(&self, path: impl AsRef<Path>, title: &str) -> Result<()> {
        let rows = self.reported_rows();
        let data = json!({
            "title": title,
            "training": self.training,
            "weights": self.weights[..self.live_components()],
            "core": self.core().map(|core| json!({ "shape": core.shape(), "cells": bf16_in_base64(core) })),
            "modes": rows.iter().enumerate().map(|(mode, rows)| self.reported_mode(mode, rows)).collect::<Value>(),
        });
        let mut outputs = Outputs::default();
        outputs.write(path.as_ref(), |file| {
            write!(file, "{}<style>\n{}</style>\n", include_str!("head.html"), include_str!("style.css"))?;
            file.write_all(include_bytes!("body.html"))?;
            // No label may close the script element.
            writeln!(
                file,
                "<script type=\"application/json\" id=\"data\">{}</script>",
                data.to_string().replace('<', "\\u003c")
            )?;
            for (mode, rows) in rows.iter().enumerate() {
                let cells = bf16_in_base64(rows.iter().flat_map(|&row| self.row(mode, row)));
                writeln!(file, "<script type=\"text/plain\" id=\"factor-{mode}\">{cells}</script>")?;
            }
            Ok(writeln!(
                file,
                "<script type=\"module\">\n{}{}</script>",
                include_str!("model.js"),
                include_str!("page.js")
            )?)
        })?;
        outputs.commit().map(drop)
    }

    /// By mode. The shortest modes take their part of the room first, and leave the rest to the others.
    fn reported_rows(&self) -> Vec<Vec<usize>> {
        let (mut modes, mut left): (Vec<usize>, _) = ((0..self.order()).collect(), MOST_CELLS);
        modes.sort_by_key(|&mode| self.factors[mode].len());
        let mut rows = vec![Vec::new(); self.order()];
        for (done, mode) in modes.into_iter().enumerate() {
            let columns = self.factors[mode].ncols();
            let sizes: Vec<f64> = self.totals[mode].iter().map(|total| total.abs()).collect();
            let is_kept = most_frequent(&sizes, (left / (self.order() - done) / columns).min(MOST_LABELS));
            rows[mode] = (0..sizes.len()).filter(|&row| is_kept[row] && self.knows(mode, row)).collect();
            left -= rows[mode].len() * columns;
        }
        rows
    }

    fn reported_mode(&self, at: usize, rows: &[usize]) -> Value {
        let (mode, live) = (&self.modes[at], self.live_components());
        let top = |top: &Vec<(usize, f32)>| {
            top.iter().map(|&(row, cell)| json!([mode.label(row), cell])).collect::<Value>()
        };
        json!({
            "name": mode.name(),
            "known": (0..mode.len()).filter(|&row| self.knows(at, row)).count(),
            "labels": rows.iter().map(|&row| mode.label(row)).collect::<Value>(),
            "totals": rows.iter().map(|&row| self.totals[at][row] as f32).collect::<Vec<_>>(),
            "sums": super::Norm::Sum.of_columns(&self.factors[at]),
            "columns": (0..live).map(|component| self.column(at, component)).collect::<Value>(),
            "tops": self.top_rows(at, Self::TOP_ROWS)[..live].iter().map(top).collect::<Value>(),
        })
    }
}
