//! A tensor that is already sorted, summed and laid out, so that a fit maps it and starts.

use std::path::Path;

use bytemuck::cast_slice;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::collect::Collector;
use super::container::{Container, Contents, damaged};
use super::output::{folder_of, is_plain_file};
use crate::pages::{Frozen, Space};
use crate::tensor::{Layout, Marginal, Problem, QUAD, Summary, Tensor};
use crate::{Message, Result};

const FORMAT: &str = "prepared tensor";

#[derive(Serialize, Deserialize)]
struct Header {
    modes: Vec<String>,
    summary: Summary,
}

pub(super) fn write(tensor: &Tensor, path: &Path) -> Result<()> {
    let (problem, summary) = (Problem::new(tensor, &[]), tensor.summary());
    let folder = if is_plain_file(path) { folder_of(path).to_owned() } else { std::env::temp_dir() };
    let space = Space::spilling_to(&folder);
    let layouts =
        (0..tensor.order()).map(|mode| Layout::build(&problem, mode, &space)).collect::<Result<Vec<_>>>()?;
    let mut contents = Contents::default();
    contents.add("values".into(), tensor.values());
    contents.add_labels(tensor.modes());
    for (mode, (layout, marginal)) in layouts.iter().zip(&summary.marginals).enumerate() {
        contents.add(format!("indices.{mode}"), tensor.indices(mode));
        contents.add(format!("entries.{mode}"), &marginal.entries);
        contents.add(format!("totals.{mode}"), &marginal.totals);
        contents.add(format!("starts.{mode}"), &layout.starts);
        contents.add(format!("quads.{mode}"), cast_slice::<_, u32>(&layout.vectors));
    }
    let modes = tensor.modes().iter().map(|mode| mode.name().to_owned()).collect();
    contents.write(path, FORMAT, &Header { modes, summary: summary.clone() })
}

pub(super) fn read(bytes: Frozen<u8>, collector: &mut Collector) -> Result<Message> {
    let how =
        if bytes.file().is_some() { "a prepared tensor, mapped from disk" } else { "a prepared tensor" };
    let file = Container::of_bytes(bytes)?;
    let Header { modes, mut summary } = file.header(FORMAT)?;
    file.check_sum()?;
    let (modes, len) = (file.modes(modes, "entries")?, file.len("values")?);
    let (order, mut indices, mut layouts) = (modes.len(), Vec::new(), Vec::new());
    for (at, mode) in modes.iter().enumerate() {
        let [entries, totals] = ["entries", "totals"].map(|name| format!("{name}.{at}"));
        summary.marginals.push(Marginal {
            entries: file.array(&entries, &[mode.len()])?.to_vec(),
            totals: file.array(&totals, &[mode.len()])?.to_vec(),
        });
    }
    let used: Vec<usize> = summary
        .marginals
        .iter()
        .map(|marginal| marginal.entries.iter().filter(|&&entries| entries > 0).count())
        .collect();
    for (mode, marginal) in summary.marginals.iter().enumerate() {
        let rows = file.array::<u32>(&format!("indices.{mode}"), &[len])?;
        let starts = file.array::<u64>(&format!("starts.{mode}"), &[used[mode] + 1])?;
        let words = (starts[used[mode]] as usize).saturating_mul(order * QUAD);
        let vectors = file.array::<u32>(&format!("quads.{mode}"), &[words])?.cast::<[u32; QUAD]>();

        // No later step need doubt an index.
        let bounds: Vec<usize> = (0..order).filter(|&other| other != mode).map(|other| used[other]).collect();
        let quads_fit = |quads: &[[u32; QUAD]]| {
            let lanes = |other: usize| {
                quads[other..]
                    .iter()
                    .step_by(order)
                    .fold([0; QUAD], |most, rows| std::array::from_fn(|lane| rows[lane].max(most[lane])))
            };
            bounds
                .iter()
                .enumerate()
                .all(|(other, &len)| lanes(other).iter().all(|&row: &u32| (row as usize) < len))
        };
        let rows_fit =
            |rows: &[u32]| (rows.iter().copied().fold(0, u32::max) as usize) < marginal.entries.len();
        let is_sound = len > 0
            && marginal.entries.iter().try_fold(0u64, |sum, &entries| sum.checked_add(entries))
                == Some(len as u64)
            && starts[0] == 0
            && starts.is_sorted_by(|a, b| a < b)
            && rows.par_chunks(1 << 16).all(rows_fit)
            && vectors.par_chunks(order << 9).all(quads_fit);
        if !is_sound {
            return Err(damaged("its indices do not fit its shape"));
        }
        indices.push(rows);
        layouts.push(Layout { order, starts, vectors });
    }
    collector.take_prepared(Tensor::prepared(
        modes,
        indices,
        file.array("values", &[len])?,
        summary,
        layouts,
    ))?;
    file.check_all_read()?;
    Ok(how.into())
}
