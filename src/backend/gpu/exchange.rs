//! Refitting a mode together with other processes.
//!
//! The own rows go in a few pieces. While the device passes over one piece and updates it, the host
//! sends the piece before to the other processes, and uploads the rows that they sent.

use std::ops::Range;

use super::Gpu;
use super::entries::Gather;
use super::transfer::Download;
use crate::Result;
use crate::backend::{Exchange, Pass};

impl Gpu {
    pub(super) fn refit_and_exchange(
        &mut self,
        mode: usize,
        momentum: f32,
        needs_pass: bool,
        exchange: &mut Exchange,
    ) -> Result<()> {
        let (pieces, width) = (exchange.pieces(), self.kernels.width());
        self.prepare_update(mode)?;
        let (mut own, mut ghosts, mut in_flight) = (Vec::new(), Vec::new(), None);
        for at in 0..=pieces.len() {
            let next = match pieces.get(at) {
                Some(piece) => self.start_piece(mode, piece.own.clone(), momentum, needs_pass)?,
                None => {
                    self.total(self.own[mode])?;
                    vec![self.recorder.start_download(&self.totals.total)?]
                }
            };
            if let Some(downloads) = in_flight.replace(next) {
                let piece = &pieces[at - 1];
                self.collect(downloads, &mut own)?;
                ghosts.resize(piece.ghosts.len() * width, 0.0);
                exchange.rows(piece, width, &own, &mut ghosts);
                self.upload_ghosts(piece.ghosts.clone(), &ghosts)?;
            }
        }
        self.collect(in_flight.unwrap_or_default(), &mut own)?;
        let mut totals: Vec<f64> = own.iter().copied().map(f64::from).collect();
        exchange.totals(&mut totals);
        let totals: Vec<f32> = totals.into_iter().map(|total| total as f32).collect();
        self.recorder.upload(&self.totals.total, &[bytemuck::cast_slice(&totals)])
    }

    /// Submits the work on some own rows, and their way back to the host.
    fn start_piece(
        &mut self,
        mode: usize,
        rows: Range<usize>,
        momentum: f32,
        needs_pass: bool,
    ) -> Result<Vec<Download>> {
        if needs_pass {
            self.pass_rows(mode, rows.clone(), Gather::Rows(Pass::Sums), &self.model.sums.clone())?;
        }
        self.update_range(mode, rows.clone(), momentum)?;
        let transfers = self.model.fresh.transfers(&self.recorder, rows);
        transfers.iter().map(|rows| self.recorder.start_download(&self.model.fresh.rows(rows))).collect()
    }

    fn collect(&mut self, downloads: Vec<Download>, cells: &mut Vec<f32>) -> Result<()> {
        cells.clear();
        for download in downloads {
            self.recorder.finish_download(download, |found| cells.extend_from_slice(found))?;
        }
        Ok(())
    }

    fn upload_ghosts(&mut self, rows: Range<usize>, mut cells: &[f32]) -> Result<()> {
        for rows in self.model.fresh.transfers(&self.recorder, rows) {
            let (now, later) = cells.split_at(rows.len() * self.kernels.width());
            self.recorder.upload(&self.model.fresh.rows(&rows), &[bytemuck::cast_slice(now)])?;
            cells = later;
        }
        Ok(())
    }
}
