//! Which factor rows one of several processes holds, and which it trades with the others.
//!
//! A process *owns* a range of each mode's rows, which it refits. Its entries also read some rows
//! that others own: its *ghost* rows. It holds nothing else, and numbers what it holds by itself, own
//! rows first. Each owner refits its rows in a few pieces, so that one piece can travel while the
//! next is worked on. The ghosts are ordered by piece and then by owner, which is how they arrive.

use std::ops::Range;

use super::QUAD;
use crate::Group;
use crate::group::MOST_BYTES;

/// This many rows of any width, also in half precision, end where a GPU's binding may begin.
pub(crate) const ROW_ALIGNMENT: usize = 32;

/// A smaller piece would cost more in submissions and messages than it hides.
const LEAST_PIECE_BYTES: usize = 1 << 20;
/// Only the last piece's journey is not hidden.
const USUAL_PIECES: usize = 4;

/// One mode, as one process sees it.
#[derive(Debug)]
pub(crate) struct HeldRows {
    /// Each process's first row, and last the number of rows.
    pub bounds: Vec<usize>,
    /// The number of rows that this process owns.
    pub own: usize,
    /// The row of the whole mode for each row that is held.
    pub rows: Vec<u32>,
    pub pieces: Vec<Piece>,
}

/// One round of trading new rows, in the numbers of the held rows.
#[derive(Debug)]
pub(crate) struct Piece {
    pub own: Range<usize>,
    /// The own rows that each process reads, as runs counted from the piece's first, and their numbers.
    pub sent: Vec<Range<usize>>,
    pub sent_counts: Vec<usize>,
    /// The rows that arrive, and how many come from each process.
    pub ghosts: Range<usize>,
    pub received_counts: Vec<usize>,
}

impl HeldRows {
    /// Finds the rows of `mode` that the other modes' quads read, and gives them their new numbers
    /// there. `row_bytes` is no less than a padded factor row.
    pub fn settle(
        group: &(dyn Group + 'static),
        mode: usize,
        bounds: Vec<usize>,
        vectors: &mut [&mut [[u32; QUAD]]],
        row_bytes: usize,
    ) -> Self {
        let (own, len) = (bounds[group.rank()]..bounds[group.rank() + 1], bounds[group.size()]);
        let mut is_read = vec![false; len];
        for_each_index(vectors, mode, |row| is_read[*row as usize] = true);

        let mut rows: Vec<u32> = (own.start as u32..own.end as u32).collect();
        let count = piece_count(&bounds, row_bytes);
        let mut pieces = Vec::new();
        for piece in 0..count {
            let (first_ghost, mut requests) = (rows.len(), vec![Vec::new(); group.size()]);
            for owner in (0..group.size()).filter(|&owner| owner != group.rank()) {
                let theirs = piece_rows(bounds[owner + 1] - bounds[owner], piece, count);
                let first = bounds[owner] + theirs.start;
                requests[owner] =
                    (0..theirs.len() as u32).filter(|&at| is_read[first + at as usize]).collect();
                rows.extend(requests[owner].iter().map(|at| first as u32 + at));
            }
            let (sent, sent_counts) = group.exchange(&requests);
            let runs = sent.chunk_by(|row, next| row + 1 == *next);
            pieces.push(Piece {
                own: piece_rows(own.len(), piece, count),
                sent: runs.map(|run| run[0] as usize..run[0] as usize + run.len()).collect(),
                sent_counts,
                ghosts: first_ghost..rows.len(),
                received_counts: requests.iter().map(Vec::len).collect(),
            });
        }

        let mut new_numbers = vec![0; len];
        for (number, &row) in (0..).zip(&rows) {
            new_numbers[row as usize] = number;
        }
        for_each_index(vectors, mode, |row| *row = new_numbers[*row as usize]);
        Self { bounds, own: own.len(), rows, pieces }
    }
}

/// Visits every index into `mode` in the quads of the other modes.
fn for_each_index(vectors: &mut [&mut [[u32; QUAD]]], mode: usize, mut visit: impl FnMut(&mut u32)) {
    let order = vectors.len();
    for (other, vectors) in vectors.iter_mut().enumerate().filter(|(other, _)| *other != mode) {
        // A quad leaves its own mode out.
        let place = mode - usize::from(mode > other);
        for quad in vectors.chunks_exact_mut(order) {
            quad[place].iter_mut().for_each(&mut visit);
        }
    }
}

fn piece_count(bounds: &[usize], row_bytes: usize) -> usize {
    let processes = bounds.len() - 1;
    let useful = (bounds[processes] / processes * row_bytes / LEAST_PIECE_BYTES).clamp(1, USUAL_PIECES);
    // At worst, all other processes read the whole of a piece.
    let most_own = bounds.windows(2).map(|own| own[1] - own[0]).max().unwrap_or(0);
    let most_in_a_call = (MOST_BYTES / (processes * row_bytes) / ROW_ALIGNMENT).max(1) * ROW_ALIGNMENT;
    useful.max(most_own.div_ceil(most_in_a_call))
}

/// One of `count` about equal pieces of an owner's rows.
fn piece_rows(own: usize, piece: usize, count: usize) -> Range<usize> {
    let step = own.div_ceil(count).next_multiple_of(ROW_ALIGNMENT);
    (piece * step).min(own)..((piece + 1) * step).min(own)
}
